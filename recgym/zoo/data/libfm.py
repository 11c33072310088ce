"""libFM text: on each line a label, and then `index:value` pairs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recgym.errors import RecgymError
from recgym.features.events import offsets_of
from recgym.logs.tables import blame
from recgym.zoo.data.interactions import chunks
from recgym.zoo.ranking import Arrays, Inputs, RankingModel
from recgym.zoo.training import Training

SUFFIXES = (".libfm", ".libsvm", ".svm")
MAX_FIELDS = 256
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_SCORED_AT_ONCE = 2048


class Lines(NamedTuple):
    labels: np.ndarray  # (lines,)
    sizes: np.ndarray  # (lines,)
    indices: np.ndarray  # (features,)
    values: np.ndarray  # (features,)


@dataclass(frozen=True, eq=False)
class Layout:
    """How lines become rows with one feature to a field."""

    vocabulary: np.ndarray  # the ascending indices that occur; row 0 of a table is for none
    fields: int
    starts: Any = None
    """Each field's first index. Without them, a feature's field is its place in the line."""
    mean_rating: float | None = None
    """None where the labels are clicks."""

    def inputs(self) -> Inputs:
        rated = self.mean_rating is not None
        return Inputs(
            item_ids={"features": len(self.vocabulary)}, row_fields=self.fields, rated=rated
        )

    def rows(self, lines: Lines) -> "Rows":
        line = np.repeat(np.arange(len(lines.sizes)), lines.sizes)
        field = np.arange(len(line)) - offsets_of(lines.sizes)[line]
        if self.starts is not None:
            field = (np.searchsorted(self.starts, lines.indices, "right") - 1).clip(0)
        is_crowded = np.bincount(line * self.fields + field).max() > 1
        if is_crowded or (self.starts is None and (lines.sizes != self.fields).any()):
            raise RecgymError(f"The lines do not fit the model's {self.fields} fields.")
        known = pd.Index(self.vocabulary).get_indexer(lines.indices).clip(0)
        features = np.zeros((len(lines.sizes), self.fields), np.int64)
        values = np.zeros(features.shape, np.float32)
        features[line, field], values[line, field] = known, lines.values * (known > 0)
        labels = lines.labels > 0 if self.mean_rating is None else lines.labels - self.mean_rating
        columns = {"features": features, "labels": labels.astype(np.float32)}
        return Rows(columns if (values == 1).all() else columns | {"values": values})

    def recommend(self, *_: Any) -> tuple[Any, Any]:
        raise RecgymError("libFM lines name no users or items. Score lines with predict(file).")


@dataclass(frozen=True, eq=False)
class Rows:
    columns: Arrays

    @property
    def labels(self) -> np.ndarray:
        return self.columns["labels"]

    def select(self, rows: Any) -> "Rows":
        return Rows({key: values[rows] for key, values in self.columns.items()})

    def in_order(self, size: int) -> Iterator[Arrays]:
        """Each row is a request with one candidate."""
        for start in range(0, len(self.labels), size):
            yield {key: own[start : start + size, None] for key, own in self.columns.items()}

    def batches(
        self, model: RankingModel, training: Training, rng: np.random.Generator
    ) -> Iterator[Arrays]:
        return self.select(rng.permutation(len(self.labels))).in_order(training.batch_size)

    def score(self, model: RankingModel) -> np.ndarray:
        return np.concatenate(
            [model.infer(batch)[:, 0] for batch in self.in_order(_SCORED_AT_ONCE)]
        )


@dataclass(frozen=True, eq=False)
class LibFM:
    layout: Layout
    train: Rows
    validation: Rows
    test: Rows


def files_in(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() in SUFFIXES and file.name[0] != "."]


def read_libfm(path: Path) -> LibFM:
    """A folder's files are told apart by `train`, `valid` and `test` in their names.

    With no training or no validation file, the other's last tenth validates. One file alone is
    split at random: 80%, 10% and 10%.
    """
    files = files_in(path)
    if len(files) > 1:
        roles = [re.findall("train|val|test", file.stem.lower())[-1:] for file in files]
        if ["test"] not in roles or not all(role and roles.count(role) == 1 for role in roles):
            raise RecgymError(
                f"{path}: expected one libFM file with 'test' in its name, and one with 'train' or "
                f"'valid', or one of each; found {', '.join(file.name for file in files)}."
            )
        files = [files[roles.index([role])] for role in ("train", "val", "test") if [role] in roles]
    lines = [read_lines(file) for file in files]
    with blame(path):
        layout = _lay_out(lines)
    first, *others = (layout.rows(part) for part in lines)
    count = len(first.labels)
    if not others:
        order = np.random.default_rng(0).permutation(count)
        parts = [first.select(rows) for rows in np.split(order, [count * 8 // 10, count * 9 // 10])]
    elif len(others) == 1:
        parts = [*map(first.select, np.split(np.arange(count), [count * 9 // 10])), *others]
    else:
        parts = [first, *others]
    if not all(len(part.labels) for part in parts):
        raise RecgymError(f"{path} has too few lines to train, validate and test on.")
    return LibFM(layout, *parts)


def read_lines(path: Path) -> Lines:
    if not path.is_file():
        raise RecgymError(f"{path}: no such file.")
    try:
        text = pd.Series(path.read_text("utf-8-sig").split("\n"), dtype="str")
    except UnicodeError:
        raise RecgymError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    text = text.str.replace("#.*", "", regex=True).str.strip()
    text = text[text != ""]
    is_bad = ~text.str.fullmatch(rf"{_NUMBER}(?:\s+\d{{1,15}}:{_NUMBER})+")
    if text.empty or is_bad.any():
        found = f", line {is_bad.idxmax() + 1}: '{text[is_bad.idxmax()]:.60}'" if len(text) else ""
        raise RecgymError(f"{path}{found}: expected lines such as '1 7:1 42:0.5'.")
    sizes = text.str.count(":").to_numpy()
    blocks = (" ".join(block).replace(":", " ").split() for block in chunks(text.to_numpy(), 2**16))
    numbers = np.concatenate([np.array(block, float) for block in blocks])
    if np.abs(numbers).max() > 1e30:
        raise RecgymError(f"{path} holds a number too large to train on.")
    is_label = np.zeros(len(numbers), bool)
    is_label[offsets_of(2 * sizes + 1)[:-1]] = True
    indices, values = numbers[~is_label].reshape(-1, 2).T
    return Lines(numbers[is_label], sizes, indices.astype(np.int64), values)


def _lay_out(parts: list[Lines]) -> Layout:
    lines = Lines(*map(np.concatenate, zip(*parts, strict=True)))
    is_clicks = any(np.isin(lines.labels, [low, 1]).all() for low in (0, -1))
    mean = None if is_clicks else float(parts[0].labels.mean())
    starts = None if np.ptp(lines.sizes) == 0 else _field_starts(lines)
    fields = int(lines.sizes[0]) if starts is None else len(starts)
    if fields > MAX_FIELDS:
        raise RecgymError(f"its features need more than the limit of {MAX_FIELDS} fields.")
    return Layout(np.append(-1, np.unique(lines.indices)), fields, starts, mean)


def _field_starts(lines: Lines) -> np.ndarray:
    """The fewest ranges of indices such that no line has two features in one."""
    line = np.repeat(np.arange(len(lines.sizes)), lines.sizes)
    indices, is_pair = lines.indices[np.lexsort((lines.indices, line))], line[1:] == line[:-1]
    lower, upper, starts = indices[:-1][is_pair], indices[1:][is_pair], [0]
    if (lower == upper).any():
        raise RecgymError(f"a line has the index {lower[lower == upper][0]} twice.")
    while len(starts) <= MAX_FIELDS and (lower >= starts[-1]).any():
        starts.append(upper[lower >= starts[-1]].min())
    return np.array(starts)
