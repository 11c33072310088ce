"""Workers on a Ray cluster. They share no disk: worlds, code and exports travel in the calls."""

import logging
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from recgym.errors import RecgymError, import_extra
from recgym.experiments.agent_files import move, own_code
from recgym.experiments.jobs import Job, Result, Worker
from recgym.experiments.keys import key_of
from recgym.experiments.parallel import ONE_THREAD, Slot, WorkerDied

Files = dict[Path, bytes]  # by relative path
_LOOPBACK = ("local", "localhost", "127.0.0.1")
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0"}
_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # whatever its name, on any system
_CONNECT_SECONDS = 15
_OBJECT_STORE_BYTES = 1 << 30  # Ray's default is a third of the machine's memory


@contextmanager
def connect(address: str, cores: int) -> Iterator[int]:
    """Join a cluster, or start one of so many `cores` if it is `local`. Yields its core count."""
    _check_reachable(address)
    with ExitStack() as stack:
        is_here = address.removeprefix("ray://").partition(":")[0] in _LOOPBACK
        stack.enter_context(patch.dict(os.environ, _PRIVATE | (_ON_LOOPBACK if is_here else {})))
        ray = import_extra("ray", "ray")
        if ray.is_initialized():
            if address != "auto":
                raise RecgymError("This process is connected to Ray already: use ray='auto'.")
            yield int(ray.cluster_resources().get("CPU", 1))
            return
        options: dict[str, Any] = {"logging_level": logging.ERROR}
        if is_here:  # in case Ray was imported before the variable was set
            constants = ray._private.ray_constants
            stack.enter_context(patch.object(constants, "ENABLE_RAY_CLUSTER", False))
        if address == "local":
            options |= {"num_cpus": cores, "object_store_memory": _OBJECT_STORE_BYTES}
            # We need no API server, and it calls cloud metadata services even with statistics off.
            stack.enter_context(patch.object(ray._private.node.Node, "start_api_server"))
        stack.callback(ray.shutdown)
        try:
            ray.init(address, **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise RecgymError(f"Cannot use the Ray cluster '{address}': {error}") from None
        yield max(int(ray.cluster_resources().get("CPU", 1)), 1)


def _check_reachable(address: str) -> None:
    """Ray would go on trying a mistyped address for many minutes."""
    try:
        place = urlsplit(f"//{address.removeprefix('ray://')}")
        if place.port:
            socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise RecgymError(f"Cannot reach a Ray cluster at '{address}': {error}.") from None


def _write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


class _DisklessWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._scratch = tempfile.TemporaryDirectory(prefix="recgym-")

    def run_with(self, job: Job, code: list[Files]) -> tuple[Result, Files]:
        """`code` is each agent's own. Returns the exported files too."""
        agents = list(job.agents)
        for lot, files in enumerate(code):
            if files:
                _write(files, folder := Path(self._scratch.name, key_of(files)))
                agents[lot] = move(agents[lot], folder)
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as name:
            result = self.run(replace(job, agents=tuple(agents)), Path(name))
            paths = (path for path in Path(name).rglob("*") if path.is_file())
            return result, {path.relative_to(name): path.read_bytes() for path in paths}


class Actor(Slot):
    def __init__(self) -> None:
        self._ray = import_extra("ray", "ray")
        remote = self._ray.remote(num_cpus=1, runtime_env={"env_vars": ONE_THREAD})
        self._actor = remote(_DisklessWorker).remote()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return self._ray.get(getattr(self._actor, method).remote(*arguments))
        except self._ray.exceptions.RayError as error:
            raise WorkerDied(str(error)) from None

    def run(self, job: Job, exports: Path | None) -> Result:
        result, files = self.call("run_with", job, [own_code(agent) for agent in job.agents])
        if exports:
            _write(files, exports)
        return result

    def close(self) -> None:
        self._ray.kill(self._actor)
