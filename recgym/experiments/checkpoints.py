"""A training run's whole state on disk, from which it goes on as if it had never stopped."""

import json
import time
from pathlib import Path
from typing import Any

from recgym import storage
from recgym.agents.base import AgentSettings
from recgym.errors import RecgymError
from recgym.experiments.agent_files import fingerprint
from recgym.experiments.keys import key_of, versions
from recgym.experiments.protocol import Protocol
from recgym.simulators import Simulator
from recgym.snapshots import Snapshots

KIND = "checkpoint"


def describe_run(
    world: Simulator, protocol: Protocol, settings: AgentSettings, seed: int
) -> dict[str, Any]:
    """All that decides how a run ends, under the names by which a difference is reported."""
    site = protocol.model_dump(mode="json")
    return {
        "agent": settings.model_dump(mode="json"),
        "version of the agent's files": fingerprint(settings),
        "world": key_of(world),
        **site.pop("env"),
        **site,
        "seed": seed,
        "version of recgym or its libraries": versions(),
    }


class Checkpoints:
    def __init__(
        self, folder: Path, run: object, world: Simulator, about: dict[str, Any], period: float
    ) -> None:
        """`run` must be newly built. `period` is in seconds of the wall clock."""
        storage.check_destination(folder, KIND)
        self._folder, self._about, self._period = folder, json.loads(json.dumps(about)), period
        self._snapshots = Snapshots(run, constants=[world])
        self._due = time.monotonic() + period

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def resume(self) -> bool:
        """Whether there was a checkpoint to resume from."""
        if not (self._folder / f"{KIND}.json").exists():
            return False
        try:
            saved, arrays = storage.load(self._folder, KIND)
            theirs = saved["run"]
            if changed := [key for key in self._about if self._about[key] != theirs.get(key)]:
                raise RecgymError(
                    f"{self._folder} holds an unfinished run with another {', '.join(changed)}. "
                    "Repeat its command to finish it, or use another folder."
                )
            self._snapshots.restore(arrays)
        except RecgymError as error:
            raise RecgymError(f"{error} To discard the checkpoint, add --restart.") from None
        return True

    def write(self) -> None:
        storage.save(self._folder, KIND, {"run": self._about}, self._snapshots.take())
        storage.tidy(self._folder, KIND)
        self._due = time.monotonic() + self._period

    def remove(self) -> None:
        (self._folder / f"{KIND}.json").unlink(missing_ok=True)
        storage.tidy(self._folder, KIND)
