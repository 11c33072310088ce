import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL_WORLD, run_site

from recgym import RecgymError
from recgym.features.articles import TICK
from recgym.features.columns import ACTIVENESS_COLUMN, COLUMNS


def newest(observation):
    return -observation["article"][..., 0]


def requests_of(act=newest, seed=0, **settings):
    rows = [
        (info["readers"][row], info["request_time"][row], *info["slate_clicks"][row])
        for _, info in run_site(gym.make("RecNewsLive-v0", **settings), act, seed)
        for row in range(info["requests"])
    ]
    return pd.DataFrame(sorted(rows)).rename(columns={0: "reader", 1: "time"})


def test_steps_keep_to_the_specification():
    site = gym.make("RecNewsLive-v0", readers=300, duration="12h", render_mode="ansi").unwrapped
    clock, waiting = site.start, None
    for observation, info in run_site(site, newest):
        served = info["requests"]
        readers, times = info["readers"][:served], info["request_time"][:served]
        assert observation in site.observation_space
        assert len(set(readers)) == served == observation["mask"].any(1).sum() > 0
        assert not any(group[served:].any() for group in observation.values())
        assert waiting is None or np.array_equal(waiting, info["readers"])
        assert len(set(times // TICK)) == 1
        assert clock <= times.min() <= times.max() < site.end
        assert info["clicks"] == info["slate_clicks"].sum()
        assert info["reward"] == pytest.approx(info["clicks"] + 0.05 * info["activeness"].sum())
        clock, waiting = info["time"], info["waiting"]
    assert clock == site.end
    assert site.render().count("Reader") == served


def test_threads_and_batch_size_change_nothing():
    settings = {"readers": 40_000, "duration": "20min", "start": "2026-01-07 07:00"}
    first = requests_of(**settings, batch_size=1024, threads=1)
    assert first.equals(requests_of(**settings, batch_size=1024, threads=2))
    assert first.equals(requests_of(**settings, batch_size=37))
    assert not first.equals(requests_of(**settings, seed=1))


def test_agents_under_one_seed_meet_the_same_readers():
    runs = [
        requests_of(act, readers=200, duration="1d") for act in (newest, lambda seen: -newest(seen))
    ]
    first_visits = [run.groupby("reader")["time"].min() for run in runs]
    assert first_visits[0].equals(first_visits[1])
    assert not runs[0].equals(runs[1])


def test_an_agents_exposure_reaches_the_counters_but_not_appeal():
    def observe_after_pushing(sign):
        site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, duration="8h").unwrapped
        features = {}

        def act(observation):
            truth = site.true_utilities()
            for row, reader in enumerate(site._site.waiting):
                if observation["reader"][row, ACTIVENESS_COLUMN] == np.float32(
                    0.82
                ):  # a first request
                    shown = observation["article"][row, :, COLUMNS["article"].index("shown_1h")]
                    features[reader] = observation["candidates"][row], shown, truth[row]
            return sign * (observation["candidates"] % 2)

        list(run_site(site, act))
        return (np.concatenate(part) for part in zip(*features.values(), strict=True))

    articles, when_odd_pushed, utility = observe_after_pushing(1)
    _, when_even_pushed, same_utility = observe_after_pushing(-1)
    assert (when_odd_pushed - when_even_pushed)[articles % 2 == 1].mean() > 0.5
    assert np.array_equal(utility, same_utility)


def test_padding_rows_are_ignored_and_real_ones_checked():
    site = gym.make("RecNewsLive-v0", readers=50, duration="1d")
    observation, _ = site.reset(seed=0)
    with pytest.raises(RecgymError, match="NaN in row 0"):
        site.step(np.full((16, 50), np.nan))
    assert site.step(np.where(observation["mask"], 0, np.nan))[4]["requests"] > 0


def test_a_site_that_nobody_visits_ends_at_once():
    site = gym.make("RecNewsLive-v0", readers=1, duration="1s")
    assert [info["requests"] for _, info in run_site(site, newest)] == [0]
