"""`RecNews-v0` for many readers at once."""

from collections.abc import Sequence
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from pydantic import Field, model_validator

from recgym.envs.feed import ActionReader, unbatch
from recgym.envs.rendering import METADATA, NOTHING_SERVED, check_render_mode, render_feed
from recgym.envs.single import EpisodeSettings
from recgym.errors import RecgymError
from recgym.features.columns import Observations, allocate
from recgym.simulators import SimulatorLike, load_simulator
from recgym.simulators.engine import new_slates

MAX_ENVS = 262_144


class VectorSettings(EpisodeSettings):
    num_envs: int = Field(1, ge=1, le=MAX_ENVS)
    autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP
    max_episode_steps: int | None = Field(None, ge=1)
    threads: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        self.check_batch("num_envs", self.num_envs)
        return self


class RecNewsVectorEnv(VectorEnv):
    """What `gym.make_vec("RecNews-v0")` returns: `RecNewsEnv`, batched in compiled code.

    After `reset(seed=s)`, row `i` follows the trajectory of a single environment seeded `s + i`.
    So keep the seeds of independent runs at least `num_envs` apart, or pass a list of seeds.

    Beyond the single environment's arguments, it takes `autoreset_mode` (any `AutoresetMode`),
    `max_episode_steps` and `threads` (by default `NUMBA_NUM_THREADS`, or all cores). Each `info`
    key has a mask `_key`, which is false for the filler step after an episode under `NEXT_STEP`.
    """

    def __init__(
        self,
        simulator: SimulatorLike = None,
        render_mode: str | None = None,
        disable_env_checker: bool | None = None,  # `make_vec` passes it on, but adds no checker
        **settings: Any,
    ) -> None:
        self.settings = feed = VectorSettings.parse(settings, "RecNews-v0")
        self.num_envs = feed.num_envs
        self.metadata = METADATA | {"autoreset_mode": feed.autoreset_mode}
        self.render_mode = check_render_mode(render_mode)
        self.simulator = load_simulator(simulator)
        self.single_observation_space = feed.observation_space()
        self.single_action_space = feed.action_space()
        self.observation_space = feed.observation_space(self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.columns = feed.columns()
        self._actions = ActionReader(feed, self.num_envs)
        self._episodes = feed.start_episodes(
            self.simulator, self.num_envs, max_steps=feed.max_episode_steps, threads=feed.threads
        )
        self._slates = new_slates(self.num_envs, feed.slate_size)
        self._has_started = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise RecgymError(f"reset_mask must be {self.num_envs} booleans, one per environment.")
        if not self._has_started and not mask.all():
            raise gym.error.ResetNeeded("The first reset() must reset every environment.")
        if seed is None or isinstance(seed, int | np.integer):
            super().reset(seed=None if seed is None else int(seed))
            seed = [None if seed is None else int(seed) + row for row in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise RecgymError(f"Got {len(seed)} seeds for {self.num_envs} environments.")
        rows = np.flatnonzero(mask)
        if not self._has_started:
            self._episodes.seed(
                rows.tolist(), self.np_random.integers(2**62, size=len(rows)).tolist()
            )
        seeds = {row: int(own) for row, own in enumerate(seed) if mask[row] and own is not None}
        self._episodes.seed(list(seeds), list(seeds.values()))
        self._has_started = True
        observed = self._allocate()
        self._episodes.begin(rows, observed)
        self._episodes.present(np.flatnonzero(~mask), observed)
        return self.settings.pack(observed), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        state, mode = self._episodes.state, self.settings.autoreset_mode
        is_real = ~(state["terminated"] | state["truncated"])
        if not self._has_started:
            raise gym.error.ResetNeeded("Call reset() before step().")
        if mode is AutoresetMode.DISABLED and not is_real.all():
            raise gym.error.ResetNeeded(
                "Autoreset is disabled and an episode has ended: call "
                "reset(options={'reset_mask': terminated | truncated}) first."
            )
        observed, slates = self._allocate(), new_slates(*self._slates.places.shape)
        self._episodes.step(self._actions.read(actions), slates, observed)
        self._slates = slates
        reward, terminated, truncated = (
            state[name].copy() for name in ("reward", "terminated", "truncated")
        )
        values = {name: state[name].copy() for name in ("clicks", "activeness", "elapsed")}
        values |= {
            "slate": slates.places,
            "slate_clicks": slates.clicked,
            "slate_read_time": slates.read_time,
        }
        info = _with_masks(values, is_real)
        if mode is AutoresetMode.SAME_STEP and (ended := terminated | truncated).any():
            info = self._restart(ended, observed, values)
        return self.settings.pack(observed), reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        times, (_, articles, clicked, _) = self._episodes.crowd.profiles["last_time"], self._slates
        world, timeline = self.simulator, self._episodes.timeline
        return tuple(
            render_feed(world, f"Reader {row}", times[row], articles[row], clicked[row], timeline)
            if steps
            else NOTHING_SERVED
            for row, steps in enumerate(self._episodes.state["steps"])
        )

    def private_scores(self, candidates: np.ndarray) -> np.ndarray:
        """What the logged policy alone knows of the present `candidates` (requests, candidates)."""
        return self._episodes.private_scores(candidates)

    def true_utilities(self) -> np.ndarray:
        """The hidden utility of each candidate, -inf if masked. Only an oracle may read it."""
        return self._episodes.true_utilities()

    def _allocate(self) -> Observations:
        return allocate(self.num_envs, self.settings.num_candidates, zeroed=False)

    def _restart(
        self, ended: np.ndarray, observed: Observations, values: dict[str, np.ndarray]
    ) -> dict[str, Any]:
        """Begin new episodes at once. As in Gymnasium, a last step's info moves to `final_info`."""
        rows = np.flatnonzero(ended)
        batch = self.settings.pack(Observations(*(group[rows] for group in observed)))
        final_obs = np.full(self.num_envs, None, object)
        for row, observation in zip(rows, unbatch(batch), strict=True):
            final_obs[row] = observation
        self._episodes.begin(rows, observed)
        final = {"final_obs": final_obs, "final_info": _with_masks(values, ended)}
        return _with_masks(values, ~ended) | _with_masks(final, ended)


def _with_masks(values: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    return values | {f"_{name}": mask.copy() for name in values}
