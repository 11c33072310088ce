"""The files that a run leaves behind."""

import json
import re
from importlib.metadata import version
from pathlib import Path

from recgym import __version__, storage
from recgym.experiments.publishing import check_folder, publish
from recgym.experiments.report import Comparison, render_report

_FILES = ("results.csv", "report.html", "run.json")


def check_output(folder: Path) -> None:
    check_folder(folder, _FILES)


def write_output(folder: Path, comparison: Comparison) -> None:
    results = comparison.results.copy()
    for column in ("world", "agent"):
        results[column] = results[column].map(_keep_as_text)
    record = {
        "recgym": "results",
        "format": storage.FORMAT_VERSION,
        "versions": {"recgym": __version__}
        | {name: version(name) for name in ("numba", "numpy", "torch")},
        "scenario": comparison.resolved_scenario(),
        "world": {"name": comparison.world.name, "parameters": comparison.world.describe()},
    }
    texts = (
        results.to_csv(index=False, lineterminator="\n"),
        render_report(comparison),
        json.dumps(record, indent=1),
    )
    publish(folder, {name: text.encode() for name, text in zip(_FILES, texts, strict=True)})


def _keep_as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if re.match(r"\s*[=+\-@]", name) else name
