"""Clone another arm of a past A/B test, in a world that was fitted without it."""

from dataclasses import dataclass, replace

import numpy as np

from recgym.features.articles import TICK
from recgym.features.events import encode, merge
from recgym.logs import Log
from recgym.simulators.fitting.cloning import clone_policy
from recgym.simulators.fitting.sampling import sample_readers
from recgym.simulators.fitting.spells import Spells
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import LOGGED_POLICY_COLUMNS
from recgym.simulators.world import Simulator


@dataclass(frozen=True, eq=False)
class ArmClone:
    """Its score is that of `incumbent.score_batch`, from `weights` and `private_scores`."""

    weights: np.ndarray  # (LOGGED_POLICY_COLUMNS,)
    timeline: Timeline  # the world's, with the arm's `opinion`
    targeting: np.ndarray  # (the world's members + 1, NUM_TOPICS); the last is for newcomers
    served_members: np.ndarray  # (the world's members,) whether the arm served each
    unknown_share: float
    """Of the arm's showings, those of articles that were not live in the world."""

    def private_scores(
        self, time: float, members: np.ndarray, candidates: np.ndarray, topics: np.ndarray
    ) -> np.ndarray:
        """For requests in one tick of the log's own days. A newcomer's member is -1."""
        timeline = self.timeline
        tick = np.clip(int(time // TICK) - timeline.first_tick, 0, len(timeline.offsets) - 2)
        rows, opinions = slice(*timeline.offsets[tick : tick + 2]), np.zeros(len(timeline.born))
        opinions[timeline.article[rows]] = timeline.opinion[rows]
        return opinions.take(candidates, mode="clip") + self.targeting[members[:, None], topics]


def clone_arm(world: Simulator, log: Log, seed: int = 0) -> ArmClone:
    """From what the arm's `log` showed, and in which order. None of its clicks is read.

    Its features are those of the world's own log, with the arm's showings added to each reader's
    record. What it made of its readers' later clicks passes for its opinion of those readers, so it
    can be followed only for `served_members`.
    """
    assert world.events is not None
    blind = log.impressions.drop(columns=["read_time", "rating"], errors="ignore").assign(clicked=0)
    own = encode(replace(log, impressions=blind), world.topics, world.events)
    known = np.zeros(len(own.born))
    known[: len(world.events.born)] = world.events.topic_from
    events, requests = merge(replace(own, topic_from=known), world.events)
    rng, timeline = np.random.default_rng(seed), world.timeline
    sample = sample_readers(events.select(requests), rng)
    requests = requests[np.isin(events.reader[requests], sample)]
    spells = Spells(timeline.born, (timeline.ticks, timeline.article))
    is_random = np.zeros(len(requests), bool)
    clone = clone_policy(
        events, requests, is_random, timeline, "candidates", spells, rng, world.events
    )
    readers = world.population["reader"]
    return ArmClone(
        np.array([clone.weights.get(name, 0) for name in LOGGED_POLICY_COLUMNS], np.float32),
        clone.timeline,
        np.pad(clone.opinions.topic[0, readers], ((0, 1), (0, 0))),
        np.isin(readers, events.reader[requests]),
        float(np.mean(timeline.find(own.ticks, own.article) < 0)),
    )
