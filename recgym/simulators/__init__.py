"""The world: its parameters, compiled dynamics, fitting and storage."""

from recgym.simulators.loading import SimulatorLike, load_simulator
from recgym.simulators.world import Simulator

__all__ = ["Simulator", "SimulatorLike", "load_simulator"]
