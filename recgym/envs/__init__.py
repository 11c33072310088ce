"""The Gymnasium faces of a world."""

from recgym.envs.live import RecNewsLiveEnv
from recgym.envs.single import RecNewsEnv
from recgym.envs.vector import RecNewsVectorEnv

__all__ = ["RecNewsEnv", "RecNewsLiveEnv", "RecNewsVectorEnv"]
