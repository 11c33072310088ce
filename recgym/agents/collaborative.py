"""A zoo model that knows only ids, trained anew every few hours on the latest clicks."""

import json
from typing import Any

import numpy as np

from recgym import zoo
from recgym.agents.base import Info, Observation
from recgym.agents.learning import LearningAgent
from recgym.agents.ranking import ZooSettings
from recgym.agents.schedule import Interval, every
from recgym.config import DAY, Period
from recgym.envs.feed import Feed
from recgym.features.events import Events
from recgym.threads import one_torch_thread
from recgym.zoo import cold_start, weights
from recgym.zoo.training import seeded, train, without_denormals

_LOGGED = 2**40  # added to the log's reader numbers, which are not the site's


class CollaborativeSettings(ZooSettings):
    task = "refit"
    major_update: Interval = every("3h")
    window: Period = 1.0 * DAY
    """It trains on the clicks of this long, up to the latest."""


class CollaborativeAgent(LearningAgent):
    """An observation names no reader, so each is known by their last ten clicks.
    `recgym.zoo.cold_start` has the rule for new articles."""

    Settings = CollaborativeSettings
    settings: CollaborativeSettings
    _clicks: list[np.ndarray]  # rows of reader, article, topic and time

    def __init__(self, settings: CollaborativeSettings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self.model: zoo.RankingModel | None = None
        self.articles = np.zeros(1, np.int64)
        """Those that the model knows, after the padding."""
        self._logged = np.zeros((0, 4))
        self._topic_names: list[str] = []
        self._forget_site()

    def attach(self, env: Any) -> None:
        super().attach(env)
        self._topic_names = env.unwrapped.simulator.topics

    def _pretrain(self, log: Events) -> None:
        self._logged = np.column_stack(cold_start.clicks_in(log))
        self._logged[:, 0] += _LOGGED
        self._forget_site()
        self._refit()

    def _remember(self, observation: Observation, info: Info) -> None:
        rows, positions = np.nonzero(info["slate_clicks"])
        places = rows, info["slate"][rows, positions]
        about = observation["candidates"][places], observation["topics"][places]
        self._clicks.append(
            np.column_stack([info["readers"][rows], *about, info["request_time"][rows]])
        )

    def major_update(self) -> None:
        self._refit()
        self._count("major_updates")

    def weights(self) -> dict[str, np.ndarray]:
        if self.model is None:
            return {}
        about, arrays = weights.export(self.model)
        text = np.frombuffer(json.dumps(about).encode(), np.uint8)
        return arrays | {"articles": self.articles, "about": text}

    def load_weights(self, arrays: dict[str, np.ndarray]) -> None:
        if arrays:
            about = json.loads(arrays["about"].tobytes())
            self.model = weights.restore(self.settings.ranker, about, arrays)
            self.articles = np.array(arrays["articles"])

    def _score(self, batch: Observation) -> np.ndarray:
        return cold_start.rank_with_new(self.model, self.articles, batch)

    def _refit(self) -> None:
        clicks = np.concatenate(self._clicks)
        if not len(clicks):
            return
        clicks = clicks[clicks[:, 3] >= clicks[:, 3].max() - self.settings.window]
        self._clicks = [clicks]
        readers, articles, topics = clicks[:, :3].astype(np.int64).T
        data = cold_start.interactions_of(
            readers, articles, topics, clicks[:, 3], self._topic_names
        )
        own, training = self.settings.resolved()
        with one_torch_thread(), without_denormals(), seeded(self.rng):
            model = zoo.find(self.settings.ranker).model(data.inputs(False), own)
            train(model, data, training, self.rng)
        self.model, self.articles = model, data.item_ids

    def _forget_site(self) -> None:
        super()._forget_site()
        self._clicks = [self._logged]
