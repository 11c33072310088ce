"""Agents made ready to meet a log, with or without the world that they come from."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np

from recgym.agents import Agent, AgentLike, load_agent, make_agent
from recgym.agents.base import KIND
from recgym.agents.recipes import agent_settings
from recgym.envs.feed import Feed
from recgym.errors import RecgymError
from recgym.experiments.estimates.choices import fold
from recgym.features.events import Events, commonest_topics, encode
from recgym.logs import Log
from recgym.simulators import Simulator
from recgym.simulators.engine import MEMBER
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import MAX_SLATE_SIZE, REFERENCE_CANDIDATES, Parameters


class LoggedSite(gym.Env):
    """All that an agent asks of a site that it will not act in: its sizes and its catalogue."""

    def __init__(self, log: Log, world: Simulator | None) -> None:
        self._has_world = world is not None
        topics = world.topics if world else commonest_topics(log)
        if not world and not topics and log.candidates is not None and "topic" in log.candidates:
            offered = log.candidates.drop_duplicates("item_id")["topic"].dropna().map(fold)
            topics = commonest_topics(replace(log, articles=offered.astype("str").to_frame()))
        self.events = encode(log, topics, world.events if world else None)
        if world and world.events is None:
            self.events = encode(log, topics, _catalogue_of(world, self.events))
        self.simulator = world or _bare_world(log, self.events, topics)
        slate_size = min(int(np.quantile(self.events.sizes, 0.9)), MAX_SLATE_SIZE)
        self.settings = Feed(
            slate_size=slate_size, num_candidates=max(slate_size, REFERENCE_CANDIDATES)
        )

    def admit(self, agent: AgentLike, seed: int) -> tuple[Agent, bool]:
        """The agent, and whether it has yet to be pre-trained."""
        if isinstance(agent, str | Path) and (Path(agent).expanduser() / f"{KIND}.json").is_file():
            self._require_world(f"The agent saved in {agent} knows articles by their place in")
            return load_agent(agent, self, seed=seed), False
        settings = agent_settings(agent)
        if settings.type == "oracle":
            raise RecgymError("The oracle reads a simulated reader's mind, and cannot score a log.")
        if settings.type == "logged":
            self._require_world("The agent 'logged' is a part of")
        made = make_agent(settings, self, seed=seed)
        return made, made.learns

    def _require_world(self, cause: str) -> None:
        if not self._has_world:
            raise RecgymError(f"{cause} a world. Name that world with --simulator.")


def _catalogue_of(world: Simulator, events: Events) -> Events:
    """For a world that holds no log: its articles, so that they keep their indices."""
    timeline = world.timeline
    names = ["", *map(world.name_article, range(1, len(timeline.born)))]
    return replace(
        events, born=timeline.born, topic=timeline.topic, item_ids=np.array(names, object)
    )


def _bare_world(log: Log, events: Events, topics: list[str]) -> Simulator:
    """The log's catalogue, with no readers and no news to simulate."""
    nothing = np.zeros(0, np.int32)
    catalogue = {"born": events.born, "topic": events.topic}
    return Simulator(
        name=log.name,
        parameters=Parameters(),
        fitted=frozenset(),
        timeline=Timeline.of(0, np.zeros(1, int), article=nothing, exposure=nothing, **catalogue),
        population=np.zeros(0, MEMBER),
        topics=topics,
        today=float(events.time[0]),
        timezone=log.timezone,
        events=events,
    )
