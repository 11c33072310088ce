"""The files that an agent's results depend on beside its settings: a user's code, and weights."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from recgym.agents.base import AgentSettings
from recgym.agents.own import OwnSettings
from recgym.experiments.keys import key_of


def own_code(agent: AgentSettings) -> dict[Path, bytes]:
    """A user's module, and those beside it that it imports, by their paths from its folder."""
    if not isinstance(agent, OwnSettings):
        return {}
    source = agent.type.rpartition(":")[0]
    finder = ModuleFinder([str(agent.folder)], excludes=["recgym"])
    try:
        if source.endswith(".py"):
            finder.run_script(source)
        else:
            finder.import_hook(source)
    except (ImportError, SyntaxError, OSError):
        pass  # it is installed; or else it is broken, which its run will report
    names = (getattr(module, "__file__", None) for module in finder.modules.values())
    files = sorted(Path(name) for name in names if name)
    return {file.relative_to(agent.folder): file.read_bytes() for file in files}


def fingerprint(agent: AgentSettings) -> str:
    """Of a user's code, and of any file that one of their agent's settings names."""
    if not isinstance(agent, OwnSettings):
        return ""
    texts = list(_texts(agent.model_extra))
    files = filter(
        os.path.isfile, (folder / text for text in texts for folder in (Path(), agent.folder))
    )
    digests = [_digest(file, file.stat().st_mtime_ns, file.stat().st_size) for file in files]
    return key_of(own_code(agent), digests)


def move(agent: AgentSettings, folder: Path) -> AgentSettings:
    """The same agent, with its `own_code` in another folder."""
    kind = str(folder / Path(agent.type).name) if ".py:" in agent.type else agent.type
    return agent.model_copy(update={"folder": folder, "type": kind})


def _texts(value: Any) -> Iterator[str | Path]:
    if isinstance(value, str | Path):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


@lru_cache(maxsize=100)
def _digest(path: Path, *stamp: int) -> str:
    """`stamp` is only part of the cache's key."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
