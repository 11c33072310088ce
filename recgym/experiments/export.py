"""Write what a trial's agents served: as a log in the plain schema, and as a Minari dataset."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow
import pyarrow.parquet

from recgym.config import DAY
from recgym.envs.live import SiteSettings
from recgym.errors import RecgymError, import_extra, suggest
from recgym.experiments.minari_dataset import write_dataset
from recgym.experiments.propensities import find_propensities
from recgym.features.events import to_datetimes

if TYPE_CHECKING:
    from recgym.experiments.trial import Trial

FORMATS = ("log", "minari")
MAX_SIZE = {"log": 20_000_000, "minari": 2_500_000}
"""Readers x days x candidates. An export is held in memory, some 8 GB of it at the limit."""
_SERVED = (
    *("readers", "request_time", "activeness"),
    *("slate", "slate_articles", "slate_clicks", "slate_read_time"),
)
_REQUESTS_PER_GROUP = 20_000


def check_formats(formats: Sequence[str]) -> None:
    for name in formats:
        if name not in FORMATS:
            raise RecgymError(f"Cannot export as '{name}'. {suggest(name, FORMATS)}")
    if "minari" in formats:
        import_extra("minari", "minari")


def check_size(formats: Sequence[str], site: SiteSettings, duration: float) -> None:
    size = site.readers * duration / DAY * site.num_candidates
    for name in formats:
        if size > MAX_SIZE[name]:
            raise RecgymError(
                f"To export as '{name}', readers x days x num_candidates can be at most "
                f"{MAX_SIZE[name]:,}, but is {size:,.0f}."
            )


class Exporter:
    """A watcher of a trial, which leaves out the warm-up. Call `close` when the trial is over."""

    def __init__(self, trial: Trial, folder: str | Path, formats: Sequence[str]) -> None:
        check_formats(formats)
        check_size(formats, trial.protocol.env, trial.protocol.duration)
        self._trial, self._folder, self._formats = trial, Path(folder).expanduser(), set(formats)
        for name in self._formats:
            if (self._folder / name).exists():
                raise RecgymError(f"Cannot export to {self._folder / name}: it exists already.")
        self._steps: list[dict[str, np.ndarray]] = []
        self._unknown: set[str] = set()

    def __call__(self, observation: Any, action: Any, info: dict[str, Any]) -> None:
        trial, served = self._trial, info["requests"]
        if not trial.is_measured or not served:
            return
        step = {key: info[key] for key in _SERVED} | {"candidates": observation["candidates"]}
        if "minari" in self._formats:
            step |= dict(observation) | {
                "action": np.asarray(action, trial.site.action_space.dtype)
            }
        step = {key: values[:served].copy() for key, values in step.items()}
        step["propensity"], step["arm"] = np.ones(step["slate"].shape), np.zeros(served, np.int32)
        for lot, arm in enumerate(trial.arms):
            rows = np.flatnonzero(arm.is_own[step["readers"]])
            step["arm"][rows] = lot
            if len(rows) and not self._unknown:
                chances = find_propensities(arm.agent, trial.site, observation, info["slate"], rows)
                if chances is None:
                    self._unknown.add(arm.agent.settings.name)
                else:
                    step["propensity"][rows] = chances
        self._steps.append(step)

    def close(self) -> list[str]:
        """Write a folder for each format, whole or not at all. Returns what a user should know."""
        if not self._steps:
            return ["Nothing was exported: no reader came."]
        order = np.argsort(
            np.concatenate([step["request_time"] for step in self._steps]), kind="stable"
        )
        served = {
            key: np.concatenate([step.pop(key) for step in self._steps])[order]
            for key in list(self._steps[0])
        }
        notes = self._describe_propensities(served)
        if self._unknown:
            del served["propensity"]
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self._folder) as scratch:
            if "log" in self._formats:
                self._write_log(Path(scratch, "log"), served)
            if "minari" in self._formats:
                names = ", ".join(arm.agent.settings.name for arm in self._trial.arms)
                write_dataset(Path(scratch, "minari"), self._trial.site, served, names)
            for name in self._formats:
                shutil.move(Path(scratch, name), self._folder / name)
        return notes

    def _describe_propensities(self, served: dict[str, np.ndarray]) -> list[str]:
        if self._unknown:
            return [
                f"The export has no propensities: the chances of the slates of '{name}' are not "
                "known, from the agent or once the rules have rearranged them."
                for name in self._unknown
            ]
        if (served["propensity"][served["slate"] >= 0] == 1).all():
            return [
                "Every exported propensity is 1, since the agent never explores. Such a log cannot "
                "tell what another policy would have earned."
            ]
        return []

    def _write_log(self, folder: Path, served: dict[str, np.ndarray]) -> None:
        folder.mkdir()
        site, arms = self._trial.site, self._trial.arms
        world, timeline = site.simulator, site.timeline
        names = ["", *map(world.name_article, range(1, len(timeline.born)))]
        catalogue = pyarrow.table(
            {
                "item_id": names,
                "topic": pyarrow.array([None, *world.topics], "string").take(timeline.topic),
                "published": to_datetimes(timeline.born),
            }
        )
        agents = pyarrow.array([arm.agent.settings.name for arm in arms])

        def impressions(requests: np.ndarray) -> pyarrow.Table:
            rows, positions = np.nonzero(served["slate"][requests] >= 0)
            at = requests[rows], positions
            columns = {
                "request_id": at[0],
                "user_id": site.reader_ids(served["readers"][at[0]]),
                "time": to_datetimes(served["request_time"][at[0]]),
                "position": positions + 1,
                "clicked": served["slate_clicks"][at],
                "read_time": pyarrow.array(
                    served["slate_read_time"][at], mask=served["slate_clicks"][at] == 0
                ),
            }
            if "propensity" in served:
                columns["propensity"] = served["propensity"][at]
            if len(arms) > 1:
                columns["agent"] = agents.take(served["arm"][at[0]])
            return describe(columns, served["slate_articles"][at])

        def candidates(requests: np.ndarray) -> pyarrow.Table:
            offered = served["candidates"][requests]
            return describe({"request_id": requests[offered.nonzero()[0]]}, offered[offered > 0])

        def describe(columns: dict[str, Any], articles: np.ndarray) -> pyarrow.Table:
            about = catalogue.take(articles)
            return pyarrow.table(
                columns | dict(zip(about.column_names, about.columns, strict=True))
            )

        count = len(served["readers"])
        groups = np.array_split(np.arange(count), count // _REQUESTS_PER_GROUP + 1)
        for name, tabulate in ("impressions", impressions), ("candidates", candidates):
            schema, path = tabulate(groups[0][:0]).schema, folder / f"{name}.parquet"
            with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
                for requests in groups:
                    writer.write_table(tabulate(requests))
