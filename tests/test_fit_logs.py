"""Fitting what different kinds of log can and cannot tell."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import mean_request_auc, sources, thin_log
from sklearn.metrics import adjusted_mutual_info_score

import recgym
from recgym import RecgymError
from recgym.simulators.fitting import matching
from recgym.simulators.fitting.visits import cut_visits, fit_visits

pytestmark = pytest.mark.usefixtures("quick_fit")


@pytest.mark.parametrize(
    ("name", "truths"),
    [
        ("clickbait", {"bounce_aversion": 0.3}),
        ("cold-start", {"churn": 0.25, "new_readers": 0.3}),
    ],
)
def test_a_worlds_mechanism_is_found_in_its_log(name, truths):
    world = recgym.load_simulator(name)
    found = recgym.fit(world.simulate_log(readers=400, duration="7d", seed=2))
    for parameter, slack in truths.items():
        assert sources(found)[parameter] == "fitted"
        truth = getattr(world.parameters, parameter)
        assert getattr(found.parameters, parameter) == pytest.approx(truth, rel=slack)
    if name == "clickbait":
        truth = world.timeline.bounce[found.events.item_ids[1:].astype(int)]
        assert np.corrcoef(found.timeline.bounce[1:], truth)[0, 1] > 0.5


def test_bumps_crowding_and_an_aversion_to_skips_are_found_in_a_log():
    bumps = [1, 1, 1, 1.8, 1, 1, 0.5, 1, 1, 1]
    truth = {"position_bumps": bumps, "crowding": 0.2, "skip_aversion": 2, "base_utility": -2.5}
    world = recgym.load_simulator({"extends": "demo", "parameters": truth})
    found = recgym.fit(world.simulate_log(readers=1500, duration="7d", seed=2)).parameters
    assert found.to_laws()[0]["position_weights"][1:11] == pytest.approx(
        world.laws[0]["position_weights"][1:11], rel=0.12
    )
    assert found.crowding == pytest.approx(0.2, abs=0.2)
    assert found.skip_aversion == pytest.approx(2, rel=0.3)


def visits_of(lengths, readers):
    visit = np.repeat(np.arange(len(lengths)), lengths)
    time = (
        3600 * visit
        + np.arange(len(visit)) % 1000 / 1000
        + pd.Series(visit).groupby(visit).cumcount()
    )
    return cut_visits(
        pd.DataFrame({"reader": visit % readers, "time": time, "clicks": 0, "until": np.inf})
    )


def test_visits_of_a_usual_length_and_hasty_readers_are_told_apart():
    rng = np.random.default_rng(0)
    learned, haste = fit_visits(visits_of(rng.integers(4, 7, 4000), 200), 200, None, rng)
    chances = learned["leave_after_skip"][0] * np.array(learned["restlessness"])
    assert chances[:6] == pytest.approx([0, 0, 0, 1 / 3, 1 / 2, 1], abs=0.04)
    assert haste is None

    truth = rng.gamma(4, 1 / 4, 200)
    lengths = rng.geometric(np.resize(0.2 * truth, 6000))
    learned, haste = fit_visits(visits_of(lengths, 200), 200, None, rng)
    assert np.corrcoef(haste, truth)[0, 1] > 0.8
    assert haste.std() == pytest.approx(truth.std(), rel=0.2)
    assert learned["restlessness"][:8] == pytest.approx([learned["restlessness"][0]] * 8, rel=0.15)


@pytest.fixture(scope="module")
def tasteful():
    recipe = {
        "extends": "demo",
        "articles": {"per_day": 60, "topics": dict.fromkeys("abcd", 1), "quality_spread": 0.5},
        "parameters": {"taste_spread": 1.5, "base_utility": -1.5},
    }
    table = recgym.load_simulator(recipe).simulate_log(readers=300, duration="6d")
    return table.drop(columns=["topic", "propensity"]), table.groupby("item_id")["topic"].first()


def test_topics_are_learned_from_earlier_co_reading_alone(tasteful):
    table, truth = tasteful
    world = recgym.fit(table[table["time"] < "2026-01-10"])
    events = world.events
    known = np.flatnonzero(events.topic)
    assert (
        adjusted_mutual_info_score(truth[events.item_ids[known].astype(int)], events.topic[known])
        > 0.4
    )
    assert (
        events.topic_from[known] > np.maximum(events.born[known], world.trait_model.since)
    ).all()
    whole = world.predict(table)
    earlier = world.predict(table[table["time"] < "2026-01-10 12:02"])
    assert earlier.equals(whole[: len(earlier)])


def test_titles_add_taste_to_articles_that_nobody_has_read(tasteful, tmp_path, monkeypatch):
    def encode(titles, normalize_embeddings):
        return np.array(
            [np.random.default_rng(ord(title[0])).normal(size=24) / 5 for title in titles]
        )

    table, truth = tasteful
    log = recgym.read_log(table, articles=truth.astype(str).rename("title").reset_index())
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(RecgymError, match=r"pip install .*titles"):
        recgym.fit(log, titles="words")
    with pytest.raises(RecgymError, match="titles for 0 of"):
        recgym.fit(table, titles="words")
    library = SimpleNamespace(SentenceTransformer=lambda name: SimpleNamespace(encode=encode))
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    recgym.fit(log.before("2026-01-10"), titles="words").save(tmp_path)
    worlds = recgym.fit(log.before("2026-01-10")), recgym.load_simulator(tmp_path)
    is_new = table["published"] >= "2026-01-10"
    plain, titled = (
        mean_request_auc(table[is_new], each.predict(log)["probability"][is_new]) for each in worlds
    )
    assert titled > plain + 0.01


def test_a_log_of_clicks_alone_gives_a_world_that_says_what_it_assumes(demo, demo_table):
    clicks = demo_table.loc[demo_table["clicked"] == 1, ["user_id", "item_id", "time"]]
    world = recgym.fit(clicks[clicks["time"] < "2026-01-11"])
    assumed = {name for name, source in sources(world).items() if source == "assumed"}
    assert assumed >= {
        "candidates",
        "exposure_exponent",
        "times_seen",
        "logged_policy",
        "click_share",
    }
    assert sources(world)["return_rates"] == sources(world)["appeal"] == "fitted"
    assert any("clicks alone" in note for note in world.notes)
    later = demo_table[demo_table["time"] >= "2026-01-11"]
    assert mean_request_auc(later, world.predict(later)["probability"]) > 0.72
    assert world.predict(clicks)["probability"].max() < 1
    assert not world.log_before(world.today).clicked.all()
    fidelity = recgym.validate(world, clicks)
    assert fidelity["volume_error"] < 0.15
    assert fidelity["popularity_ks"] < fidelity["popularity_ks_baseline"] / 2
    assert fidelity["ctr_error"] is None


def test_anonymous_requests_do_not_pass_for_readers_who_left(demo_table, monkeypatch):
    table = demo_table[demo_table["time"] < "2026-01-11"].astype({"user_id": "str"})
    hidden = table["user_id"].astype(int) % 2 == 0
    table.loc[hidden, "user_id"] = "anonymous-" + table["request_id"].astype(str)
    simulated = []

    def record_traffic(*arguments):
        traffic = traffic_of(*arguments)
        simulated.append(len(traffic.events.time))
        return traffic

    traffic_of = matching.record_traffic
    monkeypatch.setattr(matching, "record_traffic", record_traffic)
    found = recgym.fit(table).parameters
    assert found.churn < 0.02
    assert found.new_readers < 0.05
    # The clone is matched to the log's CTR at the log's volume, on which the counters depend.
    assert max(simulated) < 1.5 * table["request_id"].nunique()


def test_an_anonymous_copy_holds_no_ids_and_runs_alike(demo_table, tmp_path):
    table = demo_table[demo_table["time"] < "2026-01-11"]
    world = recgym.fit(table.assign(user_id="reader-" + table["user_id"].astype(str)))
    world.save(tmp_path / "full")
    world.save(tmp_path / "shared", anonymous=True)
    for name, holds_ids in (("full", True), ("shared", False)):
        assert (
            any(b"reader-" in path.read_bytes() for path in (tmp_path / name).iterdir())
            == holds_ids
        )
    copy = recgym.load_simulator(tmp_path / "shared")
    assert copy.events is None
    # Together these would tell who clicked what.
    assert world.timeline.traits.any()
    assert not copy.timeline.traits.size + copy.population["affinity"].any()
    assert "no reader ids" in copy.about_readers
    assert np.mean(copy.population["clicks"] == world.population["clicks"]) < 0.2
    assert copy.simulate_log(duration="2d")["clicked"].mean() == pytest.approx(
        world.simulate_log(duration="2d")["clicked"].mean(), rel=0.03
    )
    assert len(copy.log_before(copy.today).time) > 0
    assert copy.predict(table[:5000])["probability"].between(0, 1).all()
    with pytest.raises(RecgymError, match="saved without its log"):
        recgym.validate(copy, demo_table)


@pytest.mark.parametrize("name", ["ebnerd", "globo", "mind", "open-bandit", "movielens"])
def test_a_public_logs_recipe_says_where_to_get_it(name):
    with pytest.raises(RecgymError, match=f"is (at|on) .* --recipe {name}"):
        recgym.load_simulator(name)


def test_a_recipe_file_fits_the_log_beside_it(tmp_path):
    thin_log().to_csv(tmp_path / "log.csv", index=False)
    text = "fit_from: log.csv\nuntil: 2023-11-15 00:30:00\nassume: {churn: 0.25}"
    (tmp_path / "site.yaml").write_text(text)
    world = recgym.load_simulator(tmp_path / "site.yaml")
    assert world.parameters.churn == 0.25
    assert world.end - world.start < 2.5 * 3600
