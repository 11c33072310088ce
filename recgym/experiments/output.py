"""The files that a run leaves behind."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from recgym import storage
from recgym.experiments.keys import versions
from recgym.experiments.publishing import check_folder, publish
from recgym.experiments.report import render_report
from recgym.experiments.store import Store
from recgym.experiments.study import Study
from recgym.experiments.verdict import Verdict

_TABLES = ("results.csv", "differences.csv", "robustness.csv", "tuning.csv")
_FILES = (*_TABLES, "report.html", "run.json")


def check_output(folder: Path) -> None:
    check_folder(folder, _FILES)
    for name in ("trials", "exports"):
        storage.check_writable(folder / name)


def write_output(folder: Path, study: Study, verdict: Verdict | None, store: Store) -> None:
    tunings = [each.tuning.results() for each in study.comparisons if each.tuning]
    tables = (
        study.results,
        _tabulate_differences(study),
        verdict and _tabulate_robustness(verdict),
        pd.concat(tunings) if tunings else None,
    )
    record = {
        "recgym": "results",
        "format": storage.format_of("results"),
        "versions": versions(),
        "scenario": study.plan.resolve(),
        "verdict": verdict and verdict.summary(),
        "failures": [run._asdict() for run in study.failures],
        "worlds": [
            {
                "name": each.case.name,
                "key": each.case.world.key,
                "settings": each.case.protocol.with_threads(None).model_dump(mode="json"),
                "tuned": each.chosen,
                "validated_errors": dict(each.case.grounds.errors),
                "checks": dict(each.case.grounds.checks),
                "showings": {
                    name: each.main.showings_of(name).mean().to_dict() for name in each.main.agents
                },
                "parameters": each.case.parameters,
            }
            for each in study.comparisons
        ],
        "exports": _list_exports(study, store),
    }
    texts = (
        *(None if table is None else _to_csv(table) for table in tables),
        render_report(study, verdict),
        json.dumps(record, indent=1),
    )
    contents = (None if text is None else text.encode() for text in texts)
    publish(folder, dict(zip(_FILES, contents, strict=True)))


def _tabulate_differences(study: Study) -> pd.DataFrame:
    rows = [
        (
            *(world, agent, pair.baseline, metric),
            *(pair.difference.mean, pair.difference.low, pair.difference.high),
            *(pair.lift.mean, pair.is_clear, pair.lift.low, pair.lift.high),
            "; ".join(pair.obstacles),
        )
        for (world, metric, agent), pair in study.differences.items()
    ]
    names = ["world", "agent", "baseline", "metric", "difference", "low", "high", "lift", "clear"]
    return pd.DataFrame(rows, columns=[*names, "lift_low", "lift_high", "cannot_tell"])


def _tabulate_robustness(verdict: Verdict) -> pd.DataFrame:
    rows = [
        (
            own.case.name,
            own.label,
            own.winner,
            agent,
            metric,
            lift.mean,
            lift.low,
            lift.high,
            own.assumptions,
        )
        for own in verdict.standings
        for metric, lifts in own.lifts.items()
        for agent, lift in lifts.items()
    ]
    names = ["world", "change", "winner", "agent", "metric", "lift", "low", "high", "assumptions"]
    return pd.DataFrame(rows, columns=names)


def _list_exports(study: Study, store: Store) -> list[dict[str, Any]]:
    return [
        {
            "world": each.case.name,
            "agents": names,
            "seed": job.seed,
            "folder": f"exports/{path.name}",
            "notes": outcome.notes,
        }
        for each in study.comparisons
        for names, job in each.main.jobs()
        if (path := store.exports_of(job))
        and (outcome := each.main.outcomes.get((names[0], job.seed)))
    ]


def _to_csv(table: pd.DataFrame) -> str:
    return table.map(_keep_as_text).to_csv(index=False, lineterminator="\n")


def _keep_as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell
