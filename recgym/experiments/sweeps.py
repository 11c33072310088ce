"""Settings by dotted path, and every combination of the values that a sweep gives them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

from recgym.errors import RecgymError, suggest
from recgym.yaml_files import plain_name

MAX_COMBINATIONS = 1000
_ROOTS = ("agents", "simulator", "env", "duration", "warm_up", "rules", "events")
Sweep: TypeAlias = dict[str, list[Any]]


def check_sweep(sweep: Sweep) -> Sweep:
    """The same, with the first key of each path in its plain spelling."""
    size, plain = math.prod(map(len, sweep.values())), {}
    if size > MAX_COMBINATIONS:
        raise ValueError(f"its {size:,} combinations are over the limit of {MAX_COMBINATIONS:,}")
    for path, values in sweep.items():
        root, dot, rest = path.partition(".")
        root = plain_name(root)
        if root not in _ROOTS:
            raise ValueError(f"unknown key '{root}' in '{path}'. {suggest(root, _ROOTS)}")
        if root in ("agents", "simulator") and not rest:
            raise ValueError(f"to try several, list them under '{root}' itself")
        if not values or len(set(map(_spell, values))) < len(values):
            raise ValueError(f"'{path}' needs a list of different values")
        plain[root + dot + rest] = values
    return plain


def split_agent_path(path: str, names: Sequence[str]) -> tuple[str, str] | None:
    """The agent and the setting in `agents.NAME.SETTING`; None for a path to anything else."""
    root, _, rest = path.partition(".")
    if root != "agents":
        return None
    if not (owners := [name for name in names if rest.startswith(f"{name}.")]):
        advice = suggest(rest.partition(".")[0], names)
        raise RecgymError(f"'{path}' must have the form agents.NAME.SETTING. {advice}")
    name = max(owners, key=len)
    setting = rest.removeprefix(f"{name}.")
    if plain_name(setting) in ("name", "extends"):
        raise RecgymError(f"'{path}' is no setting. List each agent under 'agents' instead.")
    return name, setting


def combinations(sweep: Sweep) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each one's values by path, after a suffix such as ` (churn=0.1)` that tells it apart."""
    varied = [path for path in sweep if len(sweep[path]) > 1]
    ends = [path.rpartition(".")[2] for path in varied]
    labels = dict(zip(varied, ends if len(set(ends)) == len(ends) else varied, strict=True))
    for values in product(*sweep.values()):
        changes = dict(zip(sweep, values, strict=True))
        suffix = ", ".join(f"{labels[path]}={_spell(changes[path])}" for path in varied)
        yield f" ({suffix})" if suffix else "", changes


def assign_all(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A whole block comes first, so that it cannot undo a change inside it."""
    for path in sorted(changes, key=lambda path: path.count(".")):
        values = assign(values, path, changes[path])
    return values


def assign(values: Any, path: str, value: Any) -> Any:
    """A copy of nested mappings and lists, with `value` at `path`."""
    key, _, rest = path.partition(".")
    if isinstance(values, list | tuple):
        if not key.isdecimal() or int(key) >= len(values):
            raise RecgymError(f"'{key}' is no place in a list of {len(values)}; they count from 0.")
        items, place = list(values), int(key)
        items[place] = assign(items[place], rest, value) if rest else value
        return items
    if values is not None and not isinstance(values, Mapping):
        raise RecgymError(f"'{key}' cannot be set inside {values!r:.60}, which is a single value.")
    values = dict(values or {})
    key = next((own for own in values if plain_name(own) == plain_name(key)), key)
    return values | {key: assign(values.get(key), rest, value) if rest else value}


def _spell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
