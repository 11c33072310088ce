"""Train models on data, and measure them on the part that was held out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from inspect import signature
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field, field_validator

from recgym import storage
from recgym.config import Config
from recgym.errors import RecgymError
from recgym.features.events import to_seconds
from recgym.logs import read_log
from recgym.logs.values import parse_moment
from recgym.progress import progress_bar
from recgym.zoo import metrics, tasks, training
from recgym.zoo.data.impressions import Impressions
from recgym.zoo.data.interactions import Interactions
from recgym.zoo.data.libfm import LibFM
from recgym.zoo.data.reading import Data, DataLike, read_data
from recgym.zoo.registry import Entry, find
from recgym.zoo.settings import resolve
from recgym.zoo.trained import KIND, Trained

MAX_FOLDS = MAX_SEEDS = 100
_READING = {"triples", "auxiliary", *signature(read_log).parameters} - {"source"}


class Options(Config):
    metrics: tuple[str, ...] = ()
    """By default, all that suit the data. `rmse` makes the task to predict ratings."""
    split: str | datetime | None = None
    """Where an impression log's test begins. By default it is the last fifth of the requests."""
    folds: int | None = Field(None, ge=2, le=MAX_FOLDS)
    """Cross-validate the prediction of ratings, over random folds."""
    max_users: int | None = Field(None, ge=1)
    """Rank the catalogue for only a random sample of the users."""
    seed: int = Field(0, ge=0)
    seeds: int = Field(1, ge=1, le=MAX_SEEDS)
    """Average over this many, from `seed`. They change the training and never the split."""
    device: Any = "cpu"
    threads: int = Field(1, ge=1, le=1024)
    """With more than one, results depend on how many."""
    progress: bool = True
    out: Path | None = None
    reading: dict[str, Any] = Field(default_factory=dict)
    """The keywords of `read_data`, which may also be given one by one."""

    @field_validator("metrics", mode="before")
    @classmethod
    def _parse_metrics(cls, names: Any) -> list[str]:
        try:
            return metrics.parse(names or ())
        except RecgymError as error:
            raise ValueError(str(error).removesuffix(".")) from None


def train(model: str, data: DataLike, **settings: Any) -> Trained:
    """Train a model with early stopping, and measure it. It takes `evaluate`'s keywords."""
    options, settings = _split(settings)
    if options.seeds > 1 or options.folds:
        raise RecgymError("train() gives one model, so it takes neither seeds nor folds.")
    (trained,) = _run({model: settings}, data, options)
    return trained


def evaluate(model: str, data: DataLike, **settings: Any) -> dict[str, float]:
    """A model's scores on held-out data.

    Args:
        model: A name from `recgym.zoo.MODELS`.
        data: Anything that `read_data` reads, or what it returned.
        settings: Any of `Options` or of `read_data`, and the model's and the trainer's settings.
    """
    return compare([model], data, **settings).iloc[0].to_dict()


def compare(
    models: Sequence[str] | Mapping[str, Mapping[str, Any]], data: DataLike, **settings: Any
) -> pd.DataFrame:
    """One row of scores per model, on the same split. `models` may map each to its own settings."""
    options, shared = _split(settings)
    names = [models] if isinstance(models, str) else models
    chosen = {
        name: shared | dict(names[name] if isinstance(names, Mapping) else {}) for name in names
    }
    if not chosen:
        raise RecgymError("Name at least one model.")
    runs = [{"model": trained.name, **trained.scores} for trained in _run(chosen, data, options)]
    return pd.DataFrame(runs).groupby("model", sort=False).mean()


def _split(given: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    options = {key: given[key] for key in given.keys() & Options.model_fields.keys()}
    reading = {key: given[key] for key in given.keys() & _READING}
    settings = {key: given[key] for key in given if key not in options | reading}
    return Options.parse({"reading": reading} | options, "zoo"), settings


def _run(models: Mapping[str, Any], source: DataLike, options: Options) -> Iterator[Trained]:
    """Everything is checked before the first model trains."""
    entries = [(find(name), settings) for name, settings in models.items()]
    device = training.check_device(options.device)
    if options.out:
        if len(entries) > 1 or options.seeds > 1 or options.folds:
            raise RecgymError(
                "Only one model can be saved: leave out other models, seeds and folds."
            )
        storage.check_destination(options.out.expanduser(), KIND)
    with progress_bar(options.progress) as update:
        update("Reading the data")
        folds = _tasks(read_data(source, **options.reading), options)
        _check(entries, folds[0], options.metrics)
        seeds = range(options.seed, options.seed + options.seeds)
        for (entry, settings), seed, task in product(entries, seeds, folds):
            with _computing(options.threads):
                trained = _train(entry, settings, task, options.metrics, seed, device, update)
            if options.out:
                trained.save(options.out)
            yield trained


def _tasks(data: Data, options: Options) -> list[tasks.Task]:
    is_ratings = isinstance(data, Interactions) and ("rmse" in options.metrics or options.folds)
    applies = {
        "split": (isinstance(data, Impressions), "logs of what was shown as well as clicked"),
        "folds": (is_ratings, "ratings by users of items"),
        "max_users": (isinstance(data, Interactions) and not is_ratings, "ranking a catalogue"),
    }
    for name, (is_apt, purpose) in applies.items():
        if getattr(options, name) is not None and not is_apt:
            raise RecgymError(f"{name} is only for {purpose}.")
    if isinstance(data, Impressions):
        moment = options.split and parse_moment(options.split, data.timezone)
        return [tasks.Clicks(data, float(to_seconds(np.array(moment))) if moment else None)]
    if not isinstance(data, Interactions):
        return [tasks.Labels(data) if isinstance(data, LibFM) else tasks.Tags(data)]
    if options.folds:
        return [tasks.Ratings(data, (fold, options.folds)) for fold in range(options.folds)]
    return [tasks.Ratings(data) if is_ratings else tasks.NextItem(data, options.max_users)]


def _check(entries: Sequence[tuple[Entry, Any]], task: tasks.Task, names: Sequence[str]) -> None:
    for entry, settings in entries:
        if missing := [tasks.NEEDS[need] for need in entry.model.needs if need not in task.offers]:
            raise RecgymError(f"'{entry.name}' needs what this data lacks: {'; '.join(missing)}.")
        if task.rated and not entry.model.predicts_ratings:
            raise RecgymError(f"'{entry.name}' ranks items, and does not predict ratings.")
        own = task.metrics(entry)
        for name in names:
            if name.partition("@")[0] not in [metric.partition("@")[0] for metric in own]:
                raise RecgymError(
                    f"'{entry.name}' has no {name} on this task. Choose from: {', '.join(own)}."
                )
        resolve(entry, task.name, settings)


def _train(
    entry: Entry,
    given: Mapping[str, Any],
    task: tasks.Task,
    names: Sequence[str],
    seed: int,
    device: torch.device,
    update: Callable[..., None],
) -> Trained:
    (settings, plan), rng = resolve(entry, task.name, given), np.random.default_rng(seed)
    update(f"Training {entry.name}")
    inputs, data = task.material(entry)

    def report(epoch: int, score: float) -> None:
        update(
            f"Training {entry.name}: epoch {epoch}, validation {abs(score):.4f}",
            epoch / plan.epochs,
        )

    with training.seeded(rng, device):
        model = entry.model(inputs, settings).to(device)
        epochs = training.train(model, data, plan, rng, lambda: task.validate(model, plan), report)
    names = names or task.metrics(entry)
    scores = task.test(model, plan, names, lambda share: update(f"Testing {entry.name}", share))
    return Trained(entry.name, model, plan, task.kept, scores, epochs)


@contextmanager
def _computing(threads: int) -> Iterator[None]:
    earlier = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with training.without_denormals():
            yield
    finally:
        torch.set_num_threads(earlier)
