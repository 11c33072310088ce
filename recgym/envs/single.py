"""`RecNews-v0`: one reader at a time."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import Field

from recgym.config import DAY, Period
from recgym.envs.feed import ActionReader, EditedFeed
from recgym.envs.rendering import METADATA, NOTHING_SERVED, check_render_mode, render_feed
from recgym.features.columns import allocate
from recgym.simulators import Simulator, SimulatorLike, load_simulator
from recgym.simulators.engine import new_slates
from recgym.simulators.episodes import Episodes

_ONLY_ROW = np.zeros(1, np.int64)


class EpisodeSettings(EditedFeed):
    horizon: Period = Field(7.0 * DAY, ge=1)

    def start_episodes(self, world: Simulator, size: int, **limits: int | None) -> Episodes:
        return Episodes(
            world,
            size,
            num_candidates=self.num_candidates,
            horizon=self.horizon,
            activeness_weight=self.activeness_weight,
            are_scores=self.action == "scores",
            slate_size=self.slate_size,
            editorial_rules=self.rules,
            **limits,
        )


class RecNewsEnv(gym.Env):
    """Choose the news feed of one reader, request by request, over several days and visits.

    ## Observation

    A `Dict` of what a real site would know. N is `num_candidates`; candidates come in random order.

    | Key | Shape | Content |
    |---|---|---|
    | `reader` | (9,) | Clicks over five spans, click rate, activeness, bounces, monotony |
    | `context` | (6,) | Time of day, weekend, time away, requests and clicks in this visit |
    | `article` | (N, 13) | Age; exposure, clicks and lift over windows up to a day; bounces |
    | `pair` | (N, 6) | Times seen, already read, the reader's record with the topic |
    | `history`, `history_topics` | (10,) | The latest clicked articles, newest last; 0 is padding |
    | `candidates`, `topics` | (N,) | Article and topic indices; topic 0 is unknown |
    | `mask` | (N,) | 1 for a real candidate; 0 where fewer than N articles are live |

    `columns` names every feature, and docs/environments.md defines each. With `observation="flat"`
    the four feature groups and the mask are one `Box`, with no indices.

    ## Action

    | `action` | Space | Meaning |
    |---|---|---|
    | `"scores"` | `Box(-1, 1, (N,))` | The `slate_size` best are shown, best first |
    | `"slate"` | `MultiDiscrete` | The places of the candidates to show, top first |
    | `"item"` | `Discrete(N)` | The place of the one candidate to show |

    Only the order of scores matters, so they may leave the bounds. Ties fall in candidate order. A
    repeated or masked pick leaves its position empty. NaN, a wrong shape or a pick out of range
    raises `RecgymError` and changes nothing.

    Under `rules` an action is an order of preference, and the slate is the best that obeys them:
    see docs/rules.md.

    ## Reward

    Clicks + `activeness_weight` x activeness. Activeness is DRN's score just after the reader's
    next request: 0 if they leave for good, and its decayed value if the horizon comes first.

    ## Info

    `clicks` (their number), `activeness`, `slate` (the place of the candidate in each position, -1
    if empty), `slate_clicks` (1 or 0 per position), `slate_read_time` (seconds spent on each click)
    and `elapsed` (seconds to the next request).

    ## Start and end

    An episode starts with a random reader's visit at a random time; some readers are new to the
    site. It is `terminated` when the reader leaves for good, and `truncated` when `horizon` has
    passed.

    ## Arguments

    `simulator` (a saved world's folder, a built-in name, a recipe or a `Simulator`; `demo` by
    default), `slate_size=10`, `num_candidates=50`, `action="scores"`, `observation="dict"`,
    `activeness_weight=0.05`, `horizon="7d"`, `rules` and `render_mode` (`"ansi"` shows the latest
    feed).

    >>> import gymnasium as gym, recgym
    >>> env = gym.make("RecNews-v0", slate_size=3, action="slate")
    >>> observation, _ = env.reset(seed=0)
    >>> observation["article"].shape
    (50, 13)
    >>> *_, info = env.step([7, 7, 2])
    >>> info["slate"].tolist()
    [7, -1, 2]

    ## Version history

    The id names the interface. `recgym.DYNAMICS_VERSION` numbers the results.

    - Dynamics 2: a fitted world is one fixed draw, and other news follows a timeline's end.
    - Dynamics 1: the first version.
    """

    metadata = METADATA

    def __init__(
        self, simulator: SimulatorLike = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        self.settings = feed = EpisodeSettings.parse(settings, "RecNews-v0")
        self.render_mode = check_render_mode(render_mode)
        self.simulator = load_simulator(simulator)
        self.observation_space = feed.observation_space()
        self.action_space = feed.action_space()
        self.columns = feed.columns()
        self._actions = ActionReader(feed)
        self._episodes = feed.start_episodes(self.simulator, 1)
        self._observed = allocate(1, feed.num_candidates)
        self._slates = new_slates(1, feed.slate_size)
        self._is_seeded = self._is_running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._is_seeded:
            self._episodes.seed(
                [0], [int(self.np_random.integers(2**62)) if seed is None else seed]
            )
        self._is_seeded = self._is_running = True
        self._episodes.begin(_ONLY_ROW, self._observed)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._is_running:
            raise gym.error.ResetNeeded("No episode is running: call reset() first.")
        episodes, slates = self._episodes, self._slates
        episodes.step(self._actions.read(action), slates, self._observed)
        outcome: Any = episodes.state.item()
        reward, clicks, activeness, elapsed, terminated, truncated = outcome[:6]
        self._is_running = not (terminated or truncated)
        info = {
            "clicks": clicks,
            "activeness": activeness,
            "elapsed": elapsed,
            "slate": slates.places[0].copy(),
            "slate_clicks": slates.clicked[0].copy(),
            "slate_read_time": slates.read_time[0].copy(),
        }
        return self._observation(), reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._episodes.state["steps"][0] == 0:
            return NOTHING_SERVED
        time = self._episodes.crowd.profiles["last_time"][0]
        _, articles, clicked, _ = self._slates
        return render_feed(
            self.simulator, "The reader", time, articles[0], clicked[0], self._episodes.timeline
        )

    def private_scores(self, candidates: np.ndarray) -> np.ndarray:
        """What the logged policy alone knows of the present `candidates` (requests, candidates)."""
        return self._episodes.private_scores(candidates)

    def true_utilities(self) -> np.ndarray:
        """The hidden utility of each candidate, -inf if masked. Only an oracle may read it."""
        return self._episodes.true_utilities()[0]

    def _observation(self) -> Any:
        if self.settings.observation == "flat":
            return self.settings.flatten(self._observed)[0]
        return {name: group.copy() for name, group in self._only_row}

    @cached_property
    def _only_row(self) -> list[tuple[str, np.ndarray]]:
        return [(name, group[0]) for name, group in self._observed._asdict().items()]

    def __getstate__(self) -> dict[str, Any]:
        """Without the views, which in a copy would no longer look at its arrays."""
        return {name: value for name, value in vars(self).items() if name != "_only_row"}
