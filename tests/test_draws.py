"""Each seed is another plausible site."""

import gc
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL_WORLD, run_site

import recgym
from recgym import RecgymError
from recgym.config import DAY, HOUR
from recgym.envs import RecNewsLiveEnv
from recgym.experiments.assumptions import change_world
from recgym.features.articles import TICK
from recgym.simulators import draws
from recgym.simulators.posterior import Posterior


@pytest.fixture(scope="module")
def small():
    return recgym.load_simulator(SMALL_WORLD)


@pytest.fixture(scope="module")
def unsure(small):
    """With errors, as a fitted world has them, and with no recipe for later news."""
    errors = np.full_like(small.timeline.appeal, 0.5)
    population = small.population.copy()
    population["taste_error"] = 0.3
    return replace(
        small,
        timeline=replace(small.timeline, appeal_error=errors),
        population=population,
        posterior=Posterior(standard_errors={"position_decay": 0.1}),
        newsroom=None,
    )


def test_a_seed_draws_the_articles_born_from_today_on(demo):
    own, (first, second) = demo.timeline, (demo.draw(seed).timeline for seed in (0, 1))
    for drawn in (first, second):
        is_old = drawn.born[drawn.article] < demo.today
        rows = own.find(drawn.ticks[is_old], drawn.article[is_old])
        assert np.array_equal(np.sort(rows), np.flatnonzero(own.born[own.article] < demo.today))
        assert np.array_equal(own.appeal[rows], drawn.appeal[is_old])
        assert drawn.article[~is_old].min() >= len(own.born)
        assert len(drawn.article) == pytest.approx(len(own.article), rel=0.002)
        assert drawn.appeal.mean() == pytest.approx(own.appeal.mean(), abs=0.1)
        assert drawn.appeal.std() == pytest.approx(own.appeal.std(), rel=0.05)
    new = slice(-2000, None)
    assert abs(np.corrcoef(first.topic[new], second.topic[new])[0, 1]) < 0.1
    assert np.array_equal(demo.draw().timeline.appeal, own.appeal)


def test_a_saved_or_changed_world_draws_as_it_should(small, tmp_path):
    small.save(tmp_path)
    drawn = small.draw(5).timeline
    assert np.array_equal(recgym.load_simulator(tmp_path).draw(5).timeline.appeal, drawn.appeal)
    sharper = change_world(small, {"candidates": 2}).draw(5).timeline
    np.testing.assert_allclose(sharper.exposure, drawn.exposure**2, rtol=1e-5)
    with pytest.raises(RecgymError, match="whole number"):
        small.draw(-1)


def test_within_a_log_only_the_hidden_truth_is_drawn(unsure):
    sites = [unsure.draw(seed) for seed in range(20)]
    for site in sites:
        assert np.array_equal(site.timeline.article, unsure.timeline.article)
        assert not site.timeline.appeal_error.any()
    surprises = np.array([site.timeline.appeal - unsure.timeline.appeal for site in sites])
    assert surprises.std(axis=0).mean() == pytest.approx(0.5, rel=0.1)
    assert abs(surprises.mean()) < 0.05
    assert np.std([site.population["appetite"] for site in sites], axis=0).mean() > 0.25
    assert 0.05 < np.std([site.parameters.position_decay for site in sites]) < 0.15
    live = RecNewsLiveEnv(unsure, readers=10, duration="1h")
    live.reset(seed=7)
    assert live.draw.parameters == sites[7].parameters != sites[8].parameters


def test_a_copied_article_has_a_truth_of_its_own(unsure):
    sure = replace(unsure.timeline, appeal_error=np.zeros_like(unsure.timeline.appeal))
    period = unsure.end, unsure.end + 6 * DAY
    drawn, mean = (
        world.draw(1).news(*period) for world in (unsure, replace(unsure, timeline=sure))
    )
    surprises = np.zeros(len(drawn.born))
    surprises[drawn.article] = drawn.appeal - mean.appeal
    copies = surprises[len(sure.born) :]
    assert len(np.unique(copies.round(4))) > 0.9 * len(copies) > 100


@pytest.mark.parametrize("days", [2, 3, 7])
def test_seeds_differ_past_a_log_and_together_stand_for_all_of_it(days):
    recipe = SMALL_WORLD | {"timeline": f"{days}d", "log": f"{days}d"}
    world = replace(recgym.load_simulator(recipe), newsroom=None)
    means = []
    for seed in range(24):
        news = world.draw(seed).news(world.end + 3 * DAY, world.end + 3 * DAY)
        means.append(float(news.appeal.mean()))
    assert len(np.unique(np.round(means, 4))) > 12
    is_source = world.timeline.born[world.timeline.article] >= world.start + DAY
    is_fresh = world.timeline.ticks * TICK == world.timeline.born[world.timeline.article]
    quality = world.timeline.appeal[is_source & is_fresh].mean()
    staleness = 0.5 * np.log1p(np.arange(0, DAY, TICK) / HOUR).mean()
    assert np.mean(means) == pytest.approx(quality - staleness, abs=0.15)


def test_agents_share_a_seeds_background_and_no_other_is_made_or_kept(monkeypatch, tmp_path):
    simulate, made, alive = draws.simulate_background, [], []

    def watch(*arguments):
        background = simulate(*arguments)
        gc.collect()
        alive.append(sum(reference() is not None for reference in made))
        made.append(weakref.ref(background))
        assert len(background.timeline.offsets) - 1 == (2 * DAY + 2 * HOUR) // TICK
        return background

    monkeypatch.setattr(draws, "simulate_background", watch)
    scenario = {"simulator": SMALL_WORLD | {"log": "3d"}, "env": {"readers": 20}, "seeds": 3}
    scenario |= {"warm_up": "1h", "duration": "1h", "agents": ["random", "trending", "logged"]}
    recgym.run(scenario, out=tmp_path, progress=False, workers=1)
    assert alive == [0, 0, 0]


def serve(site, agent, seed):
    for observation, info in run_site(site, agent.act, seed):
        agent.learn(observation, info)


MEMORISER = """
import numpy as np

class Memoriser:
    def __init__(self):
        self.shown = np.zeros(5000)

    def score(self, observation):
        return self.shown[observation["candidates"]]

    def learn(self, observation, info):
        np.add.at(self.shown, info["slate_articles"], 1)
"""


def test_an_agent_keeps_what_it_knows_of_real_articles_alone(small, tmp_path):
    (tmp_path / "memoriser.py").write_text(MEMORISER)
    site = RecNewsLiveEnv(small, readers=50, duration="12h")
    agent = recgym.make_agent(f"{tmp_path / 'memoriser.py'}:Memoriser", site)
    serve(site, agent, 0)
    agent.save(tmp_path / "saved")
    loaded = recgym.load_agent(tmp_path / "saved", site, trust_code=True)

    def known(agent, seed):
        """The shares of the real and of the drawn candidates that it has seen."""
        steps = [(seen["candidates"], agent.score(seen)) for seen, _ in run_site(site, agent, seed)]
        articles, scores = (np.concatenate(part) for part in zip(*steps, strict=True))
        is_drawn = articles >= len(small.timeline.born)
        return (scores[~is_drawn & (articles > 0)] > 0).mean(), (scores[is_drawn] > 0).mean()

    real, drawn = known(loaded, 0)
    assert min(real, drawn) > 0.1
    assert known(loaded, 1)[0] > 0.1
    assert known(loaded, 1)[1] == known(agent, 1)[1] == 0
    agent.own.shown[: len(small.timeline.born)] = 0  # so that it shows other articles
    serve(site, agent, 1)
    assert known(agent, 1)[1] > 0.1
    assert known(agent, 2)[1] == 0


def test_a_trained_agents_embeddings_of_drawn_articles_are_never_used_again(small):
    agent = recgym.train("fm", small, readers=50, duration="6h", warm_up="1h", progress=False)
    site = RecNewsLiveEnv(small, readers=50, duration="7h")
    agent.attach(site)
    *_, (seen, _) = run_site(site, agent)
    real, before = len(small.timeline.born), agent.score(seen)
    assert seen["candidates"].max() >= real
    tables = [w.data for name, w in agent.network.named_parameters() if ".candidates." in name]
    for table in tables:
        table[real : agent.catalogue.first_unseen] += 1
    assert np.array_equal(agent.score(seen), before)
    for table in tables:
        table[1:real] += 1
    assert not np.array_equal(agent.score(seen), before)


def test_a_synthetic_world_refuses_to_predict_another_seeds_articles(small, tmp_path):
    scenario = {"simulator": SMALL_WORLD, "env": {"readers": 30}, "seeds": 1, "agents": ["logged"]}
    scenario |= {"warm_up": "1h", "duration": "6h"}
    recgym.run(scenario, out=tmp_path, export="log", progress=False, workers=1)
    (exported,) = tmp_path.rglob("impressions.parquet")
    with pytest.raises(RecgymError, match="export included"):
        small.predict(exported)


def test_an_agent_of_format_1_runs_under_every_seed_and_past_all_that_it_has_met():
    folder = Path(__file__).with_name("format_1")
    site = RecNewsLiveEnv(folder, readers=20, duration="1d", events={"at": "1h", "news_burst": {}})
    agent = recgym.load_agent(folder, site)
    met, real = agent.catalogue.first_unseen, len(site.simulator.timeline.born)
    for seed in (0, 1):
        steps = [info for _, info in run_site(site, agent, seed)]
        assert max(info["slate_articles"].max() for info in steps) >= real
        assert real + agent.article_shift == met
