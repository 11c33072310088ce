"""Topics for a real site's new articles, where the world learned its topics from co-reading."""

from dataclasses import replace

import numpy as np

from recgym.features.articles import TICK
from recgym.features.events import Events
from recgym.simulators import Simulator
from recgym.simulators.traits import trace_traits, with_learned_topics


class CoReading:
    """Keeps the clicks on articles that have no topic yet, and decides as the fit did."""

    def __init__(self, world: Simulator) -> None:
        assert world.events is not None
        assert world.trait_model is not None
        self._model, self._log = world.trait_model, world.events
        is_telling = self._model.reader_vectors.any(axis=1)
        self._readers = {self._log.user_ids[row]: row for row in np.flatnonzero(is_telling)}
        self._clicks = [np.zeros((0, 3))]  # rows of time, the log's reader, and article
        self._next_tick = np.inf  # from which the clicks added since the last decision count
        self._add(
            self._log, np.where(is_telling, np.arange(np.size(is_telling)), -1)[self._log.reader]
        )

    def add(self, events: Events, user_ids: list[str]) -> None:
        """`user_ids` has one for each request. Those in the world's own log are skipped."""
        readers = np.array([self._readers.get(name, -1) for name in user_ids])
        self._add(events, np.where(events.time > self._log.time[-1], readers, -1))

    def decide(self, time: float, topic: np.ndarray, topic_from: np.ndarray) -> None:
        """Write the topics that are known by `time`."""
        if time < self._next_tick * TICK:
            return
        clicks = np.concatenate(self._clicks)
        clicks = clicks[np.argsort(clicks[:, 0], kind="stable")]
        articles, local = np.unique(clicks[:, 2].astype(int), return_inverse=True)
        ones, blanks = np.ones(len(clicks), np.int8), np.zeros(len(articles))
        events = Events(
            *(clicks[:, 0], clicks[:, 1].astype(int), np.arange(len(clicks) + 1), local),
            *(ones, ones, ones, blanks, blanks.astype(int), blanks, self._log.user_ids, articles),
        )
        model = replace(self._model, title_vectors=np.zeros((len(articles), 0), np.float32))
        decided = with_learned_topics(model, trace_traits(model, events), events)
        topic[articles], topic_from[articles] = decided.topic, decided.topic_from
        self._clicks, self._next_tick = [clicks[decided.topic[local] == 0]], np.inf

    def _add(self, events: Events, readers: np.ndarray) -> None:
        times, readers = (np.repeat(values, events.sizes) for values in (events.time, readers))
        counts = (events.clicked > 0) & (readers >= 0) & (events.topic[events.article] == 0)
        if counts.any():
            self._clicks.append(np.column_stack([times, readers, events.article])[counts])
            self._next_tick = min(self._next_tick, times[counts].min() // TICK + 1)
