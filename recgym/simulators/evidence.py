"""What a log's earlier events say about a slate: the terms of the click model, past-only."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from recgym.compiled import kernel
from recgym.features.articles import SHOWN, TICK
from recgym.features.columns import COLUMNS, VISIT_CLICKS_COLUMN
from recgym.features.company import History
from recgym.features.events import Events, rows_of
from recgym.features.replay import Queries, replay, shown_in
from recgym.simulators.appeal import AppealNetwork, compute_appeal, distinct_stories
from recgym.simulators.choice import MAX_UTILITY, click_probabilities, utility, weight
from recgym.simulators.parameters import Parameters
from recgym.simulators.records import Records
from recgym.simulators.taste import Inference, Walk, infer_taste
from recgym.simulators.traits import (
    Affinities,
    TraitModel,
    measure_affinities,
    trace_traits,
    with_learned_topics,
)

_LEVEL_MEMORY = 11 / 12  # per tick


class Choices(NamedTuple):
    """Slates, logged or inferred, at some of a log's requests."""

    queries: Queries
    clicked: np.ndarray  # (rows,)
    position: np.ndarray  # (rows,)
    offer_chance: np.ndarray | None = None  # (rows,) of being drawn, in an inferred slate


def logged_choices(events: Events, requests: np.ndarray) -> Choices:
    rows = rows_of(events.offsets, requests)
    return Choices(shown_in(events, requests), events.clicked[rows], events.position[rows])


@dataclass(frozen=True, eq=False)
class Terms:
    """Choices, with all that the click model reads of each row but its appeal."""

    choices: Choices
    walk: Walk
    readers: np.ndarray  # the log's index of each of the walk's readers
    ticks: np.ndarray  # (rows,)
    topics: np.ndarray  # (rows,)
    depth: np.ndarray  # (rows,)
    pair: np.ndarray  # (rows, PAIR_WIDTH)
    affinities: Affinities

    def utilities(self, laws: np.ndarray, appeal: np.ndarray, taste: np.ndarray) -> np.ndarray:
        out = np.empty(len(taste))
        _fill_utilities(laws, appeal, self.depth, taste.astype(np.float64), self.pair, out)
        return out

    def of_first_readers(self, rows: int) -> "Terms":
        """The same terms, with a walk that stops after about this many rows."""
        walk = self.walk
        order = walk.order[np.diff(walk.offsets)[walk.order].cumsum() <= rows]
        return replace(self, walk=walk._replace(order=order))

    def infer_taste(self, laws: np.ndarray, utilities: np.ndarray, given_click: bool) -> Inference:
        position = self.choices.position
        return infer_taste(laws, self.walk, utilities, position, self.topics, given_click)

    def probabilities(
        self, laws: np.ndarray, utilities: np.ndarray, given_click: bool
    ) -> np.ndarray:
        weights, out = np.empty((2, len(utilities)))
        slates = self.walk.offsets, self.choices.position
        _fill_probabilities(laws, *slates, utilities, given_click, weights, out)
        return out


class Evidence:
    def __init__(self, events: Events, model: TraitModel, parameters: Parameters) -> None:
        self.model, self.traits = model, trace_traits(model, events)
        self.events = with_learned_topics(model, self.traits, events)
        self.exponent = parameters.exposure_exponent
        # A world fitted from clicks alone knows an article by its clicks alone.
        is_click_only = self.exponent is not None and not events.clicked.all()
        self._shown = events.only_clicks() if is_click_only else events
        self.history = History(self._shown)
        self._is_relative = parameters.click_share is not None
        self._parameters = parameters
        self._records: tuple[AppealNetwork, Records] | None = None
        self._levels: tuple[AppealNetwork, np.ndarray, np.ndarray] | None = None

    def appeal(self, network: AppealNetwork, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
        """(2, rows) appeal and late appeal, for rows in tick order.

        A log with a click in every request tells only differences in appeal. It is then taken
        relative to the articles shown in the hour or so before, or its level would wander.
        """
        appeal = compute_appeal(network, self.history, ticks, articles)
        if not self._is_relative:
            if self._parameters.prior_clicks:
                appeal[0] = self._find_records(network).correct(ticks, articles, appeal[0])
            return appeal
        if self._levels is None or self._levels[0] is not network:
            self._levels = network, *self._find_levels(network)
        _, logged_ticks, levels = self._levels
        return appeal - levels[:, np.searchsorted(logged_ticks, ticks)]

    def _find_records(self, network: AppealNetwork) -> Records:
        if self._records is None or self._records[0] is not network:
            stories = (self.events.tally[name].copy() for name in ("tick", "article"))
            forecast = compute_appeal(network, self.history, *stories)[0]
            self._records = network, Records(self.events, forecast, self._parameters)
        return self._records[1]

    def _find_levels(self, network: AppealNetwork) -> tuple[np.ndarray, np.ndarray]:
        """The ticks with showings, and (2, ticks + 1) the levels before each and after the last."""
        tally = self._shown.tally
        shown = tally["counts"][:, SHOWN] ** (1 if self.exponent is None else self.exponent)
        own = compute_appeal(network, self.history, tally["tick"].copy(), tally["article"].copy())
        draw = shown * np.exp(own[0].clip(-MAX_UTILITY, MAX_UTILITY))
        logged_ticks, tick = np.unique(tally["tick"], return_inverse=True)
        sums = [np.bincount(tick, values) for values in (shown, draw, draw * own[1])]
        shown, draw, late = lfilter([1], [1, -_LEVEL_MEMORY], sums)
        levels = np.pad(np.array([np.log(draw / shown), late / draw], "f4"), ((0, 0), (1, 0)))
        return logged_ticks, levels

    def terms(self, choices: Choices) -> Terms:
        events, queries = self.events, choices.queries
        readers, reader = np.unique(events.reader[queries.requests], return_inverse=True)
        time = events.time[queries.requests]
        order = np.argsort(reader, kind="stable")
        walk = Walk(order, reader, time, queries.offsets, choices.clicked)
        observed, _ = replay(events, queries)
        sizes = np.diff(queries.offsets)
        ticks = np.repeat((time // TICK).astype(np.int32), sizes)
        versions = self.traits.versions(ticks, queries.articles)
        if events.clicked.all():
            # With nothing but clicks on record, the other pair features would only echo this one.
            observed.pair[:, np.array(COLUMNS["pair"]) != "already_read"] = 0
        return Terms(
            choices,
            walk,
            readers,
            ticks,
            observed.topics,
            np.repeat(observed.context[:, VISIT_CLICKS_COLUMN], sizes),
            observed.pair,
            measure_affinities(walk, self.model.reader_vectors[readers], self.traits, versions),
        )

    def utilities(self, laws: np.ndarray, network: AppealNetwork, terms: Terms) -> np.ndarray:
        """Each row's utility, but for the reader's appetite and taste in topics."""
        *stories, rows = distinct_stories(terms.ticks, terms.choices.queries.articles)
        appeal = self.appeal(network, *stories)[:, rows]
        return terms.utilities(laws, appeal, (terms.affinities.values * self.model.weights).sum(1))


@kernel
def _fill_utilities(
    laws: np.ndarray,
    appeal: np.ndarray,
    depth: np.ndarray,
    taste: np.ndarray,
    pair: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        out[row] = utility(
            laws[0], appeal[0, row], appeal[1, row], depth[row], taste[row], pair[row]
        )


@kernel
def _fill_probabilities(
    all_laws: np.ndarray,
    offsets: np.ndarray,
    position: np.ndarray,
    utilities: np.ndarray,
    given_click: bool,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    laws = all_laws[0]
    for row in range(len(out)):
        weights[row] = weight(laws, utilities[row], position[row])
    for request in range(len(offsets) - 1):
        slate = slice(offsets[request], offsets[request + 1])
        click_probabilities(laws, weights[slate], given_click, out[slate])
