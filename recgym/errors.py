"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral
from types import ModuleType


class RecgymError(ValueError):
    """Something that the user supplied is wrong. The message says what, and needs no traceback."""


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the choice nearest to a wrong name, or else all of them."""
    names = [f"{choice!s:.100}" for choice in choices]
    nearest = get_close_matches(str(name), names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that only one of the project's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise RecgymError(
            f"This needs {module}, which cannot be imported ({error}). "
            f'In a clone of recgym, run: pip install ".[{extra}]"'
        ) from None


def check_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise RecgymError(f"A seed must be a whole number from 0, not {seed!r}.")
    return int(seed)
