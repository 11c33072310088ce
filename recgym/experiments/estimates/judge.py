"""The two ways to judge policies on a log's last requests."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from recgym.agents import Agent
from recgym.agents.baselines import RandomAgent
from recgym.errors import RecgymError
from recgym.experiments.estimates.choices import Choices
from recgym.experiments.estimates.estimators import estimate_all, find_fault
from recgym.experiments.estimates.intervals import ratio
from recgym.experiments.estimates.weighing import Scorer, gather_evidence
from recgym.experiments.logged_requests import Batch, Ranking, one_thread, score_in_order
from recgym.experiments.metrics import TOP
from recgym.features.events import Events
from recgym.logs import Log
from recgym.yaml_files import plain_name

THE_LOG = "(the log)"
Rows = list[tuple[str, str, float, float, float, float]]
"""A policy, a measure, its value and interval, and its effective sample size."""


class Judge:
    """Each policy draws its own random numbers, so that adding one changes no other's figures."""

    def __init__(
        self,
        log: Log,
        events: Events,
        first: int,
        agents: list[Agent],
        untrained: list[Agent],
        seed: int,
    ) -> None:
        self._log, self._events, self._first = log, events, first
        self._agents, self._untrained = agents, untrained
        self._new_rng = partial(np.random.default_rng, [seed, 1])

    def rank(self, columns: Sequence[str], reason: str) -> tuple[Rows, list[str]]:
        """By how they order the articles that each request showed."""
        events, first = self._events, self._first
        later = events.select(np.arange(first, len(events.time)))
        if not ((later.clicks > 0) & (later.clicks < later.sizes)).any():
            raise RecgymError(
                f"{reason} Nor can rankings be compared: no held-out request shows both an article "
                "that was clicked and one that was not."
            )
        scores = {
            name: _column(self._log.impressions, name, "the log")[events.offsets[first] :]
            for name in columns
        }
        self._pretrain(events)
        for agent in self._agents:
            with one_thread(agent):
                scores[agent.settings.name] = score_in_order(agent, events, first, self._new_rng())
        rows: Rows = []
        for name, own in scores.items():
            measures = Ranking(later, own, self._new_rng()).measures()
            for key, label in ("auc", "auc"), ("ndcg", f"ndcg@{TOP}"):
                parts, wholes = measures[key]
                value, low, high = ratio(parts, wholes, later.reader, step=1)
                rows.append((name, label, value, low, min(high, 1), float(wholes.sum())))
        return rows, [
            f"{reason} So policies are compared by how they order the articles that it showed.",
            "This favours the logging policy and those like it: it chose the articles, and "
            "those that it put higher drew more clicks. It says nothing of articles not shown.",
        ]

    def weigh(self, columns: Sequence[str], topics: list[str], top: int) -> tuple[Rows, list[str]]:
        """By the clicks that they would have got, from the requests where the log agrees."""
        log, top = self._log, min(top, int(self._events.sizes.max()))
        choices = Choices.of(log, self._events, topics, self._first, top)
        scorers: dict[str, Scorer] = {}
        for name in columns:
            where = "the table of candidates. With --ranking, the log's own column will do"
            scores = _column(log.candidates, name, where)[choices.table_rows]
            scorers[name] = partial(_look_up, scores)
        self._pretrain(choices.events)
        for agent in self._agents:
            own = None if isinstance(agent, RandomAgent) else partial(_ask, agent, choices.events)
            scorers[agent.settings.name] = own
        evidence = gather_evidence(choices, scorers, self._new_rng())
        readers, positions, clicks, *_ = next(iter(evidence.values()))
        rows: Rows = [(THE_LOG, "observed", *ratio(clicks, positions, readers, 1), len(clicks))]
        notes = [_describe_rate(top, int(self._events.sizes.max()))]
        if log.candidates is None:
            notes.append(f"All {len(log.articles):,} articles are taken to be always on offer.")
        for name, own_evidence in evidence.items():
            for measure, (interval, size) in estimate_all(own_evidence, self._new_rng()).items():
                rows.append((name, measure, *interval, size))
            if fault := find_fault(own_evidence):
                notes.append(f"No estimate for '{name}': {fault}.")
        if (choices.propensity == 1).all():
            notes.append("Every propensity is 1: the logging policy never tried anything else.")
        return rows, notes

    def _pretrain(self, events: Events) -> None:
        for agent in self._untrained:
            with one_thread(agent):
                agent.pretrain(events.before(events.time[self._first]))


def _column(table: pd.DataFrame | None, name: str, where: str) -> np.ndarray:
    if table is None or plain_name(name) not in table:
        raise RecgymError(f"The scores '{name}' must be read from {where}.")
    return table[plain_name(name)].to_numpy(np.float64)


def _look_up(scores: np.ndarray, batch: Batch) -> np.ndarray:
    return scores[batch.rows]


def _ask(agent: Agent, events: Events, batch: Batch) -> np.ndarray:
    with one_thread(agent):
        return agent.score(batch.observation, {"waiting": events.reader[batch.requests]})


def _describe_rate(top: int, longest: int) -> str:
    rate = "Each figure is the click rate that the policy would have had at these same requests"
    if top == longest:
        return f"{rate}. Any effect on later requests is left out."
    places = "position" if top == 1 else f"{top} positions"
    return (
        f"{rate}, in the top {places} only, with the logging policy filling the rest. Any effect "
        "on later requests is left out."
    )
