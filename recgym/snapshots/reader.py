"""The writer's nodes as objects again."""

import datetime
import io
import random
from collections import deque
from collections.abc import Container
from pathlib import Path
from types import MethodType
from typing import Any

import numpy as np

from recgym.snapshots.objects import Arrays, find_class


class Reader:
    """Objects that were there when newly built are filled in place, so that every view of them
    and every function that holds them stays right."""

    def __init__(self, built: dict[str, Any], constants: Container[int], arrays: Arrays) -> None:
        self._built, self._constants, self._arrays = built, constants, arrays
        self._read: dict[int, Any] = {}

    def read(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "same" in node:
            return self._read[node["same"]]
        built = self._built[node["built"]] if "built" in node else None
        if node.keys() - {"number", "built"}:
            built = self._fill(node, None if id(built) in self._constants else built)
        return self._keep(node, built)

    def _keep(self, node: dict[str, Any], value: Any) -> Any:
        self._read[node.get("number", -1)] = value
        return value

    def _fill(self, node: dict[str, Any], built: Any) -> Any:
        if "array" in node:
            array = self._load(node)
            if node["scalar"]:
                return array[()]
            if built is None or (built.shape, built.dtype) != (array.shape, array.dtype):
                return array
            if built.flags.writeable:
                built[...] = array
            return built
        if "objects" in node:
            parts = np.fromiter(map(self.read, node["objects"]), object, len(node["objects"]))
            return parts.reshape(node["shape"])
        if node.keys() & {"tensor", "torch_generator", "torch_device"}:
            return self._fill_torch(node, built)
        if "generator" in node:
            state = self.read(node["generator"])
            kinds = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}
            built = built or np.random.Generator(kinds[state["bit_generator"]]())
            built.bit_generator.state = state
            return built
        if "random_state" in node:
            (built := built or np.random.RandomState()).set_state(self.read(node["random_state"]))
            return built
        if "random" in node:
            (built := built or random.Random()).setstate(self.read(node["random"]))
            return built
        if "table" in node:
            import pandas as pd

            table = pd.read_parquet(io.BytesIO(self._load(node["table"]).tobytes()))
            return table["values"].rename(self.read(node["series"])) if "series" in node else table
        if "path" in node:
            return Path(node["path"])
        if "time" in node:
            return datetime.datetime.fromisoformat(node["time"])
        if "method" in node:
            owner = self.read(node["of"])
            if not isinstance(method := getattr(owner, node["method"]), MethodType):
                raise TypeError(f"{node['method']} is not a method")
            return method
        return self._fill_instance(node, built)

    def _fill_instance(self, node: dict[str, Any], built: Any) -> Any:
        kind: Any = find_class(node["class"]) if built is None else type(built)
        if "member" in node:
            return kind[node["member"]]
        if "arguments" in node:
            return {slice: slice, range: range}[kind](*map(self.read, node["arguments"]))
        if "items" in node and issubclass(kind, tuple | frozenset):
            base: Any = tuple if issubclass(kind, tuple) else frozenset
            return base.__new__(kind, [self.read(part) for part in node["items"]])
        if not node.keys() & {"items", "pairs", "state"}:
            return kind
        if built is None:
            built = deque(maxlen=node["maxlen"]) if kind is deque else kind.__new__(kind)
        self._keep(node, built)  # before its parts, which may lead back to it
        if "state" in node:
            state = self.read(node["state"])
            if hasattr(built, "__setstate__"):
                built.__setstate__(state)
                if hasattr(built, "flatten_parameters"):  # cuDNN wants an RNN's in one block
                    built.flatten_parameters()
            else:
                vars(built).clear()
                vars(built).update(state)
        elif "pairs" in node:
            if (factory := self.read(node["factory"])) is not None:
                built.default_factory = factory
            built.clear()
            for key, part in node["pairs"]:
                key = self.read(key)
                built[key] = self.read(part)
        else:
            parts = [self.read(part) for part in node["items"]]
            built.clear()
            (built.update if isinstance(built, set) else built.extend)(parts)
        return built

    def _fill_torch(self, node: dict[str, Any], built: Any) -> Any:
        import torch

        from recgym.zoo.training import check_device

        if "torch_device" in node:
            return torch.device(node["torch_device"])
        if "torch_generator" in node:
            built = built or torch.Generator(check_device(node.get("device", "cpu")))
            return built.set_state(self.read(node["torch_generator"]))
        values = torch.from_numpy(self._load(node["tensor"])).to(
            check_device(node["device"]), copy=True
        )
        if built is None:
            built = torch.nn.Parameter(values, False) if node["parameter"] else values
        elif (built.shape, built.dtype, built.device) != (
            values.shape,
            values.dtype,
            values.device,
        ):
            built.data = values
        elif not torch.equal(built.data, values):
            built.data.copy_(values)
        built.requires_grad_(node["requires_grad"]).grad = self.read(node["grad"])
        return built

    def _load(self, node: dict[str, Any]) -> np.ndarray:
        dtype = np.lib.format.descr_to_dtype(self.read(node["dtype"]))
        array = np.zeros([node["shape"][axis] for axis in node["axes"]], dtype)
        stored = self._arrays[node["array"]]
        array.reshape(-1).view(np.uint8)[: len(stored)] = stored
        return array.transpose(np.argsort(node["axes"]))
