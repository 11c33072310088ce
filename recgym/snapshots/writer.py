"""Objects as a tree of JSON nodes, and the arrays that those name."""

import datetime
import random
import sys
from collections import deque
from collections.abc import Container, Iterable
from enum import Enum
from pathlib import PurePath
from types import MethodType
from typing import Any

import numpy as np

from recgym.errors import RecgymError
from recgym.snapshots.objects import SCALARS, Arrays, find_class, is_plain, is_standard, name_of

_BLOCK = 2**16  # bytes


def _is_a(value: object, library: str, kind: str) -> bool:
    """Without importing a library that nobody uses."""
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], kind))


class Writer:
    def __init__(self, places: dict[int, str], constants: Container[int]) -> None:
        self._places, self._constants = places, constants
        self._written: dict[int, tuple[int, object]] = {}  # the object keeps its id taken
        self.arrays: Arrays = {}

    def write(self, value: Any, path: str) -> Any:
        if type(value) in SCALARS:
            return value
        if id(value) in self._written:
            return {"same": self._written[id(value)][0]}
        place = self._places.get(id(value))
        if place is not None and id(value) in self._constants:
            return {"built": place}
        node = {"number": len(self._written)} | ({} if place is None else {"built": place})
        self._written[id(value)] = len(self._written), value
        try:
            state = self._describe(value, path, is_built=place is not None)
        except (TypeError, KeyError, AttributeError):
            state = place = None
        if state is None and place is None:
            raise RecgymError(
                f"{path} cannot be saved: it is a {type(value).__name__}. Keep state in numbers, "
                "arrays, tensors, containers and objects of those; make the rest in __init__."
            )
        return node | (state or {})

    def _describe(self, value: Any, path: str, is_built: bool) -> dict[str, Any] | None:
        """None for what is code, or has state that cannot be seen."""

        def write_all(parts: Iterable[Any]) -> list[Any]:
            return [self.write(part, f"{path}[{index}]") for index, part in enumerate(parts)]

        def name_class(kind: type) -> str:
            if not is_built:
                find_class(name_of(kind))
            return name_of(kind)

        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.hasobject:
                return {"objects": write_all(value.flat), "shape": value.shape}
            return self._store(np.asarray(value), path) | {"scalar": isinstance(value, np.generic)}
        if _is_a(value, "torch", "Tensor"):
            return {
                "tensor": self._store(value.detach().cpu().numpy(), path),
                "device": str(value.device),
                "parameter": isinstance(value, sys.modules["torch"].nn.Parameter),
                "requires_grad": value.requires_grad,
                "grad": self.write(value.grad if value.is_leaf else None, f"{path}.grad"),
            }
        if isinstance(value, np.random.Generator):
            return {"generator": self.write(value.bit_generator.state, path)}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.write(value.get_state(), path)}
        if isinstance(value, random.Random):
            return {"random": self.write(value.getstate(), path)}
        if (is_series := _is_a(value, "pandas", "Series")) or _is_a(value, "pandas", "DataFrame"):
            try:
                content = (value.to_frame("values") if is_series else value).to_parquet()
            except (TypeError, ValueError, NotImplementedError) as error:
                raise RecgymError(f"{path} cannot be saved as Parquet: {error!s:.200}.") from None
            table = {"table": self._store(np.frombuffer(content, np.uint8), path)}
            return table | ({"series": self.write(value.name, path)} if is_series else {})
        if _is_a(value, "torch", "Generator"):
            return {
                "torch_generator": self.write(value.get_state(), path),
                "device": str(value.device),
            }
        if _is_a(value, "torch", "device"):
            return {"torch_device": str(value)}
        if isinstance(value, PurePath):
            return {"path": str(value)}
        if type(value) is datetime.datetime:
            return {"time": value.isoformat()}
        if isinstance(value, type):
            return None if is_built else {"class": name_class(value)}
        if isinstance(value, MethodType):
            if is_built:
                return None
            return {"method": value.__name__, "of": self.write(value.__self__, path)}
        if isinstance(value, Enum):
            return {"class": name_class(type(value)), "member": value.name} if not is_built else {}
        if isinstance(value, slice | range):
            parts = write_all((value.start, value.stop, value.step))
            return {"class": name_class(type(value)), "arguments": parts}
        if isinstance(value, dict):
            return {
                "class": name_class(type(value)),
                "factory": self.write(getattr(value, "default_factory", None), path),
                "pairs": [
                    [self.write(key, path), self.write(part, f"{path}.{key!s:.40}")]
                    for key, part in value.items()
                ],
            }
        if isinstance(value, list | tuple | set | frozenset | deque):
            name = "tuple" if _is_a(value, "torch", "Size") else name_class(type(value))
            return {
                "class": name,
                "maxlen": getattr(value, "maxlen", None),
                "items": write_all(value),
            }
        if is_plain(value):
            state = value.__getstate__() if hasattr(value, "__setstate__") else dict(vars(value))
            return {"class": name_class(type(value)), "state": self.write(state, path)}
        if getattr(value, "__slots__", ()) and not is_standard(type(value)):
            raise TypeError("its state is in slots")
        return None

    def _store(self, array: np.ndarray, path: str) -> dict[str, Any]:
        # The order in memory is kept, since it decides the order of sums, and so their last bits.
        axes = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
        flat = np.ascontiguousarray(array.transpose(axes)).reshape(-1).view(np.uint8)
        end = len(flat)
        while end > _BLOCK and not flat[end - _BLOCK : end].any():  # memory that is still unused
            end -= _BLOCK
        self.arrays[name := str(len(self.arrays))] = flat[:end]
        dtype = self.write(np.lib.format.dtype_to_descr(array.dtype), path)
        return {"array": name, "dtype": dtype, "shape": array.shape, "axes": axes.tolist()}
