"""Which objects can be looked into, and which classes saved state may name."""

import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
SCALARS = (type(None), bool, int, float, str)
_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque, dict)} | {
    kind.__name__: kind for kind in (OrderedDict, defaultdict, slice, range)
}
_PLAIN_CLASSES = {kind.__name__: kind for kind in (*SCALARS, SimpleNamespace)} | _CONTAINERS
_SEALED = ("pandas.", "pyarrow.", "recgym.snapshots.")
_TRUSTED = ("recgym.", "sklearn.", "torch.nn.", "torch.optim.", "collections.Counter")
"""Classes elsewhere are made only if making one runs none of their code."""


def walk(root: object, stop_at: dict[int, object]) -> Iterator[tuple[str, Any]]:
    """Every object once, with the first path that leads to it."""
    seen, queue = set(), deque([("", root)])
    while queue:
        path, value = queue.popleft()
        if isinstance(value, SCALARS) or id(value) in seen:
            continue
        seen.add(id(value))
        yield path, value
        if id(value) in stop_at or isinstance(value, type | ModuleType):
            continue
        parts: Iterable[tuple[Any, Any]] = ()
        if isinstance(value, dict):
            parts = value.items()
        elif isinstance(value, list | tuple | deque):
            parts = enumerate(value)
        elif is_plain(value):
            parts = vars(value).items()
        for place, (key, part) in enumerate(parts):
            queue.append((f"{path}/{key if isinstance(key, SCALARS) else place}", part))
        if isinstance(value, defaultdict):
            queue.append((f"{path}:factory", value.default_factory))


def is_plain(value: object) -> bool:
    """Whether its attributes are all of its state."""
    if isinstance(value, SimpleNamespace):
        return True
    kind: Any = type(value)
    if not hasattr(value, "__dict__") or is_standard(kind):
        return False
    return kind.__reduce_ex__ is object.__reduce_ex__ and kind.__reduce__ is object.__reduce__


def is_standard(kind: type) -> bool:
    """Whether it is of a library whose objects are never taken apart."""
    library = kind.__module__.split(".")[0]
    return library in sys.stdlib_module_names or f"{kind.__module__}.".startswith(_SEALED)


def name_of(kind: type) -> str:
    return (
        kind.__name__
        if kind in _PLAIN_CLASSES.values()
        else f"{kind.__module__}:{kind.__qualname__}"
    )


def find_class(name: str) -> Any:
    if name in _PLAIN_CLASSES:
        return _PLAIN_CLASSES[name]
    module, _, inner = name.partition(":")
    is_trusted = f"{module}.{inner}".startswith(_TRUSTED) and "__" not in module
    kind: Any = import_module(module) if is_trusted else sys.modules[module]
    for part in inner.split("."):
        kind = getattr(kind, part)
    runs_code = hasattr(kind, "__setstate__") or hasattr(kind, "__del__")
    is_inert = not runs_code and not is_standard(kind)
    if not isinstance(kind, type) or kind.__module__ != module or not (is_trusted or is_inert):
        raise TypeError(f"{name} is not a class that saved state may hold")
    return kind
