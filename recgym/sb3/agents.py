"""PPO, A2C and DQN as agents: trained on simulated episodes, and then fixed."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from recgym import zoo
from recgym.agents.base import Agent, AgentSettings, Observation, as_fault, feed_of
from recgym.config import DAY, Period, format_duration
from recgym.envs.feed import Feed
from recgym.errors import RecgymError, suggest
from recgym.features.events import Events
from recgym.sb3.policies import DIVERGED, RankingPolicy, RankingQPolicy, Scorer
from recgym.sb3.vec_env import make_vec_env
from recgym.simulators import Simulator
from recgym.threads import one_torch_thread
from recgym.zoo.training import check_device, seeded

_ALGORITHMS: dict[str, Any] = {"ppo": PPO, "a2c": A2C, "dqn": DQN}
OPTIONS: dict[str, dict[str, Any]] = {
    "ppo": {"n_steps": 8, "batch_size": 512, "n_epochs": 1, "learning_rate": 0.01, "gamma": 0.5},
    "a2c": {"n_steps": 4, "learning_rate": 0.003, "gamma": 0.5},
    "dqn": {"buffer_size": 20_000, "batch_size": 256, "train_freq": 1, "learning_rate": 0.003}
    | {"gamma": 0.5, "exploration_final_eps": 0.3, "target_update_interval": 5000},
}
"""Chosen on seeds from 1000 up, in `demo`."""
_NOT_OPTIONS = ("policy", "env", "policy_kwargs", "seed", "device", "verbose", "tensorboard_log")
_COUNTS = ("n_steps", "n_epochs", "batch_size", "buffer_size", "train_freq")
_STEPS_PER_READER, _MAX_DEFAULT_STEPS = 100, 1_000_000
_STEPS_PER_ROUND = 8192


class SB3Settings(AgentSettings):
    algorithm: Literal["ppo", "a2c", "dqn"]
    backbone: str = "deepfm"
    model: dict[str, Any] = Field(default_factory=dict)
    """The backbone's own settings."""
    options: dict[str, bool | int | float | None] = Field(default_factory=dict)
    """Arguments of the algorithm, laid over `OPTIONS`."""
    steps: int | None = Field(None, ge=1)
    """By default 100 for each of the site's readers, about a week of their requests."""
    n_envs: int = Field(256, ge=1)
    horizon: Period = 7.0 * DAY
    device: str = "cpu"

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        with as_fault():
            zoo.find_backbone(self.backbone).model.Settings.parse(self.model, "model")
        names = inspect.signature(_ALGORITHMS[self.algorithm]).parameters
        choices = [name for name in names if name not in _NOT_OPTIONS and name[0] != "_"]
        for key in self.options.keys() - set(choices):
            raise ValueError(f"unknown key 'options.{key}'. {suggest(key, choices).rstrip('.')}")
        for key, value in self.options.items():
            if key in _COUNTS and not (isinstance(value, int) and value >= 1):
                raise ValueError(f"options.{key} must be a whole number from 1, not {value}")
            if value is None and names[key].default is not None:
                raise ValueError(f"options.{key} needs a value")
        return self


class SB3Agent(Agent):
    """Its `pretrain` reads no log, but runs the algorithm in `RecNews-v0` with the site's world and
    rules. On the site it is greedy, and learns no more."""

    Settings = SB3Settings
    settings: SB3Settings
    learns = True
    reads_article_indices = False
    _world: Simulator | None = None

    def __init__(self, settings: SB3Settings, feed: Feed, seed: int) -> None:
        super().__init__(settings, feed, seed)
        self.device = check_device(settings.device)
        with seeded(self.rng):
            scorer = Scorer(feed.observation_space(), settings.backbone, settings.model)
        self.scorer = scorer.to(self.device).eval()
        self._has_rehearsed = False

    def attach(self, env: Any) -> None:
        super().attach(env)
        self._world = env.unwrapped.simulator

    def rehearsal(self) -> "Rehearsal":
        if self._world is None:
            raise RecgymError(f"Agent '{self.settings.name}' trains in a world: attach(env) first.")
        if not len(self._world.population):  # one that stands for a bare log
            raise RecgymError(f"Agent '{self.settings.name}' trains in a world: give --simulator.")
        self._has_rehearsed = True
        return Rehearsal(self, self._world)

    def pretrain(self, log: Events) -> None:
        if not self._has_rehearsed:
            rehearsal = self.rehearsal()
            while not rehearsal.is_over:
                rehearsal.step()

    def weights(self) -> dict[str, np.ndarray]:
        return {name: weight.cpu().numpy() for name, weight in self.scorer.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.scorer.load_state_dict({name: torch.tensor(weights[name]) for name in weights})

    def _score(self, batch: Observation) -> np.ndarray:
        with torch.inference_mode():
            return self.scorer(batch).cpu().numpy()


class Rehearsal:
    """An algorithm's training, in rounds between which it can be checkpointed."""

    def __init__(self, agent: SB3Agent, world: Simulator) -> None:
        settings, feed = agent.settings, agent.feed
        readers = getattr(feed, "readers", 2000)
        self.agent, self.done = agent, 0
        self.total = settings.steps or min(_STEPS_PER_READER * readers, _MAX_DEFAULT_STEPS)
        is_dqn, rules = settings.algorithm == "dqn", getattr(feed, "rules", None)
        if is_dqn and rules:  # the others are about a whole slate, and DQN shows one article
            rules = rules.model_dump(include={"max_age", "unread", "blocked"})
        envs = make_vec_env(
            n_envs=settings.n_envs,
            seed=int(agent.rng.integers(2**31)),
            simulator=world,
            action="item" if is_dqn else "scores",
            slate_size=1 if is_dqn else feed.slate_size,
            num_candidates=feed.num_candidates,
            activeness_weight=feed.activeness_weight,
            horizon=format_duration(settings.horizon),
            threads=1,
            rules=rules,
        )
        envs.action_space.seed(int(agent.rng.integers(2**31)))
        try:
            with self._own_randomness():
                self._model = _ALGORITHMS[settings.algorithm](
                    RankingQPolicy if is_dqn else RankingPolicy,
                    envs,
                    policy_kwargs={"backbone": settings.backbone, "model": settings.model},
                    device=agent.device,
                    **OPTIONS[settings.algorithm] | settings.options,
                )
        except (AssertionError, TypeError, ValueError) as error:
            raise RecgymError(f"Agent '{settings.name}' has bad options: {error}") from None
        self._model.policy.scorer.load_state_dict(agent.scorer.state_dict())
        self._model.set_logger(Logger(None, []))  # the default makes a folder

    @property
    def is_over(self) -> bool:
        return self.done >= self.total

    def step(self) -> None:
        model = self._model
        with self._own_randomness(), suppress(_PauseError):
            # The total is given anew each time, so that schedules span the whole of it.
            pause = _Pause(self.done + _STEPS_PER_ROUND)
            model.learn(self.total - self.done, pause, log_interval=None, reset_num_timesteps=False)
        self.done = model.num_timesteps
        if not all(weight.isfinite().all() for weight in model.policy.parameters()):
            raise RecgymError(DIVERGED)
        self.agent.scorer.load_state_dict(model.policy.scorer.state_dict())
        logged = model.logger.name_to_value
        if returns := [episode["r"] for episode in model.ep_info_buffer]:
            self.agent.totals["episode_return"] = float(np.mean(returns))
        for key in logged.keys() & {"train/loss", "train/policy_loss"}:
            self.agent.totals["loss"] = float(logged[key])
        if self.is_over:
            del self._model  # and its buffer

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Stable-Baselines3 draws from the global generators, which are the user's."""
        users = np.random.get_state()  # noqa: NPY002
        np.random.seed(self.agent.rng.integers(2**32))  # noqa: NPY002
        try:
            with (
                one_torch_thread(),
                seeded(self.agent.rng, self.agent.device),
            ):
                yield
        finally:
            np.random.set_state(users)  # noqa: NPY002


class _PauseError(Exception):
    pass


class _Pause(BaseCallback):
    """Leaves `learn` between two rollouts. Returning False would throw one away."""

    def __init__(self, after: int) -> None:
        super().__init__()
        self._after = after

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._after:
            raise _PauseError

    def _on_step(self) -> bool:
        return True


def as_agent(model: BaseAlgorithm, name: str | None = None) -> Agent:
    """A copy of a model's policy as an agent, which can be evaluated, served, and saved with no
    pickle. The model must have one of recgym's policies, and its environment."""
    policy, envs = getattr(model, "policy", None), getattr(model, "env", None)
    if not isinstance(policy, RankingPolicy | RankingQPolicy) or envs is None:
        raise RecgymError(
            "as_agent takes a model with RankingPolicy or RankingQPolicy, and with its environment."
        )
    if (normalizer := model.get_vec_normalize_env()) and normalizer.norm_obs:
        raise RecgymError(
            "An agent reads observations as they are, but VecNormalize changed this model's. "
            "They are scaled already: train with norm_obs=False."
        )
    algorithm = next((key for key, kind in _ALGORITHMS.items() if isinstance(model, kind)), "ppo")
    about = {
        "type": "sb3",
        "name": name or f"{algorithm}-{policy.backbone}",
        "algorithm": algorithm,
    }
    settings = about | {"backbone": policy.backbone, "model": policy.model}
    env = envs.get_attr("unwrapped", 0)[0]
    agent = SB3Agent(SB3Settings.parse(settings, "as_agent"), feed_of(env), 0)
    agent.attach(env)
    agent.scorer.load_state_dict(policy.scorer.state_dict())
    return agent
