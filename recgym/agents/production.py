"""A site's production ranker: a function of the site's own ids, run within its log's timeline."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from recgym.agents.base import Observation
from recgym.agents.own import OwnSettings, Wrapper, checked_scores, supply
from recgym.envs import RecNewsLiveEnv
from recgym.envs.feed import Feed
from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.columns import COLUMNS
from recgym.features.events import format_time, to_datetimes

_GROUPS = ("article", "pair")
_FEATURES = [name for group in _GROUPS for name in COLUMNS[group]]


class ProductionAgent(Wrapper):
    """Calls the function with a table that has a row for each candidate of each request."""

    _site: RecNewsLiveEnv | None = None

    def __init__(self, settings: OwnSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self._function = partial(settings.target(), **supply(self, settings.target()))

    def attach(self, env: Any) -> None:
        super().attach(env)
        site, who = env.unwrapped, f"The production ranker '{self.settings.name}'"
        if not isinstance(site, RecNewsLiveEnv):
            raise RecgymError(f"{who} runs only in RecNewsLive-v0, as scenarios do.")
        world = site.simulator
        if world.trait_model is None:  # synthetic, so every article and member has a number
            user_ids, item_ids = np.arange(len(world.population)), None
        elif world.events is None:
            raise RecgymError(f"{who} needs the site's ids, which an anonymous world lacks.")
        elif site.end > world.end:
            latest = (world.end - (site.end - site.start)) // TICK * TICK
            advice = f"Set env.start to {format_time(latest)} or earlier"
            raise RecgymError(
                f"{who} knows only the log's own articles, so the run must end by "
                f"{format_time(world.end)}, where the log does. "
                f"{advice if latest >= world.start else 'Shorten the run, and set env.start'}."
            )
        else:
            user_ids = world.events.user_ids[world.population["reader"]]
            item_ids = _typed(world.events.item_ids[1:])
        self._site, self._topics = site, pd.Index(world.topics, dtype="str")
        self._user_ids, self._item_ids = _typed(user_ids), item_ids

    def _score(self, batch: Observation) -> np.ndarray:
        if self._site is None:
            raise RecgymError("A production ranker reads a live site's ids: attach(env) first.")
        is_real, scores = batch["mask"] > 0, np.zeros(batch["mask"].shape)
        if is_real.any():
            table = self._describe(self._site, batch, is_real)
            returned = self._function(table.copy(deep=False))
            values = checked_scores(self, returned, is_real[is_real])
            if isinstance(returned, pd.Series):
                values = values[self._order_of(returned.index, table)]
            scores[is_real] = values
        return scores

    def _order_of(self, index: pd.Index, table: pd.DataFrame) -> np.ndarray:
        """Where each of the table's rows is in a Series with this index."""
        rows = np.arange(len(table))
        if index.equals(table.index):
            return rows
        labels, keys = index.to_flat_index().astype(object), ("item_id", "user_id", "topic")
        if any(labels.equals(pd.Index(table[key], dtype=object)) for key in keys):
            return rows  # it was looked up by that column
        numbers = index.get_level_values(-1)  # sorting or grouping moves the rows' numbers along
        if numbers.dtype.kind in "iu" and np.array_equal(np.sort(numbers), rows):
            return np.argsort(numbers)
        raise RecgymError(
            f"Agent '{self.settings.name}' returned a bad action: the index of its Series does not "
            "say which row each score is for. Keep the table's index, or return an array."
        )

    def _describe(self, site: RecNewsLiveEnv, batch: Observation, is_real: np.ndarray) -> Any:
        rows, articles = np.nonzero(is_real)[0], batch["candidates"][is_real]
        members, times = site.waiting_requests()
        clicked = batch["history"][: len(members)]
        ids = iter(self._items(clicked[clicked > 0]).tolist())
        histories = ([next(ids) for _ in range(count)] for count in (clicked > 0).sum(axis=1))
        columns = {
            "request_id": rows,
            "user_id": self._user_ids.take(members[rows], allow_fill=True),
            "item_id": self._items(articles),
            "time": to_datetimes(times)[rows],
            "topic": self._topics.array.take(batch["topics"][is_real] - 1, allow_fill=True),
            "published": to_datetimes(site.timeline.born[articles]),
            "history": np.fromiter(map(tuple, histories), object)[rows],
        }
        features = np.hstack([batch[group][is_real] for group in _GROUPS])
        return pd.concat([pd.DataFrame(columns), pd.DataFrame(features, columns=_FEATURES)], axis=1)

    def _items(self, articles: np.ndarray) -> Any:
        """Missing for those that a timed event invented."""
        if self._item_ids is None:
            return pd.array(articles, "Int64")
        places = np.where(articles <= len(self._item_ids), articles - 1, -1)
        return self._item_ids.take(places, allow_fill=True)


def _typed(ids: np.ndarray) -> Any:
    """Integers if every id is one, as in `log.impressions`, and otherwise text."""
    text = pd.Series(ids).astype("str")
    return (text.astype("Int64") if text.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() else text).array
