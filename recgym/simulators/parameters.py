"""The numbers that say how a world's readers behave, and what each one means."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, field_validator

from recgym.config import Config
from recgym.errors import suggest
from recgym.features.columns import COLUMNS, PAIR_WIDTH

VISIT_DEPTHS = 12
LOGGED_POLICY_COLUMNS = COLUMNS["article"] + COLUMNS["pair"]

Probability = Annotated[float, Field(ge=0, le=1)]
Utility = Annotated[float, Field(ge=-20, le=20)]
Hazards = Annotated[
    tuple[Probability, ...],
    Field(min_length=1, max_length=VISIT_DEPTHS),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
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
    base_utility: Utility = _about(-3.0, "Utility common to all articles; not clicking has 0.")
    position_decay: float = _about(
        0.5, "Attention falls as position to the power of minus this.", ge=0, le=5
    )
    extra_clicks: float = _about(
        0.1, "Odds of a further click in a slate, per unit of an article's weight.", ge=0
    )
    times_seen: Utility = _about(0.0, "Utility per unit of log(1 + earlier showings).")
    seen_this_visit: Utility = _about(0.0, "Utility of having been shown earlier in the visit.")
    already_read: Utility = _about(0.0, "Utility of having been clicked before.")
    topic_share: Utility = _about(0.0, "Utility per unit of the topic's share of past clicks.")
    topic_lift: Utility = _about(0.0, "Utility per unit of the reader's lift for the topic.")
    topic_recently_shown: Utility = _about(
        0.0, "Utility per unit of the topic's share of recent slates; boredom if negative."
    )
    leave_after_click: Hazards = _about(
        (0.15,), "Chance that a visit ends after a request with a click, by its clicks so far."
    )
    leave_after_skip: Hazards = _about(
        (0.15,), "Chance that a visit ends after a request with none, by its clicks so far."
    )
    request_gap: float = _about(45.0, "Median seconds between requests in a visit.", ge=1, le=1800)
    request_gap_spread: float = _about(1.0, "Standard deviation of that gap's log.", ge=0, le=5)
    daily_rhythm: tuple[Annotated[float, Field(gt=0)], ...] = _about(
        (1.0,) * 24, "Relative rate of returns in each hour.", min_length=24, max_length=24
    )
    churn: Probability = _about(0.002, "Chance of leaving for good after a visit.")
    disappointment: float = _about(
        0.0, "A visit with no click lengthens the absence and raises churn by this share.", ge=0
    )
    logged_policy: dict[str, Utility] = _about(
        {}, "The logged policy's weight on each feature; it ranks by their sum plus Gumbel noise."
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
                raise ValueError(f"there is no feature '{name}'. {advice[:-1]}")
        return weights

    def to_laws(self) -> np.ndarray:
        """The one-element array of `LAWS` that kernels read."""
        laws = np.zeros(1, LAWS)
        for name in set(LAWS.names or ()) & set(type(self).model_fields) - {"logged_policy"}:
            laws[name] = getattr(self, name)
        laws["position_weights"] = position_weights(self.position_decay)
        laws["pair_weights"] = [getattr(self, name) for name in COLUMNS["pair"]]
        laws["leave"] = [
            np.pad(hazards, (0, VISIT_DEPTHS - len(hazards)), mode="edge")
            for hazards in (self.leave_after_skip, self.leave_after_click)
        ]
        laws["rhythm"] = cumulative_rhythm(self.daily_rhythm)
        laws["logged_policy"] = [self.logged_policy.get(name, 0) for name in LOGGED_POLICY_COLUMNS]
        return laws


TABLES = {
    "appeal": "Each article's utility over time.",
    "life_cycles": "When each article is live, and how much exposure it has.",
    "candidates": "Candidates are drawn in proportion to that exposure, whatever the agent does.",
    "later_news": "Past the timeline's end, its last days repeat with new articles.",
    "taste": "Each reader's liking for each topic.",
    "return_rates": "Each reader's rate of return.",
}
"""The parts of a world that are not single settings."""

MAX_SLATE_SIZE = 100
REFERENCE_SLATE_SIZE = 10
LAWS = np.dtype(
    [
        ("base_utility", "f8"),
        ("extra_clicks", "f8"),
        ("request_gap", "f8"),
        ("request_gap_spread", "f8"),
        ("churn", "f8"),
        ("disappointment", "f8"),
        ("position_weights", "f8", MAX_SLATE_SIZE + 1),
        ("leave", "f8", (2, VISIT_DEPTHS)),  # (the request had a click, the visit's clicks)
        ("rhythm", "f8", 25),
        ("pair_weights", "f4", PAIR_WIDTH),
        ("logged_policy", "f4", len(LOGGED_POLICY_COLUMNS)),
    ],
    align=True,
)


def position_weights(decay: float) -> np.ndarray:
    """Attention by position, averaging 1 over the top ten. Position 0 is "unknown", with 1."""
    weights = np.arange(1, MAX_SLATE_SIZE + 1) ** -float(decay)
    return np.concatenate([[1.0], weights / weights[:REFERENCE_SLATE_SIZE].mean()])


def cumulative_rhythm(hourly_rates: tuple[float, ...]) -> np.ndarray:
    """The share of a day's returns that come before each hour from 0 to 24."""
    return np.concatenate([[0], np.cumsum(hourly_rates)]) / np.sum(hourly_rates)
