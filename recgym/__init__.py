"""Turn a news site's click log into a Gymnasium environment, and compare recommenders in it.

Importing the package registers the environments. Everything else loads on first use, so that
`gym.make` pays for neither torch nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from recgym.errors import RecgymError

if TYPE_CHECKING:
    from recgym import sb3, zoo
    from recgym.agents import load_agent, make_agent
    from recgym.experiments import evaluate, run, train
    from recgym.experiments.backtests import backtest
    from recgym.experiments.estimates import estimate
    from recgym.experiments.returns import benchmark
    from recgym.experiments.validation import validate
    from recgym.logs import Log, read_log
    from recgym.simulators import Simulator, load_simulator
    from recgym.simulators.draws import DYNAMICS_VERSION
    from recgym.simulators.fitting import fit

__version__ = "0.1.0"
__all__ = [
    "DYNAMICS_VERSION",
    "Log",
    "RecgymError",
    "Simulator",
    "backtest",
    "benchmark",
    "estimate",
    "evaluate",
    "fit",
    "load_agent",
    "load_simulator",
    "make_agent",
    "read_log",
    "run",
    "sb3",
    "train",
    "validate",
    "zoo",
]

_HOMES = {
    "Log": "logs",
    "read_log": "logs",
    "Simulator": "simulators",
    "load_simulator": "simulators",
    "DYNAMICS_VERSION": "simulators.draws",
    "fit": "simulators.fitting",
    "load_agent": "agents",
    "make_agent": "agents",
    "estimate": "experiments.estimates",
    "backtest": "experiments.backtests",
    "benchmark": "experiments.returns",
    "evaluate": "experiments",
    "run": "experiments",
    "train": "experiments",
    "validate": "experiments.validation",
}


def __getattr__(name: str) -> Any:
    if name in ("sb3", "zoo"):
        return import_module(f"recgym.{name}")
    if name in _HOMES:
        return getattr(import_module(f"recgym.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'recgym' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


gymnasium.register(
    "RecNews-v0",
    entry_point="recgym.envs:RecNewsEnv",
    vector_entry_point="recgym.envs:RecNewsVectorEnv",
)
gymnasium.register("RecNewsLive-v0", entry_point="recgym.envs:RecNewsLiveEnv")
