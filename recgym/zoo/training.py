"""The one trainer."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import nn

from recgym.config import Config
from recgym.errors import RecgymError
from recgym.zoo.layers import Table
from recgym.zoo.losses import LossName
from recgym.zoo.ranking import Arrays, RankingModel

MAX_HISTORY = 512
_Network = TypeVar("_Network", bound=nn.Module)


class Training(Config):
    """The defaults that apply are in `recgym.zoo.defaults`."""

    epochs: int = Field(1, ge=1, le=100_000)
    patience: int = Field(1, ge=1)
    """Stop after this many epochs without a better validation score."""
    batch_size: int = Field(256, ge=1, le=2**20)
    learning_rate: float = Field(0.001, gt=0)
    table_l2: float = Field(0.0, ge=0)
    """The penalty is half of this times the squared norm of the embedding tables."""
    weight_l2: float = Field(0.0, ge=0)
    """Likewise for all other weights."""
    averaging: float = Field(0.0, ge=0, lt=1)
    """The weights that are scored are a running mean, which each epoch keeps this share."""
    loss: LossName = "bce"
    negatives: int = Field(1, ge=1, le=65_536)
    history: int = Field(10, ge=1, le=MAX_HISTORY)
    """How many of a user's latest items a network reads."""


class Learner:
    """A model and its optimiser. Weights that get no gradient from a batch do not move, so a model
    alternates between its parts just by the batches that it asks for."""

    def __init__(
        self, model: RankingModel, training: Training, extra: Iterable[nn.Parameter] = ()
    ) -> None:
        self.model, self.training = model, training
        tables = [module.weight for module in model.modules() if isinstance(module, Table)]
        others = [weight for weight in model.parameters() if all(weight is not t for t in tables)]
        groups: list[dict[str, Any]] = [
            {"params": tables, "weight_decay": training.table_l2},
            {"params": others, "weight_decay": training.weight_l2},
            {"params": list(extra), "weight_decay": 0.0},
        ]
        self._weights = [weight for group in groups for weight in group["params"]]
        self._optimizer = torch.optim.Adam(groups, training.learning_rate, fused=True)

    def learn(self, batches: Iterable[Arrays]) -> float:
        """Take a step on each batch, and return their mean loss."""
        self.model.train()
        total, steps = torch.zeros((), device=self.model.device), 0
        for batch in batches:
            loss = self.model.loss(self.model.tensors(batch), self.training)
            loss.backward()
            self._optimizer.step()
            for weight in self._weights:
                weight.grad = None
            total, steps = total + loss.detach(), steps + 1
        self.model.eval()
        if not total.isfinite():
            raise RecgymError("The training loss diverged: lower the learning_rate.")
        return total.item() / max(steps, 1)


def train(
    model: RankingModel,
    data: Any,
    training: Training,
    rng: np.random.Generator,
    validate: Callable[[], float] | None = None,
    on_epoch: Callable[[int, float], object] = lambda epoch, score: None,
) -> int:
    """Train in place, and return the number of epochs behind the weights that are kept.

    Those are the weights that `validate` scores highest, or without it the last.
    """
    model.eval().prepare(data, training, rng)
    weights = [weight.data for weight in model.parameters()]
    if not weights:
        return 0
    learner, best_score, best_epoch = Learner(model, training), -math.inf, 0
    best = averaged = weights
    for epoch in range(1, training.epochs + 1):
        learner.learn(model.batches(data, training, rng))
        share = max(1 - training.averaging, 1 / epoch)
        averaged = [old.lerp(new, share) for old, new in zip(averaged, weights, strict=True)]
        score = float(epoch)
        if validate:
            with _swapped(weights, averaged):
                _refresh(model, data)
                score = validate()
        on_epoch(epoch, score)
        if score > best_score or not best_epoch:
            best, best_score, best_epoch = averaged, score, epoch
        elif epoch - best_epoch >= training.patience:
            break
    _copy(weights, best)
    _refresh(model, data)
    return best_epoch


def pretrain(
    model: RankingModel, data: Any, training: Training, rng: np.random.Generator, **changes: Any
) -> None:
    train(model, data, training.model_copy(update=changes), rng)


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device | None = None) -> Iterator[None]:
    """Let torch draw from a seed of `rng`'s, and put its own generators back afterwards."""
    cards = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=cards):
        seed = int(rng.integers(2**62))
        torch.default_generator.manual_seed(seed)
        for card in cards:
            with torch.cuda.device(card):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def without_denormals() -> Iterator[None]:
    """Unused rows of a table decay towards zero, and arithmetic just above it is very slow."""
    was_on = torch.tensor(1e-30) * 1e-10 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(bool(was_on))


@contextmanager
def differentiable(network: nn.Module) -> Iterator[None]:
    """For a gradient in eval mode, in which cuDNN refuses to differentiate a recurrent layer.
    The zoo's have no dropout of their own, so their mode changes no score."""
    modes = {layer: layer.training for layer in _recurrent_layers(network)}
    for layer in modes:
        layer.train()
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.train(mode)


def frozen_copy(network: _Network) -> _Network:
    """A copy that takes no gradients."""
    twin = copy.deepcopy(network).requires_grad_(False)
    for layer in _recurrent_layers(twin):
        layer.flatten_parameters()  # or cuDNN warns, and gathers the weights anew at every call
    return twin


def _recurrent_layers(network: nn.Module) -> list[nn.RNNBase]:
    return [layer for layer in network.modules() if isinstance(layer, nn.RNNBase)]


@torch.no_grad()
def _refresh(model: RankingModel, data: Any) -> None:
    model.refresh(data)


@contextmanager
def _swapped(weights: list[torch.Tensor], others: list[torch.Tensor]) -> Iterator[None]:
    own = [weight.clone() for weight in weights]
    _copy(weights, others)
    yield
    _copy(weights, own)


def _copy(targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


def check_device(name: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise RecgymError(f"The device '{name}' cannot be used: {reason:.200}") from None
