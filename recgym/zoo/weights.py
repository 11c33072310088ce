"""A model as JSON and arrays, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from recgym.zoo.ranking import Inputs, RankingModel
from recgym.zoo.registry import build

_PREFIX = "network."


def export(model: RankingModel) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    # As pairs, because the order of the fields matters, and a JSON object has none.
    inputs = {
        name: list(value.items()) if isinstance(value, dict) else value
        for name, value in asdict(model.inputs).items()
    }
    settings = model.settings.model_dump(mode="json", exclude_unset=True)
    arrays = {_PREFIX + name: value.cpu().numpy() for name, value in model.state_dict().items()}
    return {"inputs": inputs, "settings": settings}, arrays


def restore(name: str, about: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> RankingModel:
    inputs: dict[str, Any] = {
        key: dict(value) if isinstance(value, list) else value
        for key, value in about["inputs"].items()
    }
    with torch.random.fork_rng(devices=[]):
        model = build(name, Inputs(**inputs), **about["settings"])
    state = {key: torch.tensor(arrays[_PREFIX + key]) for key in model.state_dict()}
    for key in state.keys() & dict(model.named_buffers()).keys():  # their shapes follow the data
        owner, _, buffer = key.rpartition(".")
        setattr(model.get_submodule(owner), buffer, state[key])
    model.load_state_dict(state)
    return model.eval()
