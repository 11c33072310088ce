"""Policies that choose a feed, and learn from what readers do with it."""

from recgym.agents.base import Agent
from recgym.agents.recipes import AgentLike, load_agent, make_agent

__all__ = ["Agent", "AgentLike", "load_agent", "make_agent"]
