"""Would recgym have called a site's past A/B tests?"""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from recgym import storage
from recgym.agents import Agent, AgentLike, load_agent
from recgym.agents.base import KIND as AGENT
from recgym.agents.recipes import agent_settings
from recgym.config import HOUR
from recgym.errors import RecgymError
from recgym.experiments.backtests.arms import MIN_REQUESTS, Arms, PastTest
from recgym.experiments.backtests.clones import clone_agent
from recgym.experiments.backtests.measurement import measure_lift
from recgym.experiments.backtests.replay import Policy, Replay, predict_lifts, settings_of
from recgym.experiments.backtests.report import conclude, judge, notes_on, render_backtest
from recgym.experiments.protocol import Replication
from recgym.experiments.publishing import check_folder, publish
from recgym.experiments.refits import fit_like
from recgym.experiments.statistics import Contrast, Estimate
from recgym.features.events import format_time
from recgym.logs import Log, LogLike, read_log
from recgym.progress import progress_bar
from recgym.simulators import Simulator, load_simulator
from recgym.simulators.fitting import fit
from recgym.simulators.saving import KIND as SIMULATOR
from recgym.simulators.saving import is_saved

__all__ = ["Request", "backtest"]

_FILES = ("backtest.json", "report.html")
_IDENTITY = ("arm", "baseline", "metric", "start", "end")
_FIGURES = ("predicted", "low", "high", "measured", "measured_low", "measured_high")


def backtest(
    log: LogLike,
    *,
    baseline: str,
    agents: Mapping[str, AgentLike | Agent] | None = None,
    out: str | Path | None = None,
    simulator: Simulator | str | Path | None = None,
    seeds: int | list[int] = 5,
    readers: int = 2000,
    progress: bool = True,
) -> dict[str, Any]:
    """Fit a world to one arm of a past A/B test, predict the others' lifts, and check them.

    Args:
        log: Its column `agent` names each request's arm. The test may span only part of it.
        baseline: The arm that was the control.
        agents: By arm, the recipe or the saved agent that served it. Any other arm is predicted
            from a clone of what it showed, and never from its clicks.
        out: A folder for `backtest.json`, `report.html` and the fitted `simulator`.
        simulator: This site's own world, or its folder. It lends its assumptions to the fit, and
            keeps the result for later verdicts.
        readers: How many to simulate.

    Returns:
        What `backtest.json` holds. Under `arms`, each has its relative lift in CTR as `predicted`,
        from `low` to `high`, and as `measured`, from `measured_low` to `measured_high`.
    """
    request = Request(baseline, {} if agents is None else agents, out, simulator, seeds, readers)
    with progress_bar(progress) as update:
        update("Reading the log")
        read = request.keeper.read_log(log) if request.keeper else read_log(log)
        return request.carry_out(read, update)


class Request:
    """Checks all that it can before the log is read."""

    def __init__(
        self,
        baseline: str,
        agents: Mapping[str, AgentLike | Agent],
        out: str | Path | None,
        simulator: Simulator | str | Path | None,
        seeds: int | list[int],
        readers: int,
    ) -> None:
        checked = Replication.parse({"seeds": seeds, "env": {"readers": readers}}, "backtest")
        if len(checked.seeds) < 2:
            raise RecgymError("A backtest needs intervals, and so at least 2 seeds.")
        if not isinstance(agents, Mapping):
            raise RecgymError(f"agents maps each arm to its agent, and cannot be {agents!r:.60}.")
        self._baseline, self._seeds, self._readers = (
            str(baseline),
            checked.seeds,
            checked.env.readers,
        )
        self._policies = {str(arm): _check_policy(agent) for arm, agent in agents.items()}
        if self._baseline in self._policies:
            raise RecgymError(
                f"The baseline '{baseline}' is cloned by the fit: name no agent for it."
            )
        self._out = None if out is None else Path(out).expanduser()
        if self._out:
            check_folder(self._out, _FILES)
            storage.check_destination(self._out / SIMULATOR, SIMULATOR)
        self._source, self.keeper = (
            simulator,
            None if simulator is None else _check_keeper(simulator),
        )

    def carry_out(self, log: Log, update: Callable[..., None]) -> dict[str, Any]:
        arms = Arms(log, self._baseline)
        self._check_log(log, arms)
        update("Fitting the baseline's arm")
        own = arms.baseline_log()
        world = self._fit(own, update)
        replays = [self._prepare(test, arms, own, world, update) for test in arms.tests]
        with threadpool_limits(1):
            lifts = predict_lifts(replays, self._seeds, update)
        clicks = np.add.reduceat(log.impressions["clicked"].to_numpy(int), arms.offsets[:-1])
        found = {
            replay.test.arm: self._describe(replay.test, predicted, clicks)
            | {"unknown_share": _unknown_share(arms.log_of(replay.test), own)}
            for replay, predicted in zip(replays, lifts, strict=True)
        }
        result = {
            "recgym": "backtest",
            "format": storage.format_of("backtest"),
            "log": log.name,
            "baseline": self._baseline,
            "seeds": list(self._seeds),
            "arms": found,
            "conclusion": conclude(found),
            "notes": notes_on(arms, found),
        }
        self._keep(result, world)
        if self._out:
            contents = json.dumps(result, indent=1, allow_nan=False), render_backtest(result)
            publish(
                self._out,
                {name: text.encode() for name, text in zip(_FILES, contents, strict=True)},
            )
        return result

    def _check_log(self, log: Log, arms: Arms) -> None:
        for arm in self._policies:
            arms.check_name(arm)
        for arm in (name for name in arms.left_out if name in self._policies or not arms.tests):
            raise RecgymError(
                f"The arm '{arm}' did not run beside '{self._baseline}' for an hour and "
                f"{MIN_REQUESTS} requests each, so it has no lift to measure."
            )
        if self.keeper and self.keeper.events is not None:
            known = self.keeper.events
            ids = ("user_id", known.user_ids), ("item_id", known.item_ids)
            if not any(
                set(map(str, log.impressions[name].unique())) & set(own) for name, own in ids
            ):
                raise RecgymError(
                    f"The world '{self.keeper.name}' shares no reader and no article with "
                    f"{log.name}. A backtest can vouch only for a world of the same site."
                )

    def _fit(self, log: Log, update: Callable[..., None]) -> Simulator:
        world = fit_like(self.keeper, log, None, 0) if self.keeper else fit(log, on_stage=update)
        if world.parameters.click_share is not None:
            raise RecgymError(
                f"Nearly every request in {log.name} has a click, so the others were removed and "
                "no lift can be measured. Give a row for each article shown, clicked or not."
            )
        return world

    def _prepare(
        self, test: PastTest, arms: Arms, own: Log, world: Simulator, update: Callable[..., None]
    ) -> Replay:
        # A world's timeline holds only the last days of its log.
        if test.start < world.start - HOUR and test.end < world.end - HOUR:
            world = self._fit(own.before(format_time(test.end + 1)), update)
        if (policy := self._policies.get(test.arm)) is None:
            update(f"Cloning what '{test.arm}' showed")
            world, policy = clone_agent(world, arms.log_of(test))
        return Replay(test, world, policy, self._readers)

    def _describe(
        self, test: PastTest, predicted: dict[str, Contrast], clicks: np.ndarray
    ) -> dict[str, Any]:
        def compare(metric: str) -> dict[str, Any]:
            lifts = predicted[metric].lift, measure_lift(test, clicks, metric)
            values = (value for lift in lifts for value in _with_bounds(lift))
            row = {"metric": metric, **dict(zip(_FIGURES, values, strict=True))}
            return row | {"outcome": judge(row), "obstacles": list(predicted[metric].obstacles)}

        policy, own = self._policies.get(test.arm), test.side(True)
        return compare("ctr") | {
            "agent": policy and settings_of(policy).name,
            "dealt_by": "reader" if test.is_by_reader else "request",
            "start": format_time(test.start),
            "end": format_time(test.end),
            "requests": len(own),
            "readers": own["reader"].nunique(),
            "clicks_per_reader": compare("clicks_per_reader") if len(test.metrics) > 1 else None,
        }

    def _keep(self, result: dict[str, Any], world: Simulator) -> None:
        """With both worlds. A test that is run again replaces its earlier record."""
        records = [
            {"arm": name, "baseline": self._baseline, "start": arm["start"], "end": arm["end"]}
            | {key: row[key] for key in ("metric", *_FIGURES)}
            for name, arm in result["arms"].items()
            for row in (arm, arm["clicks_per_reader"])
            if row
        ]
        renewed = [[record[key] for key in _IDENTITY] for record in records]
        for kept in filter(None, (world, self.keeper)):
            others = (own for own in kept.backtests if list(map(own.get, _IDENTITY)) not in renewed)
            kept.backtests[:] = [*others, *records]
        if self._out:
            world.save(self._out / SIMULATOR)
        if self.keeper and isinstance(self._source, str | Path):
            try:
                self.keeper.save(self._source)
            except (RecgymError, OSError) as error:
                result["notes"].append(f"The result could not be saved with the world: {error}")


def _check_policy(agent: AgentLike | Agent) -> Policy:
    if isinstance(agent, Agent):
        return agent
    if isinstance(agent, str | Path) and (Path(agent).expanduser() / f"{AGENT}.json").is_file():
        return load_agent(agent)
    return agent_settings(agent)


def _check_keeper(simulator: Simulator | str | Path) -> Simulator:
    if not isinstance(simulator, Simulator) and not is_saved(simulator):
        raise RecgymError(f"{simulator!s:.200} holds no saved world, in which to keep the result.")
    world = load_simulator(simulator)
    if world.appeal_network is None:
        raise RecgymError(f"'{world.name}' is synthetic, so no real test can vouch for it.")
    return world


def _unknown_share(arm: Log, baseline: Log) -> float:
    """Of the arm's showings, those of articles that the baseline never showed."""
    return float(1 - arm.impressions["item_id"].isin(baseline.articles["item_id"]).mean())


def _with_bounds(lift: Estimate) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in (lift.mean, lift.low, lift.high)]
