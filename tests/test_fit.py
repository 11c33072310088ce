from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD, mean_request_auc, run_site, sources, thin_log

import recgym
from recgym import RecgymError
from recgym.features.articles import TICK
from recgym.features.events import to_datetimes
from recgym.simulators import choice, engine
from recgym.simulators.evidence import logged_choices
from recgym.simulators.parameters import TABLES, Parameters
from recgym.simulators.prediction import gather_evidence


def test_a_fit_recovers_the_known_truth(demo, fitted):
    truth, found = demo.parameters, fitted.parameters
    assert found.position_decay == pytest.approx(truth.position_decay, abs=0.05)
    assert found.times_seen == pytest.approx(truth.times_seen, abs=0.15)
    assert found.already_read == pytest.approx(truth.already_read, abs=0.7)
    assert found.extra_clicks == pytest.approx(truth.extra_clicks, rel=0.3)
    assert found.leave_after_click[1] == pytest.approx(truth.leave_after_click[0], abs=0.02)
    assert found.leave_after_skip[0] == pytest.approx(truth.leave_after_skip[0], abs=0.02)
    assert found.request_gap == pytest.approx(truth.request_gap, rel=0.05)
    assert found.churn < 0.01
    assert found.taste_spread == pytest.approx(truth.taste_spread, abs=0.12)
    assert found.appetite_spread == pytest.approx(truth.appetite_spread, abs=0.12)
    assert found.disappointment == pytest.approx(truth.disappointment, abs=0.1)
    assert found.read_time == pytest.approx(truth.read_time, rel=0.05)
    assert found.skip_aversion == found.bounce_aversion == found.monotony_aversion == 0
    assert found.crowding == pytest.approx(truth.crowding, abs=0.3)
    assert found.position_bumps == pytest.approx([1] * 10, abs=0.12)
    assert fitted.timeline.bounce.mean() == pytest.approx(0.4, abs=0.02)
    assert np.corrcoef(found.daily_rhythm, truth.daily_rhythm)[0, 1] > 0.95
    rates = [np.median(world.population["return_rate"]) for world in (demo, fitted)]
    assert rates[1] == pytest.approx(rates[0], rel=0.2)


def test_predictions_on_a_later_day_rank_well_and_are_calibrated(demo, demo_log, fitted):
    later = demo_log.impressions["time"] >= "2026-01-12"
    rows = demo_log.impressions[later]
    predicted, true = (world.predict(demo_log)["probability"][later] for world in (fitted, demo))
    assert mean_request_auc(rows, predicted) > mean_request_auc(rows, true) - 0.05
    assert predicted.mean() == pytest.approx(rows["clicked"].mean(), rel=0.1)


def test_predict_ignores_later_rows_and_its_own_labels(demo_table, demo_log, fitted):
    whole = fitted.predict(demo_log)
    assert list(whole) == ["request_id", "item_id", "probability"]
    for moment in ("2026-01-06 10:02:03", "2026-01-12 18:31"):
        earlier = fitted.predict(demo_table[demo_table["time"] < moment])
        pd.testing.assert_frame_equal(earlier, whole[: len(earlier)], check_exact=True)
    rows = demo_log.impressions.copy()
    rows.loc[len(earlier) :, "clicked"] = 1 - rows["clicked"][len(earlier) :]
    flipped = fitted.predict(recgym.read_log(rows, articles=demo_log.articles))
    next_request = slice(len(earlier) + 10)
    assert flipped[next_request].equals(whole[next_request])
    assert not flipped.equals(whole)


def test_predict_on_part_of_a_log_remembers_the_fitted_one(demo_table, fitted):
    whole, is_later = fitted.predict(demo_table)["probability"], demo_table["time"] >= "2026-01-12"
    for part in (is_later, ~is_later & (demo_table["user_id"] % 50 == 0)):
        assert np.array_equal(fitted.predict(demo_table[part])["probability"], whole[part])


def test_predict_keeps_to_the_worlds_time_zone(quick_fit):
    table = thin_log()
    log = recgym.read_log(table, timezone="Asia/Tokyo")
    world = recgym.fit(log)
    assert world.predict(table).equals(world.predict(log))
    with pytest.raises(RecgymError, match="Asia/Tokyo"):
        world.predict(recgym.read_log(table))


@pytest.mark.parametrize("shift", ["-50000D", "20h", "365D"])
def test_a_stray_timestamp_changes_nothing(shift, quick_fit):
    table = recgym.read_log(thin_log()).impressions
    stray = table[-1:].assign(time=table["time"].max() + pd.Timedelta(shift), request_id=-1)
    clean, world = recgym.fit(table), recgym.fit(pd.concat([table, stray]))
    assert world.parameters == clean.parameters
    assert np.array_equal(world.timeline.appeal, clean.timeline.appeal)
    assert any("1 rows lie beyond" in note for note in world.notes)


def test_an_outage_does_not_pass_for_absent_readers(demo, demo_table, quick_fit):
    world = recgym.fit(demo_table[~demo_table["time"].between("2026-01-08", "2026-01-12")])
    assert world.end - world.start == pytest.approx(3 * 86400, abs=3600)
    rates = [np.median(each.population["return_rate"]) for each in (demo, world)]
    assert rates[1] == pytest.approx(rates[0], rel=0.2)


def test_a_position_that_never_varies_stays_assumed_and_calibrated(demo_table, quick_fit):
    top = demo_table[demo_table["position"] == 1].drop(columns="propensity")
    world = recgym.fit(top)
    assert sources(world)["position_decay"] == "assumed"
    assert world.predict(top)["probability"].mean() == pytest.approx(
        top["clicked"].mean(), rel=0.05
    )


def engine_probabilities(laws, utilities):
    weights = [choice.weight(laws, own, position + 1) for position, own in enumerate(utilities)]
    out = np.empty(len(weights))
    choice.click_probabilities(laws, np.array(weights), False, out)
    return out


def test_predict_equals_the_live_engine_in_a_synthetic_world(demo):
    own_news = replace(demo, newsroom=None)  # a seed's would be unknown to `predict`
    site = gym.make("RecNewsLive-v0", simulator=own_news, readers=30, duration="1d").unwrapped
    laws, utilities, rows = demo.parameters.to_laws()[0], [], []

    def act(observation):
        utilities.append(site.true_utilities())
        return observation["article"][..., 6]

    for _, info in run_site(site, act):
        for row in range(info["requests"]):
            columns = {
                "user_id": site._site.first_member + info["readers"][row],
                "time": to_datetimes(info["request_time"][row]),
                "item_id": info["slate_articles"][row],
                "clicked": info["slate_clicks"][row],
                "position": np.arange(1, 11),
                "truth": engine_probabilities(laws, utilities[-1][row, info["slate"][row]]),
            }
            rows.append(pd.DataFrame(columns))
    table = pd.concat(rows).sort_values(["time", "position"])
    assert demo.predict(table)["probability"].to_numpy() == pytest.approx(table["truth"], rel=1e-5)


def test_predict_equals_the_engine_in_a_fitted_world(demo_log, fitted):
    """Walk a blank engine reader through one logged reader's requests, with the inferred taste,
    and with the forecast of appeal in place of the timeline's, which has hindsight."""
    evidence, _ = gather_evidence(fitted, demo_log.before("2026-01-12"))
    events, laws, timeline = evidence.events, fitted.laws, fitted.timeline
    appeal, late_appeal = evidence.appeal(fitted.appeal_network, timeline.ticks, timeline.article)
    news = replace(timeline, appeal=appeal, late_appeal=late_appeal).to_news(50)
    laws["pair_spread"] = 0  # which no prediction can know
    requests = np.flatnonzero(events.reader == np.bincount(events.reader).argmax())
    terms = evidence.terms(logged_choices(events, requests))
    taste = terms.infer_taste(laws, evidence.utilities(laws, fitted.appeal_network, terms), False)
    predicted = fitted.predict(demo_log)["probability"].to_numpy()
    crowd = engine.new_crowd(laws, np.zeros(1, engine.MEMBER), 1, 1, 50)
    scratch = crowd.scratch[0]
    for number, request in enumerate(requests):
        time, shown = events.time[request], slice(*events.offsets[request : request + 2])
        articles, topics = events.article[shown], events.topic[events.article[shown]]
        if number % 20 == 1:
            earlier = evidence.terms(logged_choices(events, requests[:number])).affinities
            affinity = earlier.per_trait(fitted.trait_model.weights)[0]
            crowd.population["affinity"][0, : len(affinity)] = affinity
            crowd.minds["time"] = time
            engine.set_mood(crowd, 0, scratch)
            scratch["taste"][topics] = taste.taste[slice(*terms.walk.offsets[number:][:2])]
            start, stop = news.offsets[int(time // TICK) - news.first_tick :][:2]
            live = list(news.stories["article"][start:stop])
            rows = [start + live.index(article) for article in articles]
            utilities = [engine.story_utility(crowd, news, 0, row, scratch) for row in rows]
            expected = engine_probabilities(laws[0], utilities)
            assert predicted[shown] == pytest.approx(expected, rel=1e-4)
        feedback = events.clicked[shown], events.read_time[shown]
        engine.record_request(crowd.profiles[0], time, articles, topics, *feedback)
    assert len(requests) > 100
    assert np.ptp(taste.taste) > 0.5


def test_every_parameter_is_marked(demo, fitted):
    assert set(sources(demo).values()) == {"assumed"}
    assert set(sources(fitted)) == {*TABLES, *Parameters.model_fields} - {
        "click_share",
        "exposure_exponent",
    }
    assert sources(fitted)["position_decay"] == sources(fitted)["taste"] == "fitted"
    assert sources(fitted)["background_readers"] == sources(fitted)["taste_turnover"] == "assumed"


def test_a_log_of_clicked_requests_is_calibrated_to_the_assumed_share(demo_log):
    rows = demo_log.before("2026-01-09").impressions.drop(columns=["position", "propensity"])
    rows = rows[rows.groupby("request_id")["clicked"].transform("any")]
    world = recgym.fit(rows, assume={"click_share": 0.2, "already_read": -5})
    simulated = world.simulate_log(readers=500, duration="4d")
    assert simulated.groupby("request_id")["clicked"].any().mean() == pytest.approx(0.2, abs=0.02)
    assert simulated["clicked"].sum() == pytest.approx(rows["clicked"].sum(), rel=0.25)
    assert world.predict(rows)["probability"].sum() == pytest.approx(
        rows["clicked"].sum(), rel=0.03
    )
    assert world.parameters.already_read == -5
    for name in (
        "click_share",
        "base_utility",
        "position_decay",
        "already_read",
        "disappointment",
    ):
        assert sources(world)[name] == "assumed"


def test_a_thin_log_fits_with_more_assumed_and_runs_for_days():
    world = recgym.fit(thin_log())
    assert {sources(world)[name] for name in ("return_rates", "daily_rhythm", "churn")} == {
        "assumed"
    }
    results = recgym.evaluate(lambda observation: observation["mask"], world, readers=50, seeds=1)
    assert 0 < results.set_index("metric")["value"]["ctr"] < 0.2


def test_a_seed_fixes_the_fit(quick_fit):
    first, again, other = (recgym.fit(thin_log(), seed=seed).timeline.appeal for seed in (3, 3, 4))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (thin_log(99).drop(columns="clicked")[::30], {}, "too few of them"),
        (thin_log().assign(clicked=0), {}, "has 0 clicks"),
        (thin_log(hours=99).eval("time = time - time % 86400"), {}, "no time of day"),
        (thin_log().assign(time=lambda rows: rows["time"] + rows.index % 3 / 99), {}, "request_id"),
        (thin_log(hours=0.5), {}, "less than an hour"),
        (thin_log(), {"assume": {"chrun": 0.1}}, "Did you mean 'churn'"),
        (thin_log(), {"assume": {"click_share": 0.1}}, "only if, the log kept only"),
        (thin_log(), {"assume": {"bounce_aversion": 2}}, "no effect, since .* no 'read_time'"),
        (thin_log(), {"assume": {"leave_after_skip": 0}}, "visits never end"),
        (thin_log(), {"seed": -1}, "seed"),
    ],
)
def test_what_cannot_be_fitted_says_why(log, options, message):
    with pytest.raises(RecgymError, match=message):
        recgym.fit(log, **options)


def test_a_synthetic_world_refuses_to_predict_a_foreign_log():
    with pytest.raises(RecgymError, match="fit a world first"):
        recgym.load_simulator(SMALL_WORLD).predict(thin_log())
