"""A trained model, with what it needs of its data in order to recommend."""

from dataclasses import dataclass, fields, is_dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit

from recgym import storage
from recgym.errors import RecgymError
from recgym.features.events import Events
from recgym.zoo import weights
from recgym.zoo.data.impressions import Impressions
from recgym.zoo.data.interactions import Interactions
from recgym.zoo.data.libfm import Layout, read_lines
from recgym.zoo.data.posts import Posts
from recgym.zoo.ranking import RankingModel
from recgym.zoo.training import Training, check_device

KIND = "model"
_RECORDS = {
    record.__name__: record for record in (Events, Impressions, Interactions, Layout, Posts)
}


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    name: str
    network: RankingModel
    training: Training
    data: Any
    scores: dict[str, float]
    """On the held-out test data."""
    epochs: int
    """How many were behind the weights that were kept."""

    def recommend(self, user: Any = None, k: int = 10, **post: Any) -> pd.DataFrame:
        """The best `k` items that a user has not taken, as `item_id` (text) and `score`.

        The tag models take a `text` or an `image`, and give tags.
        """
        if not isinstance(k, Integral) or k < 1:
            raise RecgymError(f"k must be a whole number from 1, not {k!r}.")
        for key in post.keys() - ({"text", "image"} if isinstance(self.data, Posts) else set()):
            raise RecgymError(f"'{self.name}' takes no {key}.")
        ids, scores = self.data.recommend(self.network, self.training, user, **post)
        best = np.argsort(-scores, kind="stable")[:k]
        return pd.DataFrame({"item_id": ids[best], "score": scores[best]})

    def predict(self, file: str | Path) -> np.ndarray:
        """For a model of libFM data: the click probability, or the rating, of each line."""
        if not isinstance(self.data, Layout):
            raise RecgymError("predict() scores libFM lines. For this data, use recommend().")
        scores = self.data.rows(read_lines(Path(file).expanduser())).score(self.network)
        return expit(scores) if self.data.mean_rating is None else scores + self.data.mean_rating

    def save(self, folder: str | Path) -> None:
        """Write JSON and safetensors. They hold the data's ids and events, and the weights."""
        network, arrays = weights.export(self.network)
        about = {"name": self.name, "scores": self.scores, "epochs": self.epochs}
        about |= {"network": network, "training": self.training.model_dump(mode="json")}
        storage.save(
            Path(folder).expanduser(), KIND, about | {"data": _pack(self.data, arrays)}, arrays
        )

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {value:.4f}" for name, value in self.scores.items())
        return f"<Trained {self.name!r}: {scores}>"


def load(folder: str | Path, device: str | torch.device = "cpu") -> Trained:
    folder, device = Path(folder).expanduser(), check_device(device)
    saved, arrays = storage.load(folder, KIND)
    try:
        network = weights.restore(saved["name"], saved["network"], arrays).to(device)
        training, data = (
            Training.parse(saved["training"], str(folder)),
            _unpack(saved["data"], arrays),
        )
        return Trained(saved["name"], network, training, data, saved["scores"], saved["epochs"])
    except (KeyError, TypeError, AttributeError, RuntimeError):
        raise RecgymError(f"{folder} is damaged: its settings do not fit its weights.") from None


def _pack(value: Any, arrays: dict[str, np.ndarray], path: str = "data") -> Any:
    """JSON for a record, whose numeric arrays are added to `arrays`."""
    if is_dataclass(value):
        parts = {
            field.name: _pack(getattr(value, field.name), arrays, f"{path}.{field.name}")
            for field in fields(value)
        }
        return {"record": type(value).__name__, "fields": parts}
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == object:
        return value.tolist()
    arrays[path] = value
    return {"array": path}


def _unpack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(value, dict):
        return np.array(value, object) if isinstance(value, list) else value
    if "array" in value:
        return np.array(arrays[value["array"]])
    parts = {name: _unpack(part, arrays) for name, part in value["fields"].items()}
    return _RECORDS[value["record"]](**parts)
