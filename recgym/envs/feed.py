"""The settings that all faces share, and the spaces that follow from them."""

from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, field_validator, model_validator

from recgym.config import Config
from recgym.errors import RecgymError
from recgym.features.columns import (
    COLUMNS,
    FEATURE_BOUND,
    MAX_ARTICLE_INDEX,
    NUM_TOPICS,
    PER_CANDIDATE,
    Observations,
    allocate,
)
from recgym.simulators.engine import first_illegal
from recgym.simulators.news import MAX_CANDIDATES
from recgym.simulators.parameters import MAX_SLATE_SIZE
from recgym.simulators.rules import Rules

MAX_BATCH_CANDIDATES = 20_000_000  # about 1.6 GB of observations
_FLAT_GROUPS = (*COLUMNS, "mask")


class Feed(Config):
    slate_size: int = Field(10, ge=1, le=MAX_SLATE_SIZE)
    num_candidates: int = Field(50, ge=1, le=MAX_CANDIDATES)
    action: Literal["scores", "slate", "item"] = "scores"
    observation: Literal["dict", "flat"] = "dict"
    activeness_weight: float = 0.05

    @model_validator(mode="before")
    @classmethod
    def _default_to_one_item(cls, values: Any) -> Any:
        is_item = isinstance(values, dict) and values.get("action") == "item"
        return {"slate_size": 1, **values} if is_item else values

    @model_validator(mode="after")
    def _check_slate(self) -> Self:
        if self.action == "item" and self.slate_size != 1:
            raise ValueError(f"action='item' needs slate_size 1, not {self.slate_size}")
        if self.slate_size > self.num_candidates:
            raise ValueError(
                f"slate_size ({self.slate_size}) exceeds num_candidates ({self.num_candidates})"
            )
        return self

    def check_batch(self, name: str, size: int) -> None:
        if size * self.num_candidates > MAX_BATCH_CANDIDATES:
            raise ValueError(
                f"{name} x num_candidates is over the limit of {MAX_BATCH_CANDIDATES:,}"
            )

    def observation_space(self, *batch: int) -> spaces.Space:
        sample = self.pack(allocate(1, self.num_candidates))
        if isinstance(sample, np.ndarray):
            return _box(-FEATURE_BOUND, FEATURE_BOUND, sample, batch)
        bounds: dict[str, tuple[float, float]] = {
            **dict.fromkeys(COLUMNS, (-FEATURE_BOUND, FEATURE_BOUND)),
            **dict.fromkeys(("history", "candidates"), (0, MAX_ARTICLE_INDEX)),
            **dict.fromkeys(("history_topics", "topics"), (0, NUM_TOPICS - 1)),
            "mask": (0, 1),
        }
        return spaces.Dict([(name, _box(*bounds[name], sample[name], batch)) for name in sample])

    def action_space(self) -> spaces.Space:
        if self.action == "scores":
            return spaces.Box(-1, 1, (self.num_candidates,), np.float32)
        if self.action == "slate":
            return spaces.MultiDiscrete([self.num_candidates] * self.slate_size)
        return spaces.Discrete(self.num_candidates)

    def columns(self) -> dict[str, tuple[str, ...]] | tuple[str, ...]:
        """The names of the last axis of each feature group, or of the flat observation."""
        if self.observation == "dict":
            return dict(COLUMNS)
        return tuple(
            f"{group}{place}.{name}".removesuffix(".")
            for group in _FLAT_GROUPS
            for place in (
                [f"[{n}]" for n in range(self.num_candidates)] if group in PER_CANDIDATE else [""]
            )
            for name in COLUMNS.get(group, [""])
        )

    def pack(self, observed: Observations) -> dict[str, np.ndarray] | np.ndarray:
        """A batch in the form that was asked for."""
        return observed._asdict() if self.observation == "dict" else self.flatten(observed)

    def flatten(self, observed: Observations) -> np.ndarray:
        rows = len(observed.mask)
        groups = [getattr(observed, group).reshape(rows, -1) for group in _FLAT_GROUPS]
        return np.concatenate(groups, axis=1, dtype=np.float32)

    def to_actions(self, order: np.ndarray) -> np.ndarray:
        """The actions that show each row's candidates in `order` (rows, places), best first."""
        if self.action == "slate":
            return order[:, : self.slate_size]
        if self.action == "item":
            return order[:, 0]
        scores = np.full((len(order), self.num_candidates), -1, np.float32)
        ranks = np.arange(order.shape[1], dtype=np.float32)
        scores[np.arange(len(order))[:, None], order] = 1 - ranks / self.num_candidates
        return scores


class EditedFeed(Feed):
    """With the rules, which belong to a site and are no part of an agent."""

    rules: Rules | None = None

    @field_validator("rules")
    @classmethod
    def _drop_empty(cls, rules: Rules | None) -> Rules | None:
        return None if rules == Rules() else rules

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        if self.rules:
            self.rules.check_slate(self.slate_size)
        return self


def unbatch(batch: dict[str, np.ndarray] | np.ndarray) -> list[Any]:
    if isinstance(batch, np.ndarray):
        return list(batch)
    return [dict(zip(batch, groups, strict=True)) for groups in zip(*batch.values(), strict=True)]


def _box(low: float, high: float, sample: np.ndarray, batch: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(low, high, (*batch, *sample.shape[1:]), sample.dtype.type)


class ActionReader:
    """Checks actions before anything is changed by them."""

    def __init__(self, feed: Feed, *batch: int) -> None:
        self.are_scores = feed.action == "scores"
        self._shape = (*batch, *(feed.action_space().shape or ()))
        self._rows = batch[0] if batch else 1
        self._mode, self._num_candidates = feed.action, feed.num_candidates

    def read(self, action: Any, rows: int | None = None) -> np.ndarray:
        """The first `rows` actions as a float matrix, which holds scores and picks alike."""
        try:
            actions = np.asarray(action, np.float64, order="C")
        except (TypeError, ValueError, RuntimeError):
            raise RecgymError(
                f"The action must be an array of numbers, not {action!r:.80}."
            ) from None
        if actions.shape != self._shape:
            raise RecgymError(
                f"The action has shape {actions.shape}, but with action='{self._mode}' it must "
                f"have shape {self._shape}."
            )
        actions = actions.reshape(self._rows, -1)[:rows]
        row = first_illegal(actions, self.are_scores, self._num_candidates)
        if row < 0:
            return actions
        where = f" in row {row}" if self._rows > 1 else ""
        if np.isnan(actions[row]).any():
            raise RecgymError(f"The action holds NaN{where}.")
        raise RecgymError(
            f"The action{where} must hold whole numbers from 0 to {self._num_candidates - 1}, the "
            f"places of candidates, but is {actions[row].tolist()}."
        )
