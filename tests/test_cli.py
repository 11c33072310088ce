import json
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import recgym
from recgym.cli import app


def command(folder, line):
    arguments = [sys.executable, "-m", "recgym", *line.split()]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=False)


def test_from_a_csv_to_a_report(tmp_path, demo):
    table = demo.simulate_log(readers=150, duration="2d").rename(columns={"user_id": "uid"})
    table.to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "tiny.yaml").write_text("extends: quickstart\nenv: {readers: 60}\nduration: 6h")
    summary = json.loads(command(tmp_path, "inspect log.csv --column user_id=uid --json").stdout)
    assert (summary["impressions"], summary["clicks"]) == (len(table), table["clicked"].sum())

    fit = "fit log.csv --column user_id=uid --until 2026-01-06T12:00 --assume churn=0.1 --out site"
    assert "Assumed: " in command(tmp_path, fit).stdout
    world = recgym.load_simulator(tmp_path / "site")
    assert (world.parameters.churn, world.end - demo.start) == (0.1, 36 * 3600)

    command(tmp_path, "train drn-din --simulator site --duration 2h --readers 50 --out agent")
    assert recgym.load_agent(tmp_path / "agent").settings.backbone == "din"

    run = command(tmp_path, "run tiny.yaml --log log.csv --column user_id=uid --seeds 2 --out out")
    assert (run.returncode, run.stderr) == (0, "")
    assert "drn-deepfm" in run.stdout
    assert set(pd.read_csv(tmp_path / "out" / "results.csv")["world"]) == {"log.csv"}
    assert 'class="fitted"' in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect nowhere.csv", "nowhere.csv: no such file"),
        ("fit empty.csv --out out", "empty"),
        ("run quickstart --log partial.csv --out out", "no column 'time'"),
        ("run typo.yaml --out out", "Did you mean 'duration'"),
        ("run quickstrat --out out", "Did you mean 'quickstart'"),
        ("run quickstart --out empty.csv/out", "is a file"),
        ("train drn-deepfn --out out", "Did you mean 'drn-deepfm'"),
        ("inspect partial.csv --column time", "NAME=VALUE"),
    ],
)
def test_a_mistake_gives_one_line_and_leaves_earlier_output(tmp_path, line, message):
    (tmp_path / "empty.csv").write_text("user_id,item_id,time\n")
    (tmp_path / "partial.csv").write_text("user_id,item_id\n1,2\n")
    (tmp_path / "typo.yaml").write_text("agents: [random]\ndurration: 1d\n")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "results.csv").write_text("earlier")
    result = command(tmp_path, line)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_every_command_has_help():
    names = [[], *([command.callback.__name__] for command in app.registered_commands)]
    assert ["inspect"] in names
    for name in names:
        result = CliRunner().invoke(app, [*name, "--help"])
        assert (result.exit_code, "Usage" in result.output) == (0, True)


def test_inspect_lists_what_was_dropped_and_changed(tmp_path):
    rows = ["1,5,2026-01-01,0", "1,5,2026-01-01,0", "1,,2026-01-01,1"]
    (tmp_path / "log.csv").write_text("\n".join(["user_id,item_id,time,position", *rows]))
    output = command(tmp_path, "inspect log.csv").stdout
    for text in ("1 rows without item_id", "1 repeats within a request", "Positions count from 0"):
        assert text in output
