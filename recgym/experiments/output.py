"""The files that a run leaves behind."""

import json
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from recgym import __version__, storage
from recgym.errors import RecgymError
from recgym.experiments.report import Comparison, render_report

_FILES = ("results.csv", "report.html", "run.json")


def check_output(folder: Path) -> None:
    storage.check_writable(folder / "previous")
    for name in _FILES:
        if (folder / name).is_dir():
            raise RecgymError(f"Cannot write {folder / name}: it is a folder.")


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
    contents = {name: text.encode() for name, text in zip(_FILES, texts, strict=True)}
    folder.mkdir(parents=True, exist_ok=True)
    earlier = {name: (folder / name).read_bytes() for name in _FILES if (folder / name).exists()}
    if any(content != contents[name] for name, content in earlier.items()):
        archive = folder / "previous" / datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        archive.mkdir(parents=True)
        for name, content in earlier.items():
            storage.write_atomically(archive / name, content)
    for name, content in contents.items():
        storage.write_atomically(folder / name, content)


def _keep_as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if re.match(r"\s*[=+\-@]", name) else name
