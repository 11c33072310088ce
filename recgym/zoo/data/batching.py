"""The batches that autoencoders and sequential models cut from interactions."""

from collections.abc import Iterator

import numpy as np

from recgym.features.events import offsets_of, rows_of
from recgym.zoo import sparse
from recgym.zoo.data.interactions import Interactions, chunks
from recgym.zoo.ranking import Arrays, RankingModel
from recgym.zoo.training import Training

MAX_FULL_COLUMNS = 4096
"""Up to this many, an autoencoder reconstructs all its columns in training; beyond, a sample."""


def row_batches(
    data: Interactions,
    rated: bool,
    training: Training,
    rng: np.random.Generator,
    by_item: bool = False,
) -> Iterator[Arrays]:
    """Whole sparse rows, or columns, in the form that `RowModel` describes."""
    matrix = data.matrix(rated).T.tocsr() if by_item else data.matrix(rated)
    width, filled = matrix.shape[1], np.flatnonzero(np.diff(matrix.indptr))
    for members in chunks(rng.permutation(filled), training.batch_size):
        rows = matrix[members]
        batch = {"item" if by_item else "user": members, **sparse.bags(rows)}
        places, count = batch["indices"], width
        if width > MAX_FULL_COLUMNS:
            # The batch's own columns, and a sample that is weighted to stand for the rest.
            share = MAX_FULL_COLUMNS / 4 / width
            is_own = np.bincount(places, minlength=width) > 0
            batch["columns"] = columns = np.flatnonzero(is_own | (rng.random(width) < share))
            batch["log_weights"] = np.where(is_own[columns], 0, -np.log(share)).astype("f4")
            places, count = np.searchsorted(columns, places), len(columns)
        first_cells = np.repeat(np.arange(len(members)) * count, np.diff(rows.indptr))
        yield batch | {"cells": first_cells + places}


def windows(
    data: Interactions, model: RankingModel, training: Training, rng: np.random.Generator
) -> Iterator[Arrays]:
    """Runs of a user's items, cut at new places each epoch, in which all but the first are
    targets. A batch has windows of one length or so, and about `batch_size` targets."""
    counts, length = np.diff(data.offsets), training.history
    shift = rng.integers(length, size=len(counts)) * (counts > length + 1)
    is_start = (data.places == 0) | ((data.places + shift[data.user]) % length == 0)
    starts = np.flatnonzero(is_start)
    stops = np.minimum(
        np.append(starts[1:], len(is_start)) + 1, data.offsets[data.user[starts] + 1]
    )
    order = np.argsort(stops - starts + rng.random(len(starts)))
    order = order[(stops - starts)[order] > 1]
    batch_of = np.cumsum((stops - starts - 1)[order]) // training.batch_size
    groups = np.split(order, np.flatnonzero(np.diff(batch_of)) + 1) if len(order) else []
    # A long tail would crowd the likely items out of an even sample. Only the softmax can correct
    # for an uneven one, by taking the log odds off each item's score.
    odds = np.sqrt(np.bincount(data.item, minlength=len(data.item_ids)) + 1.0)
    odds = odds if training.loss == "softmax" else np.ones_like(odds)
    drawn = 1 + rng.choice(
        len(odds) - 1, (len(groups), training.negatives), p=odds[1:] / odds[1:].sum()
    )
    log_odds = np.log(odds, dtype=np.float32)
    for index, others in zip(rng.permutation(len(groups)), drawn, strict=True):
        first, stop = starts[groups[index]], stops[groups[index]]
        rows = first[:, None] + np.arange((stop - first).max())
        batch = data.history(rows, rows < stop[:, None], model.extras)
        if "times" in model.extras:
            batch |= {"times": batch["history_times"], "gaps": batch["history_gaps"]}
        yield batch | {"log_odds": log_odds} | _negatives(data, others, data.user[first], rows)


def parallel_sessions(
    data: Interactions, training: Training, rng: np.random.Generator
) -> Iterator[Arrays]:
    """One step of each of `batch_size` lanes, through which whole sessions pass in turn. A row
    holds an item and the next, and whether it `continues` the same row of the last batch."""
    users = rng.permutation(np.flatnonzero(np.diff(data.offsets) > 1))
    targets = rows_of(data.offsets, users)
    targets, pairs = targets[data.places[targets] > 0], np.diff(data.offsets)[users] - 1
    lane_of = offsets_of(pairs)[:-1] * training.batch_size // max(len(targets), 1)
    lengths = np.bincount(lane_of, pairs).astype(int)
    longest_first = np.argsort(-lengths, kind="stable")
    starts = offsets_of(lengths)[longest_first]
    for step in range(lengths.max(initial=0)):
        rows = targets[starts[: np.count_nonzero(lengths > step)] + step, None]
        batch = data.history(rows + np.array([-1, 0]), np.ones((len(rows), 2), bool), ())
        others = rng.integers(1, len(data.item_ids), training.negatives)
        batch |= _negatives(data, np.append(data.item[rows], others), data.user[rows[:, 0]], rows)
        yield batch | {"continues": data.places[rows[:, 0]] > 1}


def _negatives(
    data: Interactions, items: np.ndarray, users: np.ndarray, rows: np.ndarray
) -> Arrays:
    """Shared candidates, and whether each user had taken them by the events at `rows` (B, H)."""
    taken_at = data.row_numbers[users][:, items].toarray()
    taken_at[taken_at == 0] = np.iinfo(taken_at.dtype).max
    is_seen = taken_at[:, None] <= (rows + 1).astype(taken_at.dtype)[..., None]
    return {"user": users, "is_seen": is_seen, **data.candidates(items[None])}
