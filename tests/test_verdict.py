import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD
from typer.testing import CliRunner

import recgym
from recgym import RecgymError
from recgym.cli import app
from recgym.experiments.assumptions import PLAUSIBLE, change_world, plausible_value
from recgym.experiments.grounds import Grounds
from recgym.experiments.jobs import Failure
from recgym.experiments.plan import make_plan
from recgym.experiments.real_test import readers_needed
from recgym.experiments.refits import log_within, resample
from recgym.experiments.study import conduct
from recgym.experiments.trial import Outcome
from recgym.experiments.validation.marks import CHECKS
from recgym.experiments.verdict import Judge
from recgym.features.events import encode
from scenarios import SMALL

DECISION = {
    "baseline": "random",
    "least_lift": "2%",
    "guardrails": {"return_time": "1%"},
    "vary": ["churn"],
}
AGENTS = ["random", "trending", "logged", "oracle"]


@pytest.fixture(scope="module")
def plan():
    return make_plan(SMALL | {"agents": AGENTS, "seeds": 5, "decision": DECISION}, {})


SOUND = Grounds(is_fitted=True, evidence="order", checks=dict.fromkeys(CHECKS, "passed"))


def failing(*names):
    return replace(SOUND, checks=SOUND.checks | dict.fromkeys(names, "failed"))


def decide(plan, lifts, slower=0.0, at_high_churn=None, grounds=None, noise=0.002, seed=0, age=0):
    """The verdict on made-up runs, in which the agents' true `lifts` are known."""
    rng = np.random.default_rng(seed)

    def run(job, world):
        name = job.agents[0].name
        own = lifts | (at_high_churn or {}) if world.changes.get("churn") == 0.01 else lifts
        if (lift := own.get(name, 0)) is None:
            return Failure("it broke")
        clicks = (10 + job.seed) * (1 + lift + rng.normal(0, noise))
        metrics = {"clicks_per_reader": clicks, "ctr": clicks / 400, "requests_per_reader": 40}
        metrics["return_time"] = 8 * (1 + slower * (name == "trending") + rng.normal(0, 0.001))
        spreads, showings = {"clicks_per_reader": 1.5, "return_time": 0.5}, {"age": 0}
        showings["age"] += age * (name == "trending")
        return [Outcome(metrics, spreads, {}, {}, [], showings=showings)]

    if grounds is not None:
        plan = replace(plan, cases=[replace(plan.cases[0], grounds=grounds)])
    study = conduct(
        plan, lambda jobs, worlds: {job.key: run(job, worlds[job.world_key]) for job in jobs}
    )
    return Judge(study, plan.scenario.decision).decide()


def test_the_best_agent_that_passes_is_recommended_and_never_the_oracle(plan):
    lifts = {"trending": 0.2, "logged": 0.1, "oracle": 0.5}
    verdict = decide(plan, lifts)
    assert (verdict.recommended, verdict.test, verdict.flips) == ("trending", "", [])
    assert verdict.summary()["agents"] == {"trending": "ship", "logged": "ship"}
    assert verdict.reasons[1].endswith("It is behind trending.")
    assert "synthetic" in verdict.caveats[0]
    assert "times_seen" in verdict.caveats[1]
    verdict = decide(plan, lifts, slower=0.05)
    assert verdict.recommended == "logged"
    assert (
        "trending: do not ship. It breaks the guardrail on return_time: -5." in verdict.reasons[1]
    )


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"noise": 0.3}, "not clearly above the least lift of 2%; more seeds"),
        ({"at_high_churn": {"trending": -0.1}}, "falls below 2% with churn = 0.01 (-"),
        ({"at_high_churn": {"trending": None}}, "failed"),
        ({"grounds": failing("ctr_error")}, "failed ctr_error, on which clicks_per_reader rests"),
        ({"grounds": failing("return_gap_ks")}, "guardrail on return_time cannot be judged"),
        ({"grounds": failing("article_age_ks"), "age": 1}, "older articles, and the world failed"),
        ({"grounds": replace(SOUND, checks={})}, "could not be measured"),
        (
            {"grounds": replace(SOUND, moves_returns=False)},
            "no policy is known to move return_time",
        ),
    ],
)
def test_where_it_cannot_tell_it_says_why_and_sizes_a_test(plan, changes, reason):
    verdict = decide(plan, **{"lifts": {"trending": 0.2, "logged": -0.5}} | changes)
    assert (verdict.recommended, verdict.agents["trending"]) == (None, "cannot tell")
    assert reason in verdict.reasons[0]
    assert verdict.readers_per_arm == 89_000  # 2 (1.96 + 0.84)^2 1.5^2 / 0.02^2, rounded up
    assert "trending against random for 3h, with 89,000 readers in each arm" in verdict.test


def test_a_guardrail_that_no_policy_can_move_is_never_kept(plan):
    for moves in (True, False):
        grounds = replace(SOUND, moves_returns=moves)
        verdict = decide(plan, {"trending": 0.2, "logged": -0.89}, grounds=grounds)
        assert ("keeps" in " ".join(verdict.sentences())) == moves
        assert verdict.agents["logged"] == "do not ship"


def test_a_guardrail_heeds_the_validated_error(plan):
    for error, word in (0.02, "ship"), (0.5, "cannot tell"):
        grounds = replace(SOUND, errors={"ctr_error": 0.01, "volume_error": error})
        asked = plan.scenario.decision.model_copy(update={"metric": "ctr"})
        on_ctr = replace(plan, scenario=plan.scenario.model_copy(update={"decision": asked}))
        verdict = decide(on_ctr, {"trending": 0.2}, slower=0.006, grounds=grounds)
        assert verdict.agents["trending"] == word
    assert "It may break the guardrail on return_time" in verdict.reasons[0]


def test_only_fitted_aversions_that_are_not_zero_move_returns(fitted):
    def moves(value, names):
        aversions = {"disappointment": value, "bounce_aversion": 0, "monotony_aversion": 0}
        parameters = fitted.parameters.model_copy(update=aversions)
        return Grounds.of(replace(fitted, parameters=parameters, fitted=names)).moves_returns

    assert moves(0.4, {"disappointment"})
    assert not moves(0.4, {"bounce_aversion"})
    assert not moves(0, {"disappointment"})


def test_a_failed_check_with_no_bearing_blocks_nothing(plan):
    grounds = failing("article_age_ks", "reader_auc", "daily_rhythm_tv", "popularity_ks")
    assert decide(plan, {"trending": 0.1}, grounds=grounds, age=0.03).recommended == "trending"


def test_no_test_is_sized_for_a_policy_that_is_clearly_worse_or_too_small_a_gain(plan):
    for lift, grounds, word in (
        (-0.3, failing("ctr_error"), "cannot tell"),
        (0.01, None, "do not ship"),
    ):
        verdict = decide(plan, {"trending": lift, "logged": -0.5}, grounds=grounds)
        assert (verdict.agents["trending"], verdict.test, verdict.readers_per_arm) == (
            word,
            "",
            None,
        )


def test_against_the_incumbent_it_says_what_would_erase_the_lift_and_what_would_settle_it(plan):
    plan, lifts = replace(plan, baseline="logged"), {"trending": 0.25, "random": -0.3}
    known = decide(plan, lifts, grounds=SOUND, noise=0)
    assert known.agents == {"trending": "ship", "random": "do not ship"}
    assert "earned logged a further 25.0% in clicks" in known.hidden_knowledge
    blind = replace(SOUND, evidence="none", requests_per_day=10_000)
    verdict = decide(plan, lifts, grounds=blind, noise=0)
    assert set(verdict.agents.values()) == {"cannot tell"}
    assert verdict.random_requests == 5300  # (2.8 / 0.1)^2 clicks, at half of 0.3 a request
    assert "5,300 requests (7.6% of a week's" in verdict.random_traffic
    assert "trending against logged" in verdict.test


def test_it_says_where_the_winner_flips(plan):
    lifts = {"trending": 0.2, "logged": 0.1}
    verdict = decide(plan, lifts, at_high_churn={"logged": 0.3}, grounds=SOUND)
    assert verdict.headline == "Ship trending, in place of random."
    assert verdict.flips == ["The winner flips from trending to logged with churn = 0.01."]


@pytest.mark.parametrize("seeds", [2, 5, 12])
def test_assumptions_vary_jointly_over_their_ranges_for_the_cost_of_one_comparison(seeds):
    plan = make_plan(SMALL | {"seeds": seeds, "decision": {"baseline": "random"}}, {})
    assert list(plan.count_runs().values()) == [2 * seeds] * 2
    draws = pd.DataFrame(variant.values for variant in plan.cases[0].variants)
    assert draws.notna().all(axis=None)
    assert (draws["position_decay"].min(), draws["position_decay"].max()) == (0.1, 1)
    assert (draws.select_dtypes("number").corr() < 0).any(axis=None)


def test_every_listed_value_is_tried_even_with_fewer_seeds():
    decision = DECISION | {"vary": [], "ranges": {"churn": [0, 0.1, 0.2]}}
    (case,) = make_plan(SMALL | {"decision": decision}, {}).cases
    assert [(own.label, own.seeds) for own in case.variants] == [
        ("churn = 0", (0,)),
        ("churn = 0.1", (1,)),
        ("churn = 0.2", (0,)),
    ]


def test_an_agent_that_never_ran_is_not_sent_to_a_real_test(plan):
    verdict = decide(plan, {"trending": None, "logged": None})
    assert (verdict.recommended, verdict.test, verdict.readers_per_arm) == (None, "", None)


def test_a_changed_world_with_no_new_readers_does_not_block_a_verdict_on_them():
    world = SMALL_WORLD | {"parameters": SMALL_WORLD["parameters"] | {"new_readers": 0.01}}
    decision = {"baseline": "random", "metric": "ctr_new", "vary": ["new_readers"]}

    def judge(world):
        def run(job, changes):
            ctr = (0.2 if job.agents[0].name == "trending" else 0.1) + job.seed / 1000
            has_new = changes.get("new_readers", world["parameters"]["new_readers"])
            return [Outcome({"ctr_new" if has_new else "ctr": ctr}, {}, {}, {}, [])]

        plan = make_plan(SMALL | {"simulator": world, "seeds": 3, "decision": decision}, {})
        study = conduct(
            plan,
            lambda jobs, worlds: {job.key: run(job, worlds[job.world_key].changes) for job in jobs},
        )
        return Judge(study, plan.scenario.decision).decide()

    verdict = judge(world)
    assert [own.label for own in verdict.standings[1::2]] == [
        "new_readers = 0",
        "new_readers = 0.05",
    ]
    assert verdict.recommended == "trending"
    verdict = judge(world | {"parameters": world["parameters"] | {"new_readers": 0}})
    assert verdict.recommended is None
    assert "Its lift in ctr_new cannot be judged: too few readers" in verdict.reasons[0]


def test_a_parameter_named_in_vary_is_never_passed_over():
    world = replace(recgym.load_simulator(SMALL_WORLD), fitted=frozenset({"churn"}))
    (case,) = make_plan(SMALL | {"simulator": world, "decision": DECISION}, {}).cases
    assert "churn = 0.01" in [variant.label for variant in case.variants]
    with pytest.raises(RecgymError, match="'small' assumes no click_share"):
        make_plan(SMALL | {"decision": DECISION | {"vary": ["click_share"]}}, {})


def test_agents_just_short_of_the_least_lift_are_seldom_recommended(plan):
    lifts = {"trending": 0.0199, "logged": 0.0199}
    only_given = replace(plan, cases=[replace(plan.cases[0], variants=[])])
    verdicts = [decide(only_given, lifts, noise=0.02, seed=seed) for seed in range(100)]
    assert sum(verdict.recommended is not None for verdict in verdicts) <= 5


def test_a_test_of_the_stated_size_has_the_stated_power():
    readers, rng = readers_needed(spread=1, effect=0.2), np.random.default_rng(0)
    first, second = rng.normal([[[1]], [[1.2]]], 1, (2, 2000, readers)).mean(axis=2)
    assert np.mean((second - first) / np.sqrt(2 / readers) > 1.96) == pytest.approx(0.8, abs=0.03)


def test_real_runs_recommend_a_better_agent_and_not_the_reverse(tmp_path):
    decision = {"metric": "ndcg", "vary": [], "ranges": {"position_decay": [0.3]}}
    scenario = SMALL | {"env": SMALL["env"] | {"readers": 1500}, "duration": "1h", "seeds": 5}
    for baseline, expected in ("random", "trending"), ("trending", None):
        asked = scenario | {"decision": decision | {"baseline": baseline}}
        verdict = recgym.run(asked, out=tmp_path).attrs["verdict"]
        assert verdict["recommended"] == expected
        assert verdict == json.loads((tmp_path / "run.json").read_text())["verdict"]
    rows = pd.read_csv(tmp_path / "robustness.csv")
    assert list(rows["change"]) == ["as given", "position_decay = 0.3"]
    assert rows["lift"].nunique() == 2


@pytest.mark.parametrize("name", sorted(PLAUSIBLE.keys() - {"click_share", "exposure_exponent"}))
def test_each_assumption_moves_the_world(name):
    world = recgym.load_simulator(SMALL_WORLD)
    changed = change_world(world, {name: plausible_value(world, name, 1)})
    moved = {
        "candidates": not np.array_equal(changed.timeline.exposure, world.timeline.exposure),
        "return_rates": np.allclose(
            changed.population["return_rate"], 2 * world.population["return_rate"]
        ),
        "taste_spread": changed.population["taste"][:, 1:13].std() == pytest.approx(1, rel=0.05),
        "appetite_spread": changed.population["appetite"].std() == pytest.approx(0.6, rel=0.15),
    }
    assert moved.get(name, changed.parameters != world.parameters)


def test_a_changed_click_share_is_the_share_of_requests_with_a_click():
    world = recgym.load_simulator(SMALL_WORLD)
    with pytest.raises(RecgymError, match="only if, the fit assumed one"):
        change_world(world, {"click_share": 0.6})
    world = replace(world, parameters=world.parameters.model_copy(update={"click_share": 0.3}))
    log = change_world(world, {"click_share": 0.6}).simulate_log(readers=500, duration="3d")
    assert log.groupby("request_id")["clicked"].max().mean() == pytest.approx(0.6, abs=0.04)


def test_a_bootstrap_sample_has_whole_readers_drawn_with_replacement(demo_log):
    rows, sample = demo_log.impressions, resample(demo_log, 1).impressions
    sizes, drawn = (own.groupby(own["user_id"].astype(str)).size() for own in (rows, sample))
    originals = drawn.index.str.partition("#").get_level_values(0)
    assert len(drawn) == len(sizes)
    assert originals.nunique() / len(sizes) == pytest.approx(1 - 1 / np.e, abs=0.05)
    assert list(drawn) == list(sizes[originals])
    assert sample["time"].is_monotonic_increasing
    assert (sample["request_id"].diff() != 0).sum() == sample["request_id"].nunique()


def test_a_saved_world_gives_back_its_log_unless_it_is_anonymous(fitted, tmp_path):
    events = encode(log_within(fitted), fitted.topics)
    for name in (
        "time",
        "reader",
        "offsets",
        "article",
        "clicked",
        "position",
        "read_time",
        "topic",
    ):
        np.testing.assert_array_equal(getattr(events, name), getattr(fitted.events, name), name)
    fitted.save(tmp_path, anonymous=True)
    with pytest.raises(RecgymError, match=r"set decision\.refits to 0"):
        make_plan(SMALL | {"simulator": str(tmp_path), "decision": DECISION | {"refits": 1}}, {})


def test_a_world_fitted_in_the_run_is_validated_on_the_end_of_its_log(tmp_path, quick_fit):
    log = recgym.load_simulator(SMALL_WORLD).simulate_log(readers=150, duration="3d")
    scenario = SMALL | {"decision": DECISION | {"vary": []}}
    recgym.run(scenario, log=log, out=tmp_path)
    (world,) = json.loads((tmp_path / "run.json").read_text())["worlds"]
    assert 0 < world["validated_errors"]["ctr_error"] < 0.5
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "fitted again to the log before 2026-01-07" in page
    assert world["checks"]["ctr_error"] in ("passed", "failed")
    assert (
        world["showings"]["trending"]["track_record"] > world["showings"]["random"]["track_record"]
    )


def test_a_plain_run_says_what_a_log_without_order_cannot_tell(fitted, tmp_path):
    posterior = fitted.posterior.model_copy(update={"evidence": "none"})
    replace(fitted, posterior=posterior, checks={}).save(tmp_path / "world")
    scenario = {"agents": ["logged", "random"], "env": {"readers": 50}, "duration": "2h"}
    (tmp_path / "plain.yaml").write_text(json.dumps(scenario | {"warm_up": "0h", "seeds": 2}))
    line = ["run", tmp_path / "plain.yaml", "--simulator", tmp_path / "world", "--out", tmp_path]
    terminal = CliRunner().invoke(app, [*map(str, line), "--workers", "1"]).output
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "ctr: random against logged: cannot tell" in terminal
    assert "no clear difference" not in terminal
    for text in (terminal, page.partition("What happened")[0]):
        assert "Cannot tell for random: a log with no order" in text
        assert "has not been checked" in text
    rows = pd.read_csv(tmp_path / "differences.csv").query("metric == 'ctr'").iloc[0]
    assert rows["lift_low"] < rows["lift"] - 0.3
    assert not rows["clear"]
