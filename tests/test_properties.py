"""What must hold for any log and any action, tried on random ones."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD, assert_same

import recgym
from recgym import RecgymError, read_log, storage
from recgym.features.events import encode
from recgym.features.replay import replay, shown_in
from recgym.logs import tables

SEEDS = range(8)
IDS = ["request_id", "user_id", "item_id"]
TOPICS = ["a", "b", "c"]
SPELLINGS = [
    lambda ids: "N" + ids.astype(str),
    lambda ids: ids.astype(str).str.zfill(12),
    lambda ids: ids - 500,
    lambda ids: ids + (2**63 - 10_000),
    lambda ids: ids.astype("uint64") + np.uint64(2**63),
    lambda ids: ids.astype(float),
    lambda ids: ids.astype("category"),
]


def random_table(rng):
    """With tied times, repeated articles, topics that change, and some of the optional columns."""
    sizes = rng.integers(1, 7, rng.integers(20, 80))
    request = np.repeat(rng.permutation(len(sizes)), sizes)
    rows, seconds = len(request), rng.choice(rng.integers(0, 3 * 86_400, 40), len(sizes))
    table = pd.DataFrame(
        {
            "request_id": request,
            "user_id": rng.integers(0, 12, len(sizes))[request],
            "item_id": rng.integers(0, 25, rows),
            "time": pd.Timestamp("2026-01-13") + pd.to_timedelta(seconds[request], "s"),
            "clicked": rng.integers(0, 2, rows),
            "position": rng.integers(1, 9, rows),
            "propensity": rng.uniform(0.01, 1, rows),
            "read_time": rng.integers(0, 400, rows) / 4,
            "topic": rng.choice(TOPICS, rows),
        }
    )
    optional = ["request_id", "position", "propensity", "read_time"]
    return table.drop(columns=[name for name in optional if rng.random() < 0.3])


def assert_same_log(first, second):
    pd.testing.assert_frame_equal(first.impressions, second.impressions, check_exact=True)
    pd.testing.assert_frame_equal(first.articles, second.articles)


def features_of(log):
    events = encode(log, TOPICS)
    return replay(events, shown_in(events, np.arange(len(events.time))))[0]._asdict()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_log_survives_a_round_trip(tmp_path, seed):
    table = random_table(np.random.default_rng(seed))
    log = read_log(table.assign(user_id=SPELLINGS[seed % len(SPELLINGS)](table["user_id"])))
    rows = log.impressions
    rows.to_csv(tmp_path / "log.csv.gz", index=False)
    rows.to_parquet(tmp_path / "log.parquet")
    lines = (json.dumps(row, default=str) + "\n" for row in rows.to_dict("records"))
    (tmp_path / "log.jsonl").write_text("".join(lines))
    for source in (rows, *tmp_path.iterdir()):
        assert_same_log(read_log(source, articles=log.articles), log)


@pytest.mark.parametrize("seed", SEEDS)
def test_row_order_and_batch_size_change_nothing(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    log = read_log(table)
    monkeypatch.setattr(tables, "BATCH_ROWS", int(rng.integers(10, 60)))
    shuffled = read_log(table.sample(frac=1, random_state=rng))
    assert_same_log(shuffled, log)
    assert shuffled.summary() == log.summary()
    assert len(log.impressions) + sum(log.dropped.values()) == len(table)


@pytest.mark.parametrize("seed", SEEDS)
def test_clicks_in_a_table_of_their_own_change_nothing(seed):
    log = read_log(random_table(np.random.default_rng(seed)))
    rows = log.impressions
    shown = rows.drop(columns=["clicked", "read_time"], errors="ignore")
    clicks = rows[rows["clicked"] == 1].drop(columns=["clicked", "user_id", "time"])
    assert_same_log(read_log(shown, clicks=clicks, articles=log.articles), log)


@pytest.mark.parametrize("seed", range(len(SPELLINGS)))
def test_id_spelling_changes_no_feature(seed):
    table = random_table(np.random.default_rng(seed))
    respelled = table.assign(
        **{name: SPELLINGS[seed](table[name]) for name in IDS if name in table}
    )
    assert_same(features_of(read_log(respelled)), features_of(read_log(table)))


@pytest.mark.parametrize("seed", SEEDS)
def test_later_events_change_no_earlier_feature(seed):
    rng = np.random.default_rng(seed)
    table = random_table(rng)
    moment = table["time"].quantile(rng.uniform(0.3, 0.9), "nearest")
    earlier, whole = read_log(table[table["time"] < moment]), read_log(table)
    assert_same_log(whole.before(moment), earlier)
    later = features_of(whole)
    for group, values in features_of(earlier).items():
        assert_same(values, later[group][: len(values)])


def any_action(rng, space):
    """Legal, but with ties, repeats and extremes."""
    action = space.sample()
    if space.dtype.kind == "f":
        return action.round(rng.integers(0, 3)) * np.float32(rng.choice([0, 1, 1e-38, 3e38]))
    return action if rng.random() < 0.5 else np.full_like(action, action.max())


@pytest.mark.parametrize("face", ["vector", "live"])
@pytest.mark.parametrize("action", ["scores", "slate", "item"])
def test_observations_stay_in_their_spaces(fitted, face, action):
    rng = np.random.default_rng(0)
    for world in (SMALL_WORLD, fitted):
        settings = {"simulator": world, "action": action, "num_candidates": rng.integers(10, 60)}
        if face == "vector":
            env = gym.make_vec("RecNews-v0", 16, horizon="30d", **settings)
        else:
            env = gym.make("RecNewsLive-v0", readers=60, duration="30d", **settings)
        env.action_space.seed(0)
        env.reset(seed=0)
        for _ in range(400):
            observation, reward, *_ = env.step(any_action(rng, env.action_space))
            assert observation in env.observation_space
            assert np.isfinite(reward).all()


@pytest.mark.parametrize("action", ["slate", "item"])
@pytest.mark.parametrize("index", [-1, 50, 2**31, 2**32 + 1, -(2**63), 2**64 - 1, 1e300, np.inf])
def test_no_stray_index_in_an_action_is_played(action, index):
    settings = {"simulator": SMALL_WORLD, "action": action}
    for env in (
        gym.make("RecNews-v0", disable_env_checker=True, **settings),
        gym.make_vec("RecNews-v0", 3, **settings),
        gym.make("RecNewsLive-v0", readers=50, disable_env_checker=True, **settings),
    ):
        env.reset(seed=0)
        with pytest.raises(RecgymError):
            env.step(np.full(env.action_space.shape, index))


def test_no_stray_index_in_a_saved_world_is_loaded(tmp_path, fitted):
    """The checksums are made anew, as whoever crafted such a file would."""
    fitted.save(tmp_path / "sound")
    settings, arrays = storage.load(tmp_path / "sound", "simulator")
    indices = [
        name for name in arrays if name.endswith((".article", ".reader", ".topic", ".offsets"))
    ]
    assert len(indices) >= 3
    rng = np.random.default_rng(0)
    for name in indices:
        for stray in (-1, 2**31 - 1):
            damaged = arrays[name].copy()
            damaged[rng.integers(len(damaged))] = stray
            storage.save(tmp_path / "stray", "simulator", settings, arrays | {name: damaged})
            with pytest.raises(RecgymError, match="damaged"):
                recgym.load_simulator(tmp_path / "stray")
