"""What can serve a site. Each gives the desk a rule for the coming hour."""

from copy import deepcopy

import numpy as np
from desk import MAX_ARTICLES, RULE, SLATE
from formulas import weights_of

from recgym.agents.memory import ReplayMemory
from recgym.agents.ranking import RankingAgent
from recgym.agents.recipes import agent_settings
from recgym.envs.feed import Feed
from recgym.features.events import Events


class Fixed:
    """A formula, which may also weigh the readers' true utility under the name `insight`."""

    def __init__(self, formula):
        rule = self._rule = np.zeros((), RULE)
        rule["article"], rule["pair"] = weights_of(formula, "article"), weights_of(formula, "pair")
        rule["noise"], rule["insight"] = formula.get("noise", 0), formula.get("insight", 0)

    def rule(self, tick):
        return self._rule


class Learner:
    """recgym's `lr`. Its score is linear and changes only on the hour, so the desk can apply it
    between updates, which is many times as quick as asking the agent for each batch."""

    def __init__(self, seed, **settings):
        self.agent = RankingAgent(agent_settings({"extends": "lr", **settings}), Feed(), seed)
        self._rules = {}

    def rule(self, tick):
        """An hour that it has served keeps its rule, so other readers can meet the same model."""
        if tick not in self._rules:
            weights, rule = self.agent.weights(), np.zeros((), RULE)
            for group in ("article", "pair"):
                rule[group] = weights[f"first_order.maps.{group}.weight"][0]
            rule["topics"] = weights["first_order.tables.topics.weight"][:, 0]
            rule["ids"] = weights["first_order.tables.candidates.weight"][:MAX_ARTICLES, 0]
            self._rules[tick] = rule
        return self._rules[tick]

    def pretrain(self, requests, catalogue):
        requests, articles = requests[requests["time"].argsort()], len(catalogue.born)
        self.agent.pretrain(
            Events(
                time=requests["time"].copy(),
                reader=requests["reader"].copy(),
                offsets=SLATE * np.arange(len(requests) + 1),
                article=requests["articles"].ravel(),
                clicked=requests["clicked"].ravel(),
                position=np.tile(np.arange(1, SLATE + 1, dtype=np.int16), len(requests)),
                read_time=requests["read_time"].ravel(),
                born=catalogue.born,
                topic=catalogue.topic,
                topic_from=np.zeros(articles),
                user_ids=np.arange(requests["reader"].max() + 1),
                item_ids=np.arange(articles),
            )
        )

    def learn(self, requests, shown, time):
        """From an hour's requests, as one step of the live site."""
        info = {
            "requests": len(requests),
            "time": time,
            "readers": requests["reader"].astype(np.int64),
            "request_time": requests["time"],
            "slate": np.tile(np.arange(SLATE, dtype=np.int32), (len(requests), 1)),
            "slate_clicks": requests["clicked"].copy(),
        }
        self.agent.learn(shown._asdict(), info)

    def copy(self, rng):
        """With the same knowledge, and other luck in training."""
        memory, twin = self.agent.memory, object.__new__(Learner)
        # Copying an empty memory would touch all of its 200 MB.
        blank = {} if len(memory) else {id(memory): ReplayMemory(len(memory.time), SLATE)}
        twin.agent, twin._rules = deepcopy(self.agent, blank), {}
        twin.agent.rng = rng
        return twin
