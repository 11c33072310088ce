"""Recommender models in PyTorch. The zoo knows nothing of worlds or environments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recgym.zoo.ranking import Inputs, RankingModel
from recgym.zoo.registry import MODELS, build, find, find_backbone

if TYPE_CHECKING:
    from recgym.zoo.data.reading import read_data
    from recgym.zoo.evaluation import compare, evaluate, train
    from recgym.zoo.trained import Trained, load

__all__ = [
    "MODELS",
    "Inputs",
    "RankingModel",
    "Trained",
    "build",
    "compare",
    "evaluate",
    "find",
    "find_backbone",
    "load",
    "read_data",
    "train",
]

# Imported on use, so that an agent does not pay for the readers of logs.
_HOMES = {
    "read_data": "data.reading",
    "compare": "evaluation",
    "evaluate": "evaluation",
    "train": "evaluation",
    "Trained": "trained",
    "load": "trained",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"recgym.zoo.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'recgym.zoo' has no attribute {name!r}")
