"""Policies that score every candidate with one zoo backbone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from recgym import zoo
from recgym.envs.feed import Feed
from recgym.errors import RecgymError
from recgym.sb3.slates import PlackettLuce
from recgym.zoo.layers import mlp
from recgym.zoo.training import frozen_copy

Batch = Mapping[str, Any]
DIVERGED = "The policy's loss diverged: lower the learning_rate."
_ARTICLE_INDICES = ("candidates", "history")
_TEMPERATURE = 4  # an untrained backbone has firm and arbitrary likings, which stop exploration


class Scorer(nn.Module):
    """A backbone's logit for each candidate, and a separate tower for the value of the request.

    It is blind to article indices. Episodes go over the same news again and again, so a network
    could learn each article's appeal by heart, which is of no use on tomorrow's.
    """

    def __init__(self, space: spaces.Space, backbone: str, model: Mapping[str, Any]) -> None:
        super().__init__()
        inputs = zoo.Inputs.from_space(space)
        inputs = replace(inputs, item_ids=inputs.item_ids | {"candidates": 2})
        self.backbone = zoo.build(zoo.find_backbone(backbone).name, inputs, **model)
        self.tower = mlp([sum(inputs.reader_dense.values()), 32, 16, 1])

    def forward(self, batch: Batch) -> Tensor:
        """(requests, candidates)"""
        tensors = self.backbone.tensors(batch)
        return self.backbone(tensors | {key: tensors[key].clamp(max=1) for key in _ARTICLE_INDICES})

    def value(self, batch: Batch) -> Tensor:
        """(requests, 1)"""
        return self.tower(torch.cat([batch[key] for key in self.backbone.inputs.reader_dense], -1))


class _BackbonePolicy(BasePolicy):
    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        backbone: str = "deepfm",
        model: Mapping[str, Any] | None = None,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            observation_space,
            action_space,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )
        self.backbone, self.model = backbone, dict(model or {})
        self.scorer = Scorer(observation_space, backbone, self.model)
        options = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        if optimizer_class is torch.optim.Adam and "foreach" not in options:
            options.setdefault("fused", True)
        self.optimizer = optimizer_class(self.scorer.parameters(), **options)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = ["observation_space", "action_space", "backbone", "model"]
        names += ["optimizer_class", "optimizer_kwargs"]
        return {name: getattr(self, name) for name in names} | {"lr_schedule": self._dummy_schedule}


def _checked(scores: Tensor) -> Tensor:
    if not scores.sum().isfinite():
        raise RecgymError(DIVERGED)
    return scores


class RankingPolicy(_BackbonePolicy):
    """For PPO and A2C, in any action mode. The backbone's logits give a Plackett-Luce slate.

    Its `policy_kwargs` are `backbone` (a zoo model's name), `model` (that model's settings),
    `optimizer_class` and `optimizer_kwargs`. With `action="scores"` in an environment that is not
    from `make_vec_env`, also give `slate_size` if it is not the default.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        use_sde: bool | None = None,
        slate_size: int | None = None,
        **settings: Any,
    ) -> None:
        if use_sde is None:  # of all the algorithms, only DQN does not pass it
            raise RecgymError("RankingPolicy is for PPO and A2C. DQN takes RankingQPolicy.")
        if use_sde:
            raise RecgymError("RankingPolicy explores by drawing slates: leave use_sde off.")
        super().__init__(observation_space, action_space, lr_schedule, **settings)
        width = (action_space.shape or (1,))[0]
        is_scores = isinstance(action_space, spaces.Box)
        known = getattr(action_space, "slate_size", None) if is_scores else width
        if slate_size is not None and known not in (None, slate_size):
            raise RecgymError(f"slate_size is {slate_size}, but the environment's is {known}.")
        self.slate_size = known or slate_size or min(Feed().slate_size, width)

    def get_distribution(self, obs: Batch) -> PlackettLuce:
        logits = _checked(self.scorer(obs)) / _TEMPERATURE
        return PlackettLuce(logits, obs["mask"], self.action_space, self.slate_size)

    def forward(self, obs: Batch, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        slates = self.get_distribution(obs)
        actions = slates.get_actions(deterministic)
        return actions, self.scorer.value(obs), slates.log_prob(actions)

    def evaluate_actions(self, obs: Batch, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        slates = self.get_distribution(obs)
        return self.scorer.value(obs), slates.log_prob(actions), slates.entropy()

    def predict_values(self, obs: Batch) -> Tensor:
        return self.scorer.value(obs)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.get_distribution(observation).get_actions(deterministic)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"use_sde": False, "slate_size": self.slate_size}
        return super()._get_constructor_parameters() | own


class _QNetwork(nn.Module):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__()
        self.scorer = scorer

    def forward(self, obs: Batch) -> Tensor:
        """V + the chance of a click. A masked pick shows nothing, so it is worth V alone."""
        # Backbones give logits, and clicks are rare: the softplus puts them on the reward's scale.
        advantage = nn.functional.softplus(_checked(self.scorer(obs)) - 2)
        return self.scorer.value(obs) + advantage * obs["mask"]


class RankingQPolicy(_BackbonePolicy):
    """For DQN, with `action="item"`. It takes the `policy_kwargs` of `RankingPolicy`."""

    def __init__(self, *spaces_and_schedule: Any, **settings: Any) -> None:
        if "use_sde" in settings:
            raise RecgymError("RankingQPolicy is for DQN. PPO and A2C take RankingPolicy.")
        super().__init__(*spaces_and_schedule, **settings)
        self.q_net = _QNetwork(self.scorer)
        self.q_net_target = frozen_copy(self.q_net).eval()

    def forward(self, obs: Batch, deterministic: bool = True) -> Tensor:
        return self._predict(obs)

    def set_training_mode(self, mode: bool) -> None:
        self.q_net.train(mode)
        self.training = mode

    def _predict(self, observation: Any, deterministic: bool = True) -> Tensor:
        logits = _checked(self.scorer(observation))
        return logits.masked_fill(observation["mask"] == 0, -torch.inf).argmax(1)
