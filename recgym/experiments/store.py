"""Finished runs on disk, each under the key of everything that affects it."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from recgym import storage
from recgym.experiments.jobs import Job
from recgym.experiments.keys import key_of
from recgym.experiments.trial import Outcome


class Store:
    def __init__(self, folder: Path | None) -> None:
        """`folder` is the output's. With none, nothing is kept."""
        self._folder = folder

    def read(self, key: str) -> Any:
        """None for what is missing or damaged, which is then worked out again."""
        if self._folder is None:
            return None
        try:
            record = json.loads((self._folder / "trials" / f"{key}.json").read_bytes())
            return record["value"] if record["checksum"] == key_of(key, record["value"]) else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def write(self, key: str, value: Any) -> None:
        if self._folder is not None:
            (self._folder / "trials").mkdir(parents=True, exist_ok=True)
            value = json.loads(json.dumps(value))
            text = json.dumps({"checksum": key_of(key, value), "value": value})
            storage.write_atomically(self._folder / "trials" / f"{key}.json", text.encode())

    def find(self, job: Job) -> list[Outcome] | None:
        exports, records = self.exports_of(job), self.read(job.key)
        if records is None or (exports and not exports.is_dir()):
            return None
        return [Outcome(**record) for record in records]

    def keep(self, job: Job, outcomes: list[Outcome]) -> None:
        if (exports := self.exports_of(job)) and not exports.is_dir():
            _draft_of(exports).rename(exports)
        self.discard_draft(job)
        self.write(job.key, [vars(outcome) for outcome in outcomes])

    def exports_of(self, job: Job) -> Path | None:
        if self._folder is None or not job.formats:
            return None
        names = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(agent.name for agent in job.agents))
        return self._folder / "exports" / f"{names[:60]}-seed-{job.seed}-{job.key[:12]}".lstrip("-")

    def new_draft(self, job: Job) -> Path | None:
        """Where a run writes its exports, until it is kept."""
        if not (exports := self.exports_of(job)):
            return None
        self.discard_draft(job)
        _draft_of(exports).mkdir(parents=True)
        return _draft_of(exports).absolute()

    def discard_draft(self, job: Job) -> None:
        if exports := self.exports_of(job):
            shutil.rmtree(_draft_of(exports), ignore_errors=True)


def _draft_of(exports: Path) -> Path:
    return exports.with_name(f".{exports.name}.partial")
