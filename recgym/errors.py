"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class RecgymError(ValueError):
    """Something that the user supplied is wrong. The message says what, and needs no traceback."""


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the choice nearest to a wrong name, or else all of them."""
    names = [str(choice) for choice in choices]
    nearest = get_close_matches(str(name), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def check_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise RecgymError(f"A seed must be a whole number from 0, not {seed!r}.")
    return int(seed)
