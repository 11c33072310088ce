"""One self-contained HTML page about a run."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import yaml

from recgym.experiments import offline, statistics
from recgym.experiments.keys import versions
from recgym.experiments.metrics import (
    METRICS,
    RULES_COST,
    SEGMENTED,
    SEGMENTS,
    describe_metric,
)
from recgym.experiments.pages import render_page
from recgym.experiments.plots import Curves, plot_robustness
from recgym.experiments.study import Comparison, Study
from recgym.experiments.verdict import Verdict
from recgym.experiments.vouching import describe_backtests, validated_error
from recgym.features.events import format_time

MAX_DETAILED_WORLDS = 6
_MAX_FEEDS, _MAX_RIVALS = 12, 3
_PAPER = ("ctr", "precision@5", "dcg", "ndcg", "ils")
_CLICKS = ("clicks_per_reader", "first_day_ctr", "regret", RULES_COST)
_ARTICLES = ("coverage", "exposure_gini", "freshness", "rare_share")
_RETURNS = ("retention", "return_time", "requests_per_reader", "activeness")
_EXPLAINED = (*METRICS, RULES_COST, *offline.MEANINGS)


class Cell(NamedTuple):
    mean: str
    margin: str
    lift: str = ""
    tone: str = ""
    """`better`, `worse`, `unclear` or `unknown`, against the baseline."""


class Table(NamedTuple):
    columns: list[str]
    rows: dict[str, list[Cell]]
    meanings: Sequence[str] = ()


def render_report(study: Study, verdict: Verdict | None) -> str:
    plan = study.plan
    finished = [each for each in study.comparisons if each.main.outcomes]
    metric = plan.scenario.main_metric
    measured = set(study.results["metric"])
    return render_page(
        "report.html.jinja",
        scenario=plan.scenario,
        baseline=plan.baseline,
        metric=metric,
        verdict=verdict,
        caveats=[] if verdict else list_caveats(study),
        failures=study.describe_failures(),
        worlds=[_describe_world(study, each, verdict) for each in finished[:MAX_DETAILED_WORLDS]],
        world_count=len(study.comparisons),
        overview=Table(
            list(plan.agents),
            {
                each.case.name: _column(study, each, metric)
                for each in finished
                if len(study.comparisons) > 1
            },
        ),
        oracles=[
            name for name, own in study.comparisons[0].main.agents.items() if own.type == "oracle"
        ],
        segments=SEGMENTS,
        meanings={name: _meaning(name) for name in _EXPLAINED if name in measured},
        settings=yaml.safe_dump(
            plan.resolve() | {"versions": versions()}, sort_keys=False, allow_unicode=True
        ),
    )


def findings_in(study: Study, world: str, metric: str) -> list[str]:
    """Each agent against the baseline, the best first."""
    pairs = [pair for key, pair in study.differences.items() if key[:2] == (world, metric)]
    pairs.sort(key=lambda pair: -pair.difference.mean * describe_metric(metric).sign)
    return [statistics.describe_contrast(pair, metric) for pair in pairs]


def list_caveats(study: Study) -> list[str]:
    """What a run with no decision cannot tell, and what else its fitted worlds rest on."""
    metrics, caveats = (*study.plan.scenario.headline_metrics, "retention"), []
    doubted: dict[tuple[str, str], dict[str, None]] = {}
    for (world, metric, agent), pair in study.differences.items():
        for obstacle in pair.obstacles if metric in metrics else ():
            doubted.setdefault((world, obstacle), {})[agent] = None
    for (world, obstacle), agents in doubted.items():
        place = study.place_of(study.comparison_of(world).case)
        caveats.append(f"Cannot tell for {', '.join(agents)}{place}: {obstacle}.")
    for grounds in (each.case.grounds for each in study.comparisons):
        if grounds.is_fitted and not grounds.checks:
            caveats.append("The world has not been checked, or kept no marks: run recgym validate.")
        caveats += describe_backtests(grounds)
    return list(dict.fromkeys(caveats))


def _describe_world(study: Study, each: Comparison, verdict: Verdict | None) -> dict[str, Any]:
    case, results = each.case, study.results[study.results["world"] == each.case.name]
    measured, curves = list(results["metric"].unique()), Curves(each.main, study.plan.baseline)
    metric = study.plan.scenario.main_metric

    def table(metrics: Iterable[str], prefix: str = "", suffix: str = "") -> Table:
        metrics = [name for name in metrics if name in measured]
        columns = [_column(study, each, name) for name in metrics]
        names = [name.removeprefix(prefix).removesuffix(suffix) for name in metrics]
        rows = zip(each.main.agents, map(list, zip(*columns, strict=True)), strict=False)
        return Table(names, dict(rows), list(map(_meaning, metrics)))

    points = offline.points_of(results) if offline.metric_in(results) else ()
    agents = [own.model_copy(update={"name": name}) for name, own in each.main.agents.items()]
    return {
        "case": case,
        "start": format_time(case.start, "m"),
        "site": case.protocol.site_settings,
        "findings": {
            name: findings_in(study, case.name, name)
            for name in study.plan.scenario.headline_metrics
        },
        "ladder": [
            statistics.describe_contrast(own, metric)
            for own in statistics.ladder(results, metric, study.compare)
        ],
        "chosen": each.chosen,
        "online": table(_PAPER),
        "offline": table(offline.MEANINGS, prefix="offline_"),
        "clicks": table(_CLICKS),
        "articles": table(_ARTICLES),
        "returns": table(_RETURNS),
        "segments": {
            name: table((f"{own}_{name}" for own in SEGMENTED), suffix=f"_{name}")
            for name in SEGMENTS
        },
        "rules_cost": _describe_rules(each),
        "offline_plot": len(points) > 1 and offline.plot_points(points, agents),
        "agreement": offline.agreement(points) if len(points) else None,
        "curves": curves,
        "robustness": verdict and _describe_robustness(each, verdict, study, curves),
        "error": validated_error(case.grounds, metric),
        "unmoved": not case.grounds.moves_returns,
        "feeds": {
            name: outcome.feeds
            for name in list(each.main.agents)[:_MAX_FEEDS]
            if (outcome := each.main.outcomes.get((name, each.main.seeds[0])))
        },
    }


def _meaning(metric: str) -> str:
    return offline.MEANINGS.get(metric) or describe_metric(metric).meaning


def _column(study: Study, each: Comparison, metric: str) -> list[Cell]:
    cells = []
    for agent in each.main.agents:
        level = each.intervals.level(metric, agent)
        mean, _, margin = statistics.format_estimate(level, metric).partition(" ")
        pair = study.differences.get((each.case.name, metric, agent))
        if pair is None or np.isnan(pair.lift.mean):
            cells.append(Cell(mean, margin))
            continue
        tone = "better" if pair.difference.mean * describe_metric(metric).sign > 0 else "worse"
        tone = "unknown" if pair.obstacles else tone if pair.is_clear else "unclear"
        cells.append(Cell(mean, margin, statistics.format_lift(pair.lift), tone))
    return cells


def _describe_rules(each: Comparison) -> list[str]:
    if not each.without_rules:
        return []
    ruled, free = (own.by_seed("clicks_per_reader") for own in (each.main, each.without_rules))
    sentences = []
    for name in ruled:
        both = ruled[name].to_frame("ruled").assign(free=free[name])
        pair = statistics.contrast(both, "ruled", "free", len(ruled.columns))
        doubt = ", which is no clear difference" * (not pair.is_clear)
        sentences.append(f"{name}: {statistics.format_lift(pair.lift)}{doubt}")
    return sentences


def _describe_robustness(
    each: Comparison, verdict: Verdict, study: Study, curves: Curves
) -> dict[str, Any]:
    decision = study.plan.scenario.decision
    assert decision is not None
    standings = [own for own in verdict.standings if own.case is each.case]
    lifts = standings[0].lifts[decision.metric]
    rivals = sorted(lifts, key=lambda name: (name != verdict.leader, -lifts[name].mean))
    colours = curves.colours_for(rivals[:_MAX_RIVALS])
    return {
        "plot": plot_robustness(standings, decision.metric, colours, decision.least_lift),
        "metrics": list(standings[0].lifts),
        "rows": [
            {
                "label": own.label,
                "assumptions": own.assumptions if own.assumptions != own.label else "",
                "winner": own.winner or "n/a",
                "flips": own.winner != standings[0].winner,
                "lifts": [statistics.format_lift(by[verdict.leader]) for by in own.lifts.values()],
            }
            for own in standings
        ],
    }
