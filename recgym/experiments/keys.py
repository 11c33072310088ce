"""A short name for everything that affects a result."""

import hashlib
import platform
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

import recgym

_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy", "stable-baselines3", "torch")


@cache
def versions() -> dict[str, str]:
    """Of recgym, of its source as it now stands, and of the libraries that do its arithmetic."""
    package = Path(recgym.__file__).parent
    source = {
        path.relative_to(package).as_posix(): path.read_text(encoding="utf-8")
        for path in package.rglob("*.py")
        if "recipes" not in path.relative_to(package).parts[:-1]
    }
    python = ".".join(platform.python_version_tuple()[:2])
    own = {"recgym": recgym.__version__, "source": key_of(sorted(source.items())), "python": python}
    return own | {name: version(name) for name in _LIBRARIES}


def key_of(*values: Any) -> str:
    digest = hashlib.sha256()
    _add(digest, values)
    return digest.hexdigest()[:32]


def _add(digest: Any, value: Any) -> None:
    if isinstance(value, BaseModel):
        value = dict(value)
    elif isinstance(value, pd.DataFrame):
        value = list(value.columns), pd.util.hash_pandas_object(value, index=False).to_numpy()
    elif is_dataclass(value):
        names = [field.name for field in fields(value) if field.init and field.compare]
        value = {name: getattr(value, name) for name in names}
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).tobytes())
    elif isinstance(value, Mapping):  # order counts: that of a world's topics changes its draws
        _add(digest, list(value.items()))
    elif isinstance(value, frozenset | set):
        _add(digest, sorted(value))
    elif isinstance(value, list | tuple | np.ndarray):
        digest.update(f"[{len(value)}".encode())
        for item in value:
            _add(digest, item)
    else:
        digest.update(f"{value!r},".encode(errors="backslashreplace"))
