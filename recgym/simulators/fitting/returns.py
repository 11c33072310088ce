"""Fit when readers come back, leave for good and join.

The hazard of `next_visit` is fitted by maximum likelihood, with a rate that is gamma-distributed
between readers. A reader's last silence is either churn or a censored absence. Those whom the log
sees late are lighter readers, or new ones, so each cohort has a gamma distribution of its own.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from recgym.config import DAY, HOUR
from recgym.simulators.fitting.visits import MIN_CASES
from recgym.simulators.parameters import ABSENCE_HOURS, AVERSIONS, Parameters
from recgym.simulators.visits import to_rhythm_times
from recgym.threads import one_torch_thread

ASSUMED_RETURN_RATE = 1.0  # per day
MIN_DAYS_FOR_CHURN, MIN_DAYS_FOR_NEWCOMERS, MIN_DAYS_FOR_A_SHAPE = 5, 3, 2
MIN_RETURNS_FOR_A_SHAPE = 500
_COHORT_EDGES = (0.15, 0.5)  # shares of the log's span
_SMOOTHNESS = 20.0  # the precision of a step in the log of the shape
_MAX_AVERSION_ERROR = 0.5


class Habits(NamedTuple):
    """The arrays have a row for each reader."""

    learned: dict[str, Any]
    has_returns: bool
    return_rate: np.ndarray
    away: np.ndarray  # seconds from their last step to the end of their record
    has_left: np.ndarray
    came_late: np.ndarray
    haste: np.ndarray | None = None


@one_torch_thread()
def fit_returns(
    steps: pd.DataFrame,
    readers: int,
    settled: Mapping[str, Any],
    can_see_churn: bool,
    rng: np.random.Generator,
) -> Habits:
    """`steps` may have a column for each aversion: what it multiplies, after that step."""
    given, ends = Parameters.parse(settled, "the fitted world"), steps[steps["ends"]]
    returns, nobody = ends["gap"].count(), np.zeros(readers, bool)
    away = np.bincount(ends["reader"], (ends["until"] - ends["time"]) * ends["gap"].isna(), readers)
    away = away.clip(min=0)
    if returns < MIN_CASES:
        return Habits({}, False, np.full(readers, ASSUMED_RETURN_RATE), away, nobody, nobody)

    start, end = steps["time"].min(), steps["time"].max()
    days = (end - start) / DAY
    first_seen = steps.groupby("reader")["time"].min().reindex(range(readers), fill_value=start)
    cohort = np.searchsorted(_COHORT_EDGES, (first_seen - start) / (end - start))
    # Only changes within a reader count, since heavy readers differ from light ones in many ways.
    causes = ends.reindex(columns=AVERSIONS, fill_value=0).astype(float)
    usual = causes.groupby(ends["reader"]).mean().reindex(range(readers), fill_value=0).to_numpy()
    causes = causes.to_numpy() - usual[ends["reader"]]
    errors = 1 / (np.linalg.norm(causes[ends["gap"].notna()], axis=0) + 1e-9)

    # Reading histories exist only for readers who were still there afterwards.
    model = _Absences(ends, causes, cohort, given, given.churn * can_see_churn)
    can_tell = {
        "return_shape": returns >= MIN_RETURNS_FOR_A_SHAPE and days >= MIN_DAYS_FOR_A_SHAPE,
        "churn": can_see_churn and days >= MIN_DAYS_FOR_CHURN,
    } | {name: error < 10 for name, error in zip(AVERSIONS, errors, strict=True)}
    free = [name for name in can_tell if can_tell[name] and name not in settled]
    learned = model.fit(free)
    rates, has_left = model.draw(rng)

    for name, error in zip(AVERSIONS, errors, strict=True):
        # Noise in an aversion would grow into a long-run effect far outside the log's range.
        if name in learned and learned[name] < 3 * error:
            learned[name] = 0.0
            if error > _MAX_AVERSION_ERROR:
                del learned[name]
    # The fitted rates and churn are those of each reader's usual state.
    reluctance = np.exp(usual @ [learned.get(name, getattr(given, name)) for name in AVERSIONS])
    if "churn" in learned:
        learned["churn"] /= reluctance[ends["reader"]].mean()
    if days >= MIN_DAYS_FOR_NEWCOMERS:
        lately = np.array([end - min(7, days / 3) * DAY, end])
        per_day = (first_seen > lately[0]).sum() / np.ptp(to_rhythm_times(given.rhythm, lately))
        learned["new_readers"] = min(10, per_day / max(1, (~has_left).sum()))
    return Habits(learned, True, rates * reluctance, away, has_left, cohort == len(_COHORT_EDGES))


def time_at_risk(ends: pd.DataFrame, rhythm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each absence's rhythm days in each step of `return_shape`, and the step in which it ended."""
    left, edges = ends["time"].to_numpy(), HOUR * np.append(ABSENCE_HOURS, np.inf)
    length = ends["gap"].fillna(ends["until"] - ends["time"]).to_numpy().clip(min=edges[0])
    passed = left[:, None] + np.minimum(edges, length[:, None])
    clock = to_rhythm_times(rhythm, passed.ravel()).reshape(passed.shape)
    return np.diff(clock), np.searchsorted(edges, length, side="right") - 1


class _Absences:
    def __init__(
        self,
        ends: pd.DataFrame,
        causes: np.ndarray,
        cohort: np.ndarray,
        given: Parameters,
        churn: float,
    ) -> None:
        """`ends` has a row for each visit's last step, and `causes` (rows, aversions)."""
        self._days, self._last_step = map(torch.tensor, time_at_risk(ends, given.rhythm))
        self._came_back = torch.tensor(ends["gap"].notna().to_numpy(float))
        self._reader = torch.tensor(ends["reader"].to_numpy(np.int64))
        self._causes, self._cohort = torch.tensor(causes), torch.tensor(cohort)
        self._returns = self._by_reader(self._came_back)
        values = {
            "priors": np.zeros((len(_COHORT_EDGES) + 1, 2)),  # the gammas' log shape and log rate
            "return_shape": np.log(given.return_shape),
            "churn": math.log(max(churn, 1e-12) / max(1 - churn, 1e-12)),
        } | {name: getattr(given, name) for name in AVERSIONS}
        self._values = {name: nn.Parameter(torch.tensor(values[name]).double()) for name in values}

    def fit(self, free: list[str]) -> dict[str, Any]:
        values = self._values
        if "churn" in free:
            values["churn"].data.fill_(-4)
        optimizer = torch.optim.LBFGS(
            [values[name] for name in ("priors", *free)],
            max_iter=150,
            line_search_fn="strong_wolfe",
        )

        def misfit() -> Tensor:
            optimizer.zero_grad()
            churned, waiting, _ = self._outcomes()
            priors, shape = values["priors"], values["return_shape"]
            pull = (priors - priors[0]).square().sum() + 0.02 * priors.square().sum()
            pull = pull + _SMOOTHNESS * shape.diff().square().sum() + 0.01 * values["churn"] ** 2
            # The rates carry the level, so that the shape averages 1 over the time spent away.
            level = ((self._days @ shape.exp()).sum() / self._days.sum()).log() * (
                "return_shape" in free
            )
            loss = (pull / 2 - torch.logaddexp(churned, waiting).sum()) / len(
                self._reader
            ) + level**2
            loss.backward()
            return loss

        optimizer.step(misfit)
        found = values | {
            "return_shape": values["return_shape"].exp(),
            "churn": values["churn"].sigmoid(),
        }
        return {
            name: found[name].clamp(max=20 if name in AVERSIONS else 1e3).tolist() for name in free
        }

    @torch.no_grad()
    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each reader's rate, and whether they have left, drawn from the posterior.

        Posterior means would make readers more alike than they are.
        """
        churned, waiting, (shape, if_left, if_not) = self._outcomes()
        has_left = rng.random(len(shape)) < (churned - waiting).sigmoid().numpy()
        return rng.gamma(shape, 1 / np.where(has_left, if_left, if_not)), has_left

    def _outcomes(self) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor, Tensor]]:
        """Each reader's log-likelihood if churned and if still away, and the posteriors."""
        values, returns = self._values, self._returns
        shape, rate = values["priors"].exp()[self._cohort].T
        eagerness = -self._causes @ torch.stack([values[name] for name in AVERSIONS])
        dose = eagerness.exp() * (self._days @ values["return_shape"].exp())
        log_hazard = eagerness + values["return_shape"][self._last_step]
        if_left, if_not = (
            rate + self._by_reader(dose * self._came_back),
            rate + self._by_reader(dose),
        )
        common = self._by_reader(log_hazard * self._came_back) + returns * logsigmoid(
            -values["churn"]
        )
        common = common + (shape + returns).lgamma() - shape.lgamma() + shape * rate.log()
        return (
            common + logsigmoid(values["churn"]) - (shape + returns) * if_left.log(),
            common + logsigmoid(-values["churn"]) - (shape + returns) * if_not.log(),
            (shape + returns, if_left, if_not),
        )

    def _by_reader(self, terms: Tensor) -> Tensor:
        return terms.new_zeros(len(self._cohort)).index_add(0, self._reader, terms)
