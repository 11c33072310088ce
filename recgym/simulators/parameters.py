"""The numbers that say how a world's readers behave, and what each one means."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from recgym.config import Config
from recgym.errors import suggest
from recgym.features.columns import COLUMNS, PAIR_WIDTH

VISIT_DEPTHS, VISIT_REQUESTS = 12, 20  # a visit's clicks and requests are told apart up to these
ABSENCE_HOURS = (0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 9, 12, 16, 20, 22, 23, 25, 26, 28, 36, 44, 52, 72)
"""Where each step of `return_shape` begins. They are finest around a day, when habits recur."""
REFERENCE_SLATE_SIZE, REFERENCE_CANDIDATES = 10, 50
FATIGUE_TERMS = ("times_seen", "seen_this_visit", "already_read", "topic_recently_shown")
"""The pair features that enter the utility, each with the parameter of its name as its weight."""
AVERSIONS = ("disappointment", "skip_aversion", "bounce_aversion", "monotony_aversion")
SKIP_RECENCY = 0.1  # the latest request's weight in that share of skips
LOGGED_POLICY_COLUMNS = COLUMNS["article"] + COLUMNS["pair"]

Probability = Annotated[float, Field(ge=0, le=1)]
Utility = Annotated[float, Field(ge=-20, le=20)]
MAX_POLICY_WEIGHT = 200
PolicyWeight = Annotated[float, Field(ge=-MAX_POLICY_WEIGHT, le=MAX_POLICY_WEIGHT)]
Rate = Annotated[float, Field(gt=0)]
Aversion = Annotated[float, Field(ge=0, le=20)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Hazards = Annotated[
    tuple[Probability, ...],
    Field(min_length=1, max_length=VISIT_DEPTHS),
    OneOrMore,
]
"""By the visit's clicks so far, from 0. The last value holds for any more."""


def _about(default: Any, meaning: str, **bounds: Any) -> Any:
    return Field(default, description=meaning, **bounds)


class Parameters(Config):
    """The defaults are what a world assumes where its log or recipe is silent."""

    click_share: float | None = _about(
        None,
        "Share of requests that get a click under the logged policy. It sets base_utility when "
        "the log kept only requests with a click.",
        ge=0.01,
        le=0.95,
    )
    exposure_exponent: float | None = _about(
        None,
        "In a click-only log, an article's exposure is taken to be its popularity to this power. "
        "The rest of its popularity is appeal.",
        ge=0,
        le=0.9,
    )
    prior_clicks: float | None = _about(
        None,
        "Clicks' worth of belief that an article is average, against which a forecast weighs the "
        "article's own record.",
        gt=0,
    )
    base_utility: Utility = _about(-3.0, "Utility common to all articles; not clicking has 0.")
    later_appeal: Utility = _about(
        0.0, "Utility that all articles gain past the log's end, so that the log's CTR holds there."
    )
    position_decay: float = _about(
        0.5, "Attention falls as position to the power of minus this.", ge=0, le=5
    )
    position_bumps: Annotated[tuple[Rate, ...], OneOrMore] = _about(
        (1.0,),
        "Factor on that attention at each position from the top. Any further ones have 1.",
        min_length=1,
        max_length=REFERENCE_SLATE_SIZE,
    )
    crowding: float = _about(
        1.0,
        "How far a slate's articles compete for a click: 1 as in a multinomial logit, and near 0 "
        "as if each were clicked on its own.",
        ge=0.01,
        le=5,
    )
    extra_clicks: float = _about(
        0.1, "Odds of a further click in a slate, per unit of an article's weight.", ge=0
    )
    times_seen: Utility = _about(-0.6, "Utility per unit of log(1 + earlier showings).")
    seen_this_visit: Utility = _about(-0.2, "Utility of having been shown earlier in the visit.")
    already_read: Utility = _about(-1.0, "Utility of having been clicked before.")
    topic_recently_shown: Utility = _about(
        0.0, "Utility per unit of the topic's share of recent slates; boredom if negative."
    )
    appetite_spread: float = _about(
        0.0, "Standard deviation between readers of their utility for any article.", ge=0, le=3
    )
    taste_spread: float = _about(
        0.0, "Standard deviation between readers of their utility for a topic.", ge=0, le=3
    )
    pair_spread: float = _about(
        0.0,
        "Standard deviation of a reader's lasting utility for one article, beyond its topic.",
        ge=0,
        le=3,
    )
    taste_turnover: float = _about(
        120.0, "Days in which a reader's taste in topics drifts into an unrelated one.", ge=1
    )
    read_time: float = _about(60.0, "Median seconds of a read that is no bounce.", ge=1, le=3600)
    read_time_spread: float = _about(0.9, "Standard deviation of that time's log.", ge=0, le=5)
    leave_after_click: Hazards = _about(
        (0.15,), "Chance that a visit ends after a request with a click, by its clicks so far."
    )
    leave_after_skip: Hazards = _about(
        (0.15,), "Chance that a visit ends after a request with none, by its clicks so far."
    )
    restlessness: Annotated[tuple[Rate, ...], OneOrMore] = _about(
        (1.0,),
        "Factor on those chances, by the visit's requests so far.",
        min_length=1,
        max_length=VISIT_REQUESTS,
    )
    request_gap: float = _about(45.0, "Median seconds between requests in a visit.", ge=1, le=1800)
    request_gap_spread: float = _about(1.0, "Standard deviation of that gap's log.", ge=0, le=5)
    daily_rhythm: tuple[Rate, ...] = _about(
        (1.0,) * 24, "Relative rate of returns in each hour.", min_length=24, max_length=24
    )
    weekly_rhythm: tuple[Rate, ...] = _about(
        (1.0,) * 7, "Relative rate of returns on each day from Monday.", min_length=7, max_length=7
    )
    return_shape: tuple[Rate, ...] = _about(
        (1.0,) * len(ABSENCE_HOURS),
        "Relative rate of returns by time away, from half an hour to over three days.",
        min_length=len(ABSENCE_HOURS),
        max_length=len(ABSENCE_HOURS),
    )
    churn: Probability = _about(0.002, "Chance of leaving for good after a visit.")
    new_readers: float = _about(
        0.0, "Readers who join each day, per reader at the start of a run.", ge=0, le=10
    )
    disappointment: Aversion = _about(
        0.0, "Log of the factor by which a visit with no click slows the return and raises churn."
    )
    skip_aversion: Aversion = _about(
        0.0, "The same, per unit of the share of the reader's recent requests that had no click."
    )
    bounce_aversion: Aversion = _about(0.0, "The same, per unit of the reader's bounce_rate.")
    monotony_aversion: Aversion = _about(0.0, "The same, per unit of the feed's monotony.")
    logged_policy: dict[str, PolicyWeight] = _about(
        {}, "The logged policy's weight on each feature; it ranks by their sum plus Gumbel noise."
    )
    logged_pair_weight: float = _about(
        0.0,
        "Its weight on the standard score behind pair_spread, which it alone sees.",
        ge=0,
        le=20,
    )
    logged_insight: PolicyWeight = _about(
        0.0, "Its weight on the true utility, which it alone sees."
    )
    logged_slate_size: int = _about(
        REFERENCE_SLATE_SIZE,
        "Articles that the logged policy shows at a time.",
        ge=1,
        le=REFERENCE_CANDIDATES,
    )
    background_readers: int = _about(
        1000, "Readers whose traffic under the logged policy feeds the counters.", ge=1, le=100_000
    )

    @field_validator("logged_policy")
    @classmethod
    def _check_columns(cls, weights: dict[str, float]) -> dict[str, float]:
        for name in weights:
            if name not in LOGGED_POLICY_COLUMNS:
                advice = suggest(name, LOGGED_POLICY_COLUMNS)
                raise ValueError(f"there is no feature '{name}'. {advice}")
        return weights

    @property
    def rhythm(self) -> np.ndarray:
        """The days' worth of returns that come before each hour of the week, from 0 to 7."""
        hourly = np.cumsum(np.outer(self.weekly_rhythm, self.daily_rhythm))
        return 7 * np.append(0, hourly) / hourly[-1]

    def to_laws(self) -> np.ndarray:
        """The one-element array of `LAWS` that kernels read."""
        laws = np.zeros(1, LAWS)
        for name in set(LAWS.names or ()) & set(type(self).model_fields):
            if LAWS[name].shape == ():
                laws[name] = getattr(self, name)
        laws["return_shape"] = self.return_shape
        laws["restlessness"] = _extend(self.restlessness, VISIT_REQUESTS)
        laws["position_weights"] = position_weights(self.position_decay, self.position_bumps)
        laws["pair_weights"] = [getattr(self, name, 0) for name in COLUMNS["pair"]]
        laws["leave"] = [
            _extend(hazards, VISIT_DEPTHS)
            for hazards in (self.leave_after_skip, self.leave_after_click)
        ]
        laws["rhythm"] = self.rhythm
        laws["logged_policy"] = [self.logged_policy.get(name, 0) for name in LOGGED_POLICY_COLUMNS]
        return laws


TABLES = {
    "appeal": "Each article's utility over time.",
    "life_cycles": "When each article is live. Later days draw their news from the same lives.",
    "candidates": "Each live article's chance of being a candidate, whatever the agent does.",
    "logged_opinions": "The logged policy's private view of articles, and of readers' topics.",
    "topics": "Each article's topic.",
    "bounces": "Each article's chance that a click on it is a read of 10 seconds or less.",
    "taste": "Each reader's liking for topics and for kinds of article.",
    "haste": "Each reader's factor on the chance that a visit ends.",
    "return_rates": "Each reader's rate of return.",
}
"""The parts of a world that are not single settings."""

MAX_SLATE_SIZE = 100
LAWS = np.dtype(
    [
        ("base_utility", "f8"),
        ("crowding", "f8"),
        ("extra_clicks", "f8"),
        ("request_gap", "f8"),
        ("request_gap_spread", "f8"),
        ("churn", "f8"),
        *((name, "f8") for name in AVERSIONS),
        ("appetite_spread", "f8"),
        ("taste_spread", "f8"),
        ("pair_spread", "f8"),
        ("taste_turnover", "f8"),
        ("read_time", "f8"),
        ("read_time_spread", "f8"),
        ("return_shape", "f8", len(ABSENCE_HOURS)),
        ("logged_pair_weight", "f8"),
        ("logged_insight", "f8"),
        ("logged_slate_size", "i8"),
        ("today", "f8"),  # when the population's tastes are their own; the world sets it
        ("position_weights", "f8", MAX_SLATE_SIZE + 1),
        ("leave", "f8", (2, VISIT_DEPTHS)),  # (the request had a click, the visit's clicks)
        ("restlessness", "f8", VISIT_REQUESTS),
        ("rhythm", "f8", 7 * 24 + 1),
        ("pair_weights", "f4", PAIR_WIDTH),
        ("logged_policy", "f4", len(LOGGED_POLICY_COLUMNS)),
    ],
    align=True,
)


def _extend(values: tuple[float, ...], length: int) -> np.ndarray:
    return np.pad(values, (0, length - len(values)), mode="edge")


def position_weights(decay: float, bumps: Sequence[float] = ()) -> np.ndarray:
    """Attention by position, averaging 1 over the top ten. Position 0 is "unknown", with 1."""
    weights = np.arange(1, MAX_SLATE_SIZE + 1) ** -float(decay)
    weights[: len(bumps)] *= bumps
    return np.concatenate([[1.0], weights / weights[:REFERENCE_SLATE_SIZE].mean()])
