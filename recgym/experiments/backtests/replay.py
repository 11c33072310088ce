"""A past test, run again in a world that was fitted to its baseline."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recgym.agents import Agent, make_agent
from recgym.agents.base import AgentSettings
from recgym.agents.recipes import agent_settings
from recgym.config import DAY, HOUR, format_duration
from recgym.envs import RecNewsLiveEnv
from recgym.errors import RecgymError
from recgym.experiments.backtests.arms import PastTest
from recgym.experiments.evaluation import attach_copy
from recgym.experiments.grounds import Grounds
from recgym.experiments.intervals import Intervals
from recgym.experiments.protocol import Protocol
from recgym.experiments.statistics import Contrast
from recgym.experiments.study import Round
from recgym.experiments.trial import Outcome, Trial, derive_seed
from recgym.experiments.worlds import WorldPlan
from recgym.features.articles import TICK
from recgym.features.events import format_time
from recgym.simulators import Simulator
from recgym.simulators.parameters import MAX_SLATE_SIZE, REFERENCE_CANDIDATES

Policy = AgentSettings | Agent
"""A recipe, which is pre-trained and learns on; or an agent, which stays as it is."""
_LEAST_WARM_UP = 6 * HOUR  # for the counters to fill, where the test began with the log
_FEWEST_READERS_WORTH, _MOST_READERS = 0.1, 5  # for a small share of requests, as factors


class RequestSplit(Trial):
    """The second agent serves a random `share` of every reader's requests."""

    def __init__(self, *arguments: Any, share: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._share = share

    def _deal_readers(self, readers: int, arms: int) -> np.ndarray:
        return np.ones((arms, readers), bool)

    def _deal_requests(self, waiting: np.ndarray) -> list[np.ndarray]:
        is_second = self._dealer.random(np.count_nonzero(waiting >= 0)) < self._share
        return [np.flatnonzero(~is_second), np.flatnonzero(is_second)]


class Replay(NamedTuple):
    test: PastTest
    world: Simulator
    policy: Policy
    readers: int

    def protocol(self, is_arm: bool) -> Protocol:
        """On the test's own days, with that side's size of slate."""
        test, world = self.test, self.world
        start = max(world.start, test.start // HOUR * HOUR)
        end = min(world.end, math.ceil(test.end / HOUR) * HOUR)
        if end - start < HOUR:
            raise RecgymError(
                f"The arm '{test.arm}' ran from {format_time(test.start, 'm')} to "
                f"{format_time(test.end, 'm')}, but the baseline could be fitted only from "
                f"{format_time(world.start, 'm')} to {format_time(world.end, 'm')}."
            )
        opening = max(world.start, start - DAY)
        warm_up = max(start - opening, min(_LEAST_WARM_UP, (end - start) / 4 // TICK * TICK))
        size = min(round(test.side(is_arm and test.is_by_reader)["shown"].mean()), MAX_SLATE_SIZE)
        factor = 1 if test.is_by_reader else _FEWEST_READERS_WORTH / min(test.share, 1 - test.share)
        env = {
            "start": format_time(opening),
            "readers": round(self.readers * np.clip(factor, 1, _MOST_READERS)),
            "slate_size": size,
            "num_candidates": max(size, REFERENCE_CANDIDATES),
        }
        lengths = {"warm_up": warm_up, "duration": end - opening - warm_up}
        values = {name: format_duration(length) for name, length in lengths.items()}
        return Protocol.parse(values | {"env": env}, "backtest")

    def serve(self, seed: int, baselines: dict[Any, Outcome]) -> tuple[Outcome, Outcome]:
        """The baseline's outcome and the arm's. Tests on the same days share `baselines`."""
        protocol, learns = self.protocol(True), isinstance(self.policy, AgentSettings)
        site = protocol.open_site(self.world)
        agents = [self._make_agent(site, seed)]
        if self.test.is_by_reader:
            trial = Trial(site, protocol, agents, seed, learning=learns)
        else:
            agents.insert(0, make_agent("logged", site, seed=derive_seed(seed, 2)))
            trial = RequestSplit(site, protocol, agents, seed, (), learns, share=self.test.share)
        if learns and agents[-1].learns:
            with trial.one_thread():
                agents[-1].pretrain(self.world.log_before(site.start))
        trial.run()
        if not self.test.is_by_reader:
            return trial.outcome(0), trial.outcome(1)
        usual = self.protocol(False)
        if (key := (self.world, usual.model_dump_json())) not in baselines:
            logged = [agent_settings("logged")]
            baselines[key] = Trial.begin(self.world, usual, logged, seed).run().outcome()
        return baselines[key], trial.outcome()

    def _make_agent(self, site: RecNewsLiveEnv, seed: int) -> Agent:
        if isinstance(self.policy, Agent):
            return attach_copy(self.policy, site, seed)
        return make_agent(self.policy, site, seed=derive_seed(seed, 1))


def predict_lifts(
    replays: Sequence[Replay], seeds: Sequence[int], update: Callable[..., None]
) -> list[dict[str, Contrast]]:
    """For each test by metric, with the intervals that a run would give."""
    rounds = [
        Round(
            own.world.name,
            WorldPlan(own.world, ""),
            own.protocol(True),
            {"baseline": agent_settings("logged"), "arm": settings_of(own.policy)},
            seeds,
        )
        for own in replays
    ]
    for done, seed in enumerate(seeds):
        baselines: dict[Any, Outcome] = {}
        for number, (replay, own) in enumerate(zip(replays, rounds, strict=True)):
            update("Running the test again", (done + number / len(replays)) / len(seeds))
            try:
                outcomes = replay.serve(seed, baselines)
            except RecgymError as error:
                raise RecgymError(f"The arm '{replay.test.arm}': {error}") from None
            own.outcomes["baseline", seed], own.outcomes["arm", seed] = outcomes
    lifts = []
    for replay, own in zip(replays, rounds, strict=True):
        intervals = Intervals(own, Grounds.of(replay.world))
        lifts.append(
            {name: intervals.contrast(name, "arm", "baseline", 1) for name in replay.test.metrics}
        )
    return lifts


def settings_of(policy: Policy) -> AgentSettings:
    return policy.settings if isinstance(policy, Agent) else policy
