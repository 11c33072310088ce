import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import SMALL_WORLD, assert_same, run_site
from test_project import blocks

import recgym
from recgym import RecgymError
from recgym.features.events import to_datetimes

EXAMPLES = Path(__file__).parents[1] / "agents"
BRIEFLY = {"readers": 30, "duration": "9h", "warm_up": "1h", "progress": False}


def ctr_of(results):
    return results.query("metric == 'ctr'").groupby("agent")["value"].mean()


def write(folder, text, name="mine.py"):
    (folder / name).write_text(f"import numpy as np\nimport recgym.agents\n{text}\n")
    return folder / name


def test_the_examples_run_in_a_scenario_beside_their_files(tmp_path):
    for name in ("own_agent.py", "production_ranker.py"):
        (tmp_path / name).write_bytes((EXAMPLES / name).read_bytes())
    agents = yaml.safe_load(*blocks("docs/own-agents.md", "yaml"))["agents"]
    agents += ["random", "production_ranker:rank"]
    scenario = {"env": {"readers": 1000}, "duration": "9h", "warm_up": "0s", "seeds": 1}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(scenario | {"agents": agents, "workers": 2}))
    ctr = ctr_of(recgym.run(tmp_path / "mine.yaml", progress=False))
    assert min(ctr["bandit"], ctr["production"], ctr["rank"]) > 1.05 * ctr["random"]


def test_an_edit_to_the_agents_file_is_not_hidden_by_stored_results(tmp_path):
    ctrs = []
    for sign in "+-":
        path = write(tmp_path, f"def rank(rows): return {sign}rows['age']")
        scenario = {"env": {"readers": 200}, "duration": "9h", "warm_up": "0s", "seeds": 1}
        scenario |= {"agents": [f"{path}:rank"], "workers": 1}
        ctrs.append(ctr_of(recgym.run(scenario, out=tmp_path / "out", progress=False))["rank"])
    assert ctrs[0] != ctrs[1]


def test_the_single_file_ppo_beats_trending():
    policy = runpy.run_path(EXAMPLES / "single_file_ppo.py")["train"](steps=40_000)
    trending = recgym.make_agent("trending", gym.make("RecNews-v0"))
    ours = recgym.benchmark(policy.greedy_slates, action="slate", episodes=64)
    assert ours["return"].mean() > 1.2 * recgym.benchmark(trending, episodes=64)["return"].mean()


def test_an_own_agent_is_saved_and_loads_only_with_consent(tmp_path):
    trained = recgym.train(f"{EXAMPLES}/own_agent.py:TopicBandit", out=tmp_path, **BRIEFLY)
    assert trained.own.clicks.sum() > 32
    with pytest.raises(RecgymError, match=r"own_agent.py:TopicBandit.*trust_code=True"):
        recgym.load_agent(tmp_path)
    loaded = recgym.load_agent(tmp_path, trust_code=True)
    seen, _ = gym.make("RecNews-v0").reset(seed=0)
    assert_same(loaded.score(seen), trained.score(seen))
    assert_same(loaded.act(seen, explore=True), trained.act(seen, explore=True))


def test_a_built_in_agent_can_be_subclassed(tmp_path):
    code = "from recgym.agents.drn import DRNAgent\nclass Contrary(DRNAgent):\n"
    path = write(tmp_path, code + "    def _score(self, batch): return -super()._score(batch)")
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD)
    seen, _ = env.reset(seed=0)
    recgym.make_agent({"type": f"{path}:Contrary", "backbone": "din"}, env).save(tmp_path)
    scores = recgym.load_agent(tmp_path, trust_code=True).score(seen)
    assert_same(scores[:9], -recgym.make_agent("drn-din", env).score(seen)[:9])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("(Agent):\n def _score(self, seen): return self.rng.random(seen['mask'].shape)", None),
        ("(TrendingAgent):\n def _score(self, seen): return self.rng.random((1, 50))", None),
        (":\n def score(self, seen): return np.random.rand(1, 50)", None),
        ("(TrendingAgent):\n def _propensities(s, *a): return super()._propensities(*a)", [[1]]),
    ],
)
def test_a_users_code_has_only_the_propensities_that_it_states(code, expected, tmp_path):
    path = write(tmp_path, f"from recgym.agents.baselines import *\nclass Mine{code}")
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD, action="item")
    agent, (seen, _) = recgym.make_agent(f"{path}:Mine", env), env.reset(seed=0)
    assert_same(agent.propensities(seen, [agent.act(seen, explore=True)]), expected)


def test_an_own_agent_that_draws_from_its_rng_gets_one_benchmark_score(tmp_path):
    code = "class Mine:\n    def __init__(self, rng): self.rng = rng\n"
    code += "    def score(self, seen): return self.rng.random(seen['mask'].shape)"
    env = gym.make("RecNews-v0")
    own, built_in = (recgym.make_agent(n, env) for n in (f"{write(tmp_path, code)}:Mine", "random"))
    expected = recgym.benchmark(built_in, episodes=2)
    assert all(recgym.benchmark(own, episodes=2).equals(expected) for _ in range(2))


def test_a_baseline_that_is_given_learn_learns_and_is_not_saved_without_it(tmp_path):
    code = "from recgym.agents.baselines import *\nclass Mine(TrendingAgent):\n    seen = 0\n"
    path = write(tmp_path, code + "    def learn(self, _, info): self.seen += info['requests']")
    agent = recgym.train(f"{path}:Mine", SMALL_WORLD, **BRIEFLY)
    assert agent.seen > 0
    with pytest.raises(RecgymError, match="would lose what it has learned"):
        agent.save(tmp_path)


def test_an_own_agent_keeps_its_feed_and_its_device(tmp_path):
    code = "class Mine:\n    def score(self, seen): ...\n"
    code += "    def __init__(self, feed, device): self.feed, self.device = feed, device"
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, slate_size=3, rules={"unread": True})
    recipe = {"type": f"{write(tmp_path, code)}:Mine", "device": "meta"}
    recgym.make_agent(recipe, site).save(tmp_path)
    own = recgym.load_agent(tmp_path, trust_code=True).own
    assert (own.feed.slate_size, own.device) == (3, "meta")
    with pytest.raises(RecgymError, match="the device that it was saved on"):
        recgym.load_agent(tmp_path, trust_code=True, device="cpu")


@pytest.mark.parametrize(
    "returned",
    [
        "pd.Series(range(999)).loc[rows['item_id']]",
        "rows.set_index('topic')['item_id']",
        "rows.set_index('user_id')['item_id']",
        "rows.groupby('request_id')['item_id'].apply(lambda ids: ids.sort_values())",
        "rows.set_index('age')['item_id']",
    ],
)
def test_a_production_rankers_series_is_matched_to_its_rows_or_refused(returned, tmp_path):
    path = write(tmp_path, f"import pandas as pd\ndef rank(rows): return {returned}")
    wave = {"at": "0s", "new_readers": {"share": 0.5}}  # who have no user_id
    settings = {"readers": 30, "duration": "10h", "events": [wave]}
    site = gym.make("RecNewsLive-v0", simulator=SMALL_WORLD, **settings)
    agent = recgym.make_agent(f"{path}:rank", site)
    if "set_index('age')" in returned:
        with pytest.raises(RecgymError, match="does not say which row"):
            next(run_site(site, agent.act))
        return
    for seen, info in run_site(site, agent.act):
        assert_same(info["slate_articles"], np.sort(seen["candidates"])[:, :-11:-1])


def test_a_production_ranker_gets_the_sites_own_ids(tmp_path, fitted, demo_log):
    code = "tables = []\ndef rank(rows):\n    tables.append(rows)\n"
    code += "    return rows['item_id'].sort_values()"  # the index says which row is which
    recipe = {"type": f"{write(tmp_path, code)}:rank"}
    wave = {"at": "1h", "new_readers": {"share": 0.2}}
    settings = {"simulator": fitted, "readers": 60, "duration": "6h", "events": [wave]}
    with pytest.raises(RecgymError, match=r"Set env\.start to 2026-01-11 18:00:00 or earlier"):
        recgym.make_agent(recipe, gym.make("RecNewsLive-v0", **settings))
    site = gym.make("RecNewsLive-v0", start="2026-01-11 18:00", **settings)
    agent = recgym.make_agent(recipe, site)
    tables, clicks, names = agent.settings.target().__globals__["tables"], {}, {}
    for _, info in run_site(site, agent.act):
        for row, own in tables[-1].groupby("request_id"):
            reader, shown = (
                info["readers"][row],
                fitted.events.item_ids[info["slate_articles"][row]],
            )
            assert shown.astype(int).tolist() == own["item_id"].nlargest(10).tolist()
            assert own["history"].iloc[0] == tuple(clicks.setdefault(reader, [])[-10:])
            assert own["time"].iloc[0] == to_datetimes(info["request_time"][row])
            clicks[reader] += shown[info["slate_clicks"][row] > 0].astype(int).tolist()
            names[reader] = own["user_id"].iloc[0]
    assert {reader >= 60 for reader in names if pd.isna(names[reader])} == {True}
    members = (site.unwrapped._site.first_member + np.arange(60)) % len(fitted.population)
    logged = fitted.events.user_ids[fitted.population["reader"][members]].astype(int)
    assert all(names[reader] == logged[reader] for reader in names if reader < 60)
    rows = pd.concat(tables).merge(demo_log.articles, on="item_id", suffixes=("", "_logged"))
    assert len(rows) == sum(map(len, tables))
    assert (rows["topic"] == rows["topic_logged"].astype("str")).all()


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("None", "must be an array of scores, not None"),
        ("'best'", "must be an array of scores"),
        ("np.zeros(3)", r"has shape \(3,\)"),
        ("np.full(shape, np.nan)", "are NaN"),
    ],
)
def test_a_bad_action_names_the_agent_and_the_cause(returned, message, tmp_path):
    body = f"shape = seen['mask'].shape; return {returned}"
    kinds = [
        f"class Mine:\n    def score(self, seen): {body}",
        f"class Mine(recgym.agents.Agent):\n    def _score(self, seen): {body}",
        f"def Mine(rows): shape = len(rows); return {returned}",
    ]
    for code in kinds:
        recipe = {"name": "mine", "type": f"{write(tmp_path, code)}:Mine"}
        with pytest.raises(RecgymError, match=f"Agent 'mine' returned a bad action.*{message}"):
            recgym.train(recipe, SMALL_WORLD, **BRIEFLY)


def test_mistakes_in_a_recipe_name_their_cause(tmp_path):
    code = "class Mine:\n    def __init__(self, depth, rate=1): ...\n    def score(self, seen): ..."
    code += "\nclass Mute: ...\nclass Bare(recgym.agents.Agent): ..."
    path = write(tmp_path, code + "\nclass Heir(Bare):\n    def score(self, seen): ...")
    env = gym.make("RecNews-v0", simulator=SMALL_WORLD)
    mistakes = {
        "Did you mean 'rate'": {"type": f"{path}:Mine", "depth": 1, "rat": 2},
        "'depth' is missing": {"type": f"{path}:Mine"},
        "Did you mean 'Mine'": {"type": f"{path}:Mien"},
        "needs a method score": {"type": f"{path}:Mute"},
        "needs a method _score": {"type": f"{path}:Bare"},
        "name its method _score": {"type": f"{path}:Heir"},
        "there is no file": {"type": f"{tmp_path}/other.py:Mine"},
        "neither installed nor in": {"type": "no_such_package.agents:Mine"},
        "only in RecNewsLive-v0": {"type": f"{EXAMPLES}/production_ranker.py:rank"},
    }
    for message, recipe in mistakes.items():
        with pytest.raises(RecgymError, match=message):
            recgym.make_agent(recipe, env)
