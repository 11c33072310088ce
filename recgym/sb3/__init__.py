"""Stable-Baselines3: a batched `VecEnv`, policies that rank, and agents made of them."""

from recgym.sb3.agents import as_agent
from recgym.sb3.policies import RankingPolicy, RankingQPolicy
from recgym.sb3.vec_env import make_vec_env

__all__ = ["RankingPolicy", "RankingQPolicy", "as_agent", "make_vec_env"]
