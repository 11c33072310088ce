"""The league in benchmarks/league: its truth must be sound before it can judge anything."""

from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import recgym

READERS = 150
MODULES = ("figures", "formulas", "history", "periods", "rankers", "truth")


@pytest.fixture(scope="module")
def league():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1] / "benchmarks" / "league")
        yield SimpleNamespace(**{name: import_module(name) for name in MODULES})


@pytest.mark.parametrize("generator", ["demo", "cascade", "latent"])
def test_a_policy_ties_with_itself_and_random_loses_to_the_informed(league, generator):
    def lift(incumbent, challenger):
        history = league.history.History(f"{generator}-{incumbent}", 7, readers=READERS)
        clicks, expected = (history.requests[key].sum() for key in ("clicked", "expected_clicks"))
        assert abs(clicks - expected) < 4 * expected**0.5
        futures = [league.truth.Futures(history).measure(n, [challenger]) for n in range(2)]
        assert futures[0] != futures[1]
        return league.truth.lifts(futures, challenger)["ctr"]["lift"]

    assert lift("near-random", "near-random") == 0
    assert lift("informed", "random") < -0.25


def test_the_desk_ranks_as_the_agents_do(league):
    history = league.history.History("cascade-trending", 7, readers=READERS)
    learner = league.rankers.Learner(0, pretrain_epochs=0.5)
    learner.pretrain(history.requests, history.traffic.news.catalogue)
    formula = league.formulas.Formula("personal", rng=None)
    fixed = league.rankers.Fixed(league.formulas.FORMULAS["personal"])
    for ranker, agent in ((learner, learner.agent), (fixed, formula)):
        site = league.truth.Futures(history).continue_site(np.random.default_rng(0))
        site.serve(league.periods.LOG_END + 144, [fixed])
        watcher = SimpleNamespace(learn=lambda *step: None)
        requests = site.serve(site.tick + 12, [ranker], watcher, keep=True)
        shown = {key: rows[: len(requests)] for key, rows in site.desk.shown._asdict().items()}
        assert len(requests) > 20
        assert np.diff(agent.score(shown), axis=1).max() < 1e-4


def test_a_log_has_its_random_share_and_no_propensities(league):
    log = league.history.History("latent-pair-strong", 7, "random", READERS).log()
    assert (log["agent"] == "random").mean() == pytest.approx(0.02, abs=0.005)
    impressions = recgym.read_log(log).impressions
    assert len(impressions) == len(log)
    assert "propensity" not in impressions


def test_the_figures_count_errors_coverage_and_wrong_shipments(league):
    cases = pd.DataFrame(
        {
            "truth": [-0.05, -0.2, 0.3],
            "lift": [0.05, -0.22, 0.29],
            "low": [0.02, -0.25, 0.2],
            "high": [0.08, -0.19, 0.38],
            "verdict": ["ship", "do not ship", "cannot tell"],
        }
    ).assign(metric="clicks_per_reader", generator="demo", incumbent="trending", is_itself=False)
    lines = league.figures.report(cases, "plain").splitlines()
    errors, shipped = (line.split()[1:] for line in lines if line.startswith("all"))
    assert errors == ["3", "2.0", "8.4", "2.3", "66.7", "3.0", "1", "10.0"]
    assert shipped[:4] == ["2", "50.0", "1", "0.0"]
