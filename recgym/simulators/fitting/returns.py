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

from recgym.config import DAY, HOUR
from recgym.simulators.fitting.visits import MIN_CASES
from recgym.simulators.parameters import ABSENCE_HOURS, AVERSIONS, Parameters
from recgym.simulators.visits import to_rhythm_times
from recgym.threads import one_torch_thread

ASSUMED_RETURN_RATE = 1.0  # per day
MIN_DAYS_FOR_CHURN, MIN_DAYS_FOR_NEWCOMERS, MIN_DAYS_FOR_A_SHAPE = 5, 3, 2
MIN_RETURNS_FOR_A_SHAPE = 500
_COHORT_EDGES = (0.15, 0.5)  # shares of the log's span
# The precision of each step in the log of the shape. A hazard that could fall freely after two days
# would be another way to say churn, and would bring back readers who have left.
_SMOOTHNESS = torch.tensor([20.0 if hours < 36 else 1e4 for hours in ABSENCE_HOURS[1:]]).double()
_MAX_AVERSION_ERROR = 0.5


class Habits(NamedTuple):
    """The arrays have a row for each reader."""

    learned: dict[str, Any]
    has_returns: bool
    return_rate: np.ndarray
    away: np.ndarray  # seconds from their last step to the end of their record
    has_left: np.ndarray
    came_late: np.ndarray
    standard_errors: dict[str, float]
    """Of the aversions that were learned."""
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
        return Habits({}, False, np.full(readers, ASSUMED_RETURN_RATE), away, nobody, nobody, {})

    start, end = steps["time"].min(), steps["time"].max()
    days = (end - start) / DAY
    first_seen = steps.groupby("reader")["time"].min().reindex(range(readers), fill_value=start)
    cohort = np.searchsorted(_COHORT_EDGES, (first_seen - start) / (end - start))
    causes = ends.reindex(columns=AVERSIONS, fill_value=0).astype(float)
    within = causes - causes.groupby(ends["reader"]).transform("mean")
    errors = 1 / (np.linalg.norm(within[ends["gap"].notna()], axis=0) + 1e-9)

    # Reading histories exist only for readers who were still there afterwards.
    model = _Absences(ends, causes, cohort, given, given.churn * can_see_churn)
    can_tell = {
        "return_shape": returns >= MIN_RETURNS_FOR_A_SHAPE and days >= MIN_DAYS_FOR_A_SHAPE,
        "churn": can_see_churn and days >= MIN_DAYS_FOR_CHURN,
    } | {name: error < 10 for name, error in zip(AVERSIONS, errors, strict=True)}
    free = [name for name in can_tell if can_tell[name] and name not in settled]
    learned = model.fit(free)
    # Noise in an aversion would grow into a long-run effect far outside the log's range.
    unclear = {
        name: error
        for name, error in zip(AVERSIONS, errors, strict=True)
        if name in learned and learned[name] < 3 * error
    }
    if unclear:
        learned = model.fit([name for name in free if name not in unclear])
        learned |= {name: 0.0 for name in unclear if unclear[name] <= _MAX_AVERSION_ERROR}
    rates, has_left = model.draw(rng)
    if days >= MIN_DAYS_FOR_NEWCOMERS:
        lately = np.array([end - min(7, days / 3) * DAY, end])
        per_day = (first_seen > lately[0]).sum() / np.ptp(to_rhythm_times(given.rhythm, lately))
        learned["new_readers"] = min(10, per_day / max(1, (~has_left).sum()))
    known = {
        name: float(error) for name, error in zip(AVERSIONS, errors, strict=True) if name in learned
    }
    return Habits(learned, True, rates, away, has_left, cohort == len(_COHORT_EDGES), known)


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
        causes: pd.DataFrame,
        cohort: np.ndarray,
        given: Parameters,
        churn: float,
    ) -> None:
        """`ends` has a row for each visit's last step, and `causes` what each aversion multiplies.

        Heavy readers differ from light ones in many ways. So each cause's mean over the reader's
        earlier visits gets a weight of its own, and an aversion rests on departures from it.
        """
        self._days, self._last_step = map(torch.tensor, time_at_risk(ends, given.rhythm))
        self._came_back = torch.tensor(ends["gap"].notna().to_numpy(float))
        self._reader, self._cohort = (
            torch.tensor(ends["reader"].to_numpy(int)),
            torch.tensor(cohort),
        )
        self._returns = self._by_reader(self._came_back)
        centred = causes - causes.mean()
        so_far = centred.groupby(ends["reader"])
        usual = (so_far.cumsum() - centred).div(so_far.cumcount() + 1, axis="index")
        self._causes, self._usual, self._mean = (
            torch.tensor(table.to_numpy()) for table in (centred, usual, causes.mean())
        )
        self._start = {
            "priors": np.zeros((len(_COHORT_EDGES) + 1, 2)),  # the gammas' log shape and log rate
            "usual": np.zeros(len(AVERSIONS)),
            "return_shape": np.log(given.return_shape),
            "churn": math.log(max(churn, 1e-12)),  # at the mean of the causes
        } | {name: getattr(given, name) for name in AVERSIONS}

    def fit(self, free: list[str]) -> dict[str, Any]:
        start = self._start | ({"churn": -3} if "churn" in free else {})
        self._values = values = {
            name: nn.Parameter(torch.tensor(start[name]).double()) for name in start
        }
        fitted = [values[name] for name in ("priors", "usual", *free)]
        optimizer = torch.optim.LBFGS(fitted, max_iter=150, line_search_fn="strong_wolfe")

        def misfit() -> Tensor:
            optimizer.zero_grad()
            churned, waiting, _ = self._outcomes()
            priors, shape = values["priors"], values["return_shape"]
            # Weak priors, which keep a thin log sane.
            pull = (priors - priors[0]).square().sum() + _SMOOTHNESS @ shape.diff().square()
            pull = pull + 0.02 * (priors.square().sum() + values["churn"] ** 2)
            pull = pull + 0.1 * (values["usual"].square().sum() + self._aversions().square().sum())
            loss = (pull / 2 - torch.logaddexp(churned, waiting).sum()) / len(self._reader)
            if (
                "return_shape" in free
            ):  # it averages 1 over the time away; the rates carry the level
                loss = loss + ((self._days @ shape.exp()).sum() / self._days.sum()).log() ** 2
            loss.backward()
            return loss

        optimizer.step(misfit)
        found = values | {
            "return_shape": values["return_shape"].exp(),
            "churn": (values["churn"] - self._mean @ self._aversions()).exp().clamp(max=1),
        }
        return {name: found[name].clamp(max=20).tolist() for name in free}

    @torch.no_grad()
    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each reader's rate with no reluctance, and whether they have left, from the posterior.

        Posterior means would make readers more alike than they are.
        """
        churned, waiting, (shape, if_left, if_not) = self._outcomes()
        has_left = rng.random(len(shape)) < (churned - waiting).sigmoid().numpy()
        usual = self._by_reader(self._usual @ self._values["usual"] * (1 - self._came_back))
        factor = (self._mean @ self._aversions() - usual).exp().numpy()
        return factor * rng.gamma(shape, 1 / np.where(has_left, if_left, if_not)), has_left

    def _aversions(self) -> Tensor:
        return torch.stack([self._values[name] for name in AVERSIONS])

    def _outcomes(self) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor, Tensor]]:
        """Each reader's log-likelihood if churned and if still away, and the posteriors."""
        values, came_back = self._values, self._came_back
        shape, rate = values["priors"].exp()[self._cohort].T
        log_reluctance = self._causes @ self._aversions()
        log_churn = (values["churn"] + log_reluctance).clamp(max=-0.01)
        log_staying = (-log_churn.exp()).log1p()
        eagerness = -log_reluctance - self._usual @ values["usual"]
        dose = eagerness.exp() * (self._days @ values["return_shape"].exp())
        log_hazard = eagerness + values["return_shape"][self._last_step]
        if_left, if_not = rate + self._by_reader(dose * came_back), rate + self._by_reader(dose)
        posterior = shape + self._returns
        common = self._by_reader((log_hazard + log_staying) * came_back)
        common = common + posterior.lgamma() - shape.lgamma() + shape * rate.log()
        # A reader with no visit on record cannot have left after one.
        has_visited = self._by_reader(1 - came_back)
        leaves = self._by_reader(log_churn * (1 - came_back)) - 50 * (1 - has_visited)
        return (
            common + leaves - posterior * if_left.log(),
            common + self._by_reader(log_staying * (1 - came_back)) - posterior * if_not.log(),
            (posterior, if_left, if_not),
        )

    def _by_reader(self, terms: Tensor) -> Tensor:
        return terms.new_zeros(len(self._cohort)).index_add(0, self._reader, terms)
