"""YAML as plain data, within limits."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from recgym.errors import RecgymError

MAX_YAML_BYTES = 1_000_000
MAX_YAML_DEPTH = 30
MAX_YAML_VALUES = 50_000  # with every alias written out


def plain_name(name: object) -> str:
    """A key or column header, whatever its case and spacing."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


def plain_keys(values: Mapping[Any, Any]) -> dict[str, Any]:
    return {plain_name(key): value for key, value in values.items()}


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise RecgymError(f"{path}: no such file.")
    if path.stat().st_size > MAX_YAML_BYTES:
        raise RecgymError(f"{path} is larger than the limit of {MAX_YAML_BYTES:,} bytes for YAML.")
    try:
        values = yaml.load(path.read_bytes(), _StrictLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if r"'\t'" in str(error.problem) else ""
        raise RecgymError(f"{path}{line}: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise RecgymError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8.") from None
    except ValueError as error:
        raise RecgymError(f"{path} is not valid YAML: {error}.") from None
    if not isinstance(values, dict):
        raise RecgymError(f"{path} must hold lines of the form 'key: value'.")
    return plain_keys(values)


def parse_value(text: str, where: str) -> Any:
    """One value, as it would be written after a key."""
    try:
        return yaml.load(text.encode(errors="replace"), _StrictLoader)
    except (yaml.YAMLError, ValueError) as error:
        raise RecgymError(f"{where}: {getattr(error, 'problem', error)}.") from None


class _StrictLoader(yaml.SafeLoader):
    """Refuses repeated keys and oversized data, and leaves `007`, `12:30` and `NO` as typed."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self.depth = self.deepest = self.count = 0
        self.extents: dict[yaml.Node, tuple[int, int]] = {}  # values and levels in a node

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        event, count, deepest = self.peek_event(), self.count, self.deepest
        values, levels = 1, 1
        if isinstance(event, yaml.AliasEvent) and event.anchor in self.anchors:
            # An alias inside its own anchor has no extent yet, and no end.
            values, levels = self.extents.get(self.anchors[event.anchor], (1, MAX_YAML_DEPTH))
        self.count, self.deepest = count + values, self.depth + levels
        if self.deepest > MAX_YAML_DEPTH:
            raise _fault(f"it nests deeper than the limit of {MAX_YAML_DEPTH} levels", event)
        if self.count > MAX_YAML_VALUES:
            raise _fault(f"it is over the limit of {MAX_YAML_VALUES:,} values, with aliases", event)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        self.extents[node] = self.count - count, self.deepest - self.depth
        self.deepest = max(deepest, self.deepest)
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        is_text = value and re.fullmatch(r"(?i)yes|no|on|off|[-+]?0\d+|\d[\d_]*[-:].*", value)
        return self.DEFAULT_SCALAR_TAG if is_text else super().resolve(kind, value, implicit)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if plain_name(key.value) in seen:
                raise _fault(f"the key '{key.value}' is given twice", key)
            seen.add(plain_name(key.value))
        return super().construct_mapping(node, deep)


def _fault(problem: str, where: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=where.start_mark)
