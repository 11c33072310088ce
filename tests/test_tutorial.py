import json
import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from recgym.cli import app

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"
SMALLER_LOG = 'readers=1000, duration="8d"', 'readers=100, duration="7d"'
SMALLER_RUN = [
    *("--seeds", "2", "--workers", "1", "--set", "env.readers=100", "--set", "duration=2h"),
    *(
        "--set",
        "warm_up=0h",
        "--set",
        "decision.vary=[]",
        "--set",
        "decision.ranges={churn: [0.01]}",
    ),
    *("--set", "decision.refits=1", "--set", "agents.fm.memory=500"),
]


def test_the_tutorial_leads_from_a_csv_to_a_decision(tmp_path, monkeypatch, quick_fit):
    monkeypatch.chdir(tmp_path)
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block.replace(*SMALLER_LOG), {})
        elif language == "yaml":
            Path("ship.yaml").write_text(block)
        else:
            for _, *line in map(shlex.split, block.splitlines()):
                line += SMALLER_RUN * (line[0] == "run")
                result = CliRunner().invoke(app, line, catch_exceptions=False)
                assert result.exit_code == 0, result.output
    record = json.loads(Path("decision/run.json").read_text())
    fidelity = json.loads(Path("fidelity/fidelity.json").read_text())
    errors = record["worlds"][0]["validated_errors"]
    assert round(errors["volume_error"], 6) == fidelity["volume_error"]
    assert record["verdict"]["headline"] == "No agent is recommended over logged."
    assert record["verdict"]["readers_per_arm"] > 1000
    assert "bootstrap refit 1" in Path("decision/robustness.csv").read_text()
    assert record["verdict"]["headline"] in Path("decision/report.html").read_text("utf-8")
