"""Recommender models in PyTorch. The zoo knows nothing of worlds or environments."""

from typing import Any

from gymnasium import spaces

from recgym.errors import RecgymError, suggest
from recgym.zoo.interaction import DIN, DeepFM
from recgym.zoo.ranking import Inputs, RankingModel
from recgym.zoo.sequential import GRU4Rec

__all__ = ["MODELS", "Inputs", "RankingModel", "build", "find"]

MODELS: dict[str, type[RankingModel]] = {"deepfm": DeepFM, "din": DIN, "gru4rec": GRU4Rec}


def find(name: str) -> type[RankingModel]:
    if name not in MODELS:
        raise RecgymError(f"Unknown model '{name}'. {suggest(name, MODELS)}")
    return MODELS[name]


def build(name: str, inputs: Inputs | spaces.Space, **settings: Any) -> RankingModel:
    """An untrained model for an environment's observation space, or for any other `Inputs`."""
    model = find(name)
    if not isinstance(inputs, Inputs):
        inputs = Inputs.from_space(inputs)
    return model(inputs, model.Settings.parse(settings, f"model '{name}'"))
