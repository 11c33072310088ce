import base64
import re

import pandas as pd
from helpers import SMALL_WORLD

import recgym
from recgym.agents.baselines import TrendingAgent
from scenarios import SMALL

SCRIPT = "<script>alert(1)</script>"


def plots_in(page):
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert {source.partition(",")[0] for source in sources} == {"data:image/svg+xml;base64"}
    return [base64.b64decode(source.partition(",")[2]).decode() for source in sources]


def test_the_report_is_self_contained_in_order_and_keeps_names_as_text(tmp_path):
    topics = {"per_day": 30, "topics": {SCRIPT: 1, "=A1": 1}}
    agents = [{"name": name, "extends": "random"} for name in ("=1+1", SCRIPT, "_$x^$")]
    scenario = SMALL | {"name": SCRIPT, "about": SCRIPT, "agents": agents}
    scenario["simulator"] = SMALL_WORLD | {
        "name": f"={SCRIPT}",
        "about": SCRIPT,
        "articles": topics,
    }
    scenario["sweep"] = {"agents.=1+1.type": ["random", "logged"]}
    scenario |= {"tuning": {"seeds": 1}, "decision": {"baseline": "=1+1", "vary": ["churn"]}}
    recgym.run(scenario, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    plots = plots_in(page)
    assert not any("<script" in text for text in (page, *plots))
    assert "&lt;script&gt;" in page.partition("One reader's feed")[2].partition("<ol>")[2]
    assert "_$x^$" in plots[0]
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "No agent is recommended over =1+1.",
        "What happened in the simulation",
        *("Learning curves", "Retention", "Segments", "Robustness", "The world's fidelity"),
        *("One reader's feed", "Settings"),
    ]
    assert page.count('class="assumed"') == len(recgym.load_simulator(SMALL_WORLD).describe())
    tables = [pd.read_csv(path, dtype=str) for path in tmp_path.glob("*.csv")]
    assert len(tables) == 4
    for table in tables:
        assert set(table["world"]) == {f"'={SCRIPT}"}
        assert not table.stack().str.startswith("=").any()


def test_with_no_decision_it_recommends_nothing_and_it_marks_updates(tmp_path, monkeypatch):
    calls = iter(range(10**6))

    def diagnostics(agent):
        count = next(calls)
        return {
            "minor_updates": count,
            "major_updates": count // 20,
            "duels": 4 * count,
            "duels_won": count,
        }

    monkeypatch.setattr(TrendingAgent, "diagnostics", diagnostics)
    agents = ["random", "trending", {"name": "twin", "extends": "random"}]
    recgym.run(SMALL | {"agents": agents}, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "This page recommends nothing" in page
    assert "Robustness" not in page
    assert "twin against random: no clear difference" in page
    curves = plots_in(page)[0]
    assert "Duels won (%)" in curves
    assert [curves.count(f">{name}<") for name in ("random", "trending")] == [1, 2]


def test_the_papers_tables_are_shown_online_and_offline(tmp_path):
    scenario = SMALL | {"agents": ["random", "trending", "oracle"], "offline": True}
    results = recgym.run(scenario, out=tmp_path)
    is_offline = results["metric"].str.startswith("offline_")
    assert (
        results[~is_offline]
        .reset_index(drop=True)
        .equals(recgym.run(scenario | {"offline": False}))
    )
    assert set(results["agent"][is_offline]) == {"random", "trending"}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for title, first in ("Online", []), ("Offline", ["auc"]):
        table = page.partition(f"<h4>{title}</h4>")[2].partition("</table>")[0]
        columns = re.findall('<th title="[^"]+">(.*?)</th>', table)
        assert columns == [*first, "ctr", "precision@5", "dcg", "ndcg", "ils"]


def test_a_site_to_which_nobody_comes_still_gets_a_report(tmp_path):
    empty = {"env": {"readers": 1}, "warm_up": "0h", "duration": "5min"}
    decision = {"baseline": "random", "guardrails": ["ctr_new"], "vary": ["churn"]}
    results = recgym.run(SMALL | empty | {"decision": decision}, out=tmp_path)
    assert results["value"][results["metric"] == "ctr"].isna().all()
    assert "No agent is recommended" in (tmp_path / "report.html").read_text(encoding="utf-8")
