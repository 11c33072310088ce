"""`RecNewsLive-v0`: the whole site on one clock."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from pydantic import Field, NaiveDatetime, model_validator

from recgym.config import DAY, Period
from recgym.envs.feed import ActionReader, EditedFeed
from recgym.envs.rendering import METADATA, NOTHING_SERVED, check_render_mode, render_feed
from recgym.errors import RecgymError
from recgym.features.columns import ACTIVENESS_COLUMN, allocate
from recgym.features.events import format_time, to_seconds
from recgym.simulators import Simulator, SimulatorLike, load_simulator
from recgym.simulators.draws import Draw
from recgym.simulators.engine import new_slates
from recgym.simulators.news import Timeline
from recgym.simulators.parameters import OneOrMore
from recgym.simulators.site import MAX_READERS, Site, count_newcomers
from recgym.simulators.timed_events import MAX_EVENTS, TimedEvent, check_events


class SiteSettings(EditedFeed):
    readers: int = Field(2000, ge=1, le=MAX_READERS)
    start: NaiveDatetime | None = None
    batch_size: int | None = Field(None, ge=1)
    threads: int | None = Field(None, ge=1)
    events: Annotated[tuple[TimedEvent, ...], OneOrMore] = Field((), max_length=MAX_EVENTS)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        self.check_batch("batch_size", self.rows)
        return self

    @property
    def rows(self) -> int:
        """By default, enough for nearly every round of a tick."""
        return self.batch_size or min(max(self.readers // 32, 16), 2048)

    def start_time(self, world: Simulator) -> float:
        if self.start is None:
            return world.today
        start = float(to_seconds(np.array(self.start)))
        if start < world.start:
            raise RecgymError(
                f"start ({self.start}) is before the world's timeline, which begins at "
                f"{format_time(world.start)}."
            )
        return start


class LiveSettings(SiteSettings):
    duration: Period = 7.0 * DAY


@dataclass
class Edition:
    """Names the made-up articles that a site now has. Agents share it with the site, so that they
    notice when a reset gives those indices to other articles."""

    name: str = ""


class RecNewsLiveEnv(gym.Env):
    """Serve every reader of a site, in batches, as their requests come in.

    Time moves in ticks of five minutes, within which the article counters stand still. The counters
    hold the background traffic and this site's own, so the agent's choices feed back into them.

    ## Observation and action

    Those of `RecNewsEnv`, with a leading axis of `batch_size`. A batch holds at most one request
    per reader. Its real rows come first; the rest are zeros, with an all-zero `mask`, and their
    actions are ignored. The batch size changes no result.

    ## Reward

    The batch's clicks + `activeness_weight` x the sum of its readers' activeness. Activeness is
    DRN's score on arrival, so a return is rewarded when it happens and never known before.

    ## Info

    | Key | Shape | Content |
    |---|---|---|
    | `clicks`, `requests` | | Their numbers in this step |
    | `positions` | | How many articles the step's slates could have shown |
    | `readers` | (batch,) | Who was served in each row; -1 for padding |
    | `request_time`, `activeness` | (batch,) | When each asked, and their score on arrival |
    | `slate`, `slate_articles` | (batch, slate) | Each position's candidate and article |
    | `slate_clicks`, `slate_read_time` | (batch, slate) | 1 or 0, and the seconds spent reading |
    | `waiting` | (batch,) | Whose request each row of the new observation is; also from `reset` |
    | `time` | | The site's clock, in seconds since 1970; also from `reset` |
    | `elapsed` | | Seconds by which the clock moved |

    ## Start and end

    `reset(seed=)` opens `simulator.draw(seed)`, so each seed is another plausible site, with its
    own news, hidden appeal, tastes and parameters. Under one seed every agent meets the same one.

    The clock starts at `start`, by default where the world's log ends. The site begins with
    `readers` readers; newcomers get the numbers after theirs. The run is `truncated` when no
    request is left within `duration`, and never `terminated`.

    ## Arguments

    Those of `RecNewsEnv` but `horizon`, and `readers=2000`, `duration="7d"`, `start`, `batch_size`
    (by default `readers` / 32, within 16 to 2,048), `threads` and `events` (see docs/rules.md).

    >>> import gymnasium as gym, recgym
    >>> site = gym.make("RecNewsLive-v0", readers=100, duration="1h")
    >>> observation, info = site.reset(seed=0)
    >>> observation["article"].shape
    (16, 50, 13)
    >>> start, truncated = info["time"], False
    >>> while not truncated:
    ...     observation, reward, _, truncated, info = site.step(site.action_space.sample())
    >>> info["time"] - start <= 3600
    True

    ## Version history

    The id names the interface. `recgym.DYNAMICS_VERSION` numbers the results.

    - Dynamics 2: the seed draws the site, and not only its readers and their luck.
    - Dynamics 1: the first version.
    """

    metadata = METADATA

    def __init__(
        self, simulator: SimulatorLike = None, render_mode: str | None = None, **settings: Any
    ) -> None:
        self.settings = feed = LiveSettings.parse(settings, "RecNewsLive-v0")
        self.render_mode = check_render_mode(render_mode)
        self.simulator = load_simulator(simulator)
        self.start = feed.start_time(self.simulator)
        self.end = self.start + feed.duration
        world, period = self.simulator, (self.start, self.end)
        check_events(world, feed.events, *period)
        world.check_reach(self.end)
        count_newcomers(world.parameters, feed.readers, *period, feed.events)
        self.draw, self.edition = Draw(world, 0), Edition()
        """The site of the latest reset, and until the first that of seed 0."""
        self._timeline: Timeline | None = None
        if feed.rules:
            feed.rules.to_rulebook(world, self.timeline, feed.slate_size, *period)
        self.single_observation_space = feed.observation_space()
        self.single_action_space = feed.action_space()
        self.observation_space = feed.observation_space(feed.rows)
        self.action_space = batch_space(self.single_action_space, feed.rows)
        self.columns = feed.columns()
        self._rows = feed.rows
        self._actions = ActionReader(feed, feed.rows)
        self._served: dict[str, Any] = {}
        self._is_running = False

    @property
    def timeline(self) -> Timeline:
        """The news of `draw`, from two days before the start."""
        if self._timeline is None:
            self._timeline = self.draw.news(self.start, self.end, self.settings.events)
        return self._timeline

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        feed, period, luck = (
            self.settings,
            (self.start, self.end),
            int(self.np_random.integers(2**62)),
        )
        self._is_running = False
        self.draw = self.simulator.draw(luck if seed is None else seed)
        self._timeline, rulebook = self.draw.background(*period, feed.events).timeline, None
        self.edition.name = repr((self.draw.seed, *((*period, feed.events) if feed.events else ())))
        if feed.rules:  # one seed's dearth of a topic must not stop a whole study
            rulebook = feed.rules.to_rulebook(
                self.simulator, self._timeline, feed.slate_size, *period, is_strict=False
            )
        self._site = Site(
            self.draw,
            readers=feed.readers,
            num_candidates=feed.num_candidates,
            batch_size=self._rows,
            start=self.start,
            end=self.end,
            seed=luck,
            threads=feed.threads,
            rulebook=rulebook,
            events=feed.events,
        )
        self._served, self._is_running = {}, True
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._is_running:
            raise gym.error.ResetNeeded("The site is not running: call reset() first.")
        site, slates = self._site, new_slates(self._rows, self.settings.slate_size)
        readers, earlier = site.waiting, site.time
        actions = self._actions.read(action, len(readers))
        request_time = self._pad(site.request_times(), 0.0)
        site.serve(actions, self._actions.are_scores, slates)
        clicks = int(np.count_nonzero(slates.clicked))
        reward = clicks + self.settings.activeness_weight * float(self._activeness.sum())
        self._served = {
            "clicks": clicks,
            "requests": len(readers),
            "positions": self._positions,
            "readers": self._pad(readers, -1),
            "request_time": request_time,
            "activeness": self._activeness,
            "slate": slates.places,
            "slate_articles": slates.articles,
            "slate_clicks": slates.clicked,
            "slate_read_time": slates.read_time,
            "elapsed": site.time - earlier,
        }
        self._is_running = len(site.waiting) > 0
        observation, info = self._observe()
        return observation, reward, False, not self._is_running, self._served | info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        names = "readers", "request_time", "slate_articles", "slate_clicks"
        columns = (self._served.get(name, ()) for name in names)
        feeds = (
            render_feed(self.simulator, f"Reader {reader}", time, articles, clicked, self.timeline)
            for reader, time, articles, clicked in zip(*columns, strict=True)
            if reader >= 0
        )
        return "\n".join(feeds) or NOTHING_SERVED

    def private_scores(self, candidates: np.ndarray) -> np.ndarray:
        """What the logged policy alone knows of the present `candidates` (requests, candidates)."""
        if not self._is_running:
            return np.zeros(candidates.shape)
        return self._site.private_scores(candidates)

    def true_utilities(self) -> np.ndarray:
        """The hidden utility of each candidate, -inf if masked. Only an oracle may read it."""
        return self._site.true_utilities()

    def waiting_requests(self) -> tuple[np.ndarray, np.ndarray]:
        """For each real row: the member of the world's population who asks (-1 for a newcomer, who
        is none of them), and when."""
        waiting = self._site.waiting
        members = self._site.crowd.minds["member"][waiting]
        return np.where(waiting < self.settings.readers, members, -1), self._site.request_times()

    def reader_ids(self, readers: np.ndarray) -> np.ndarray:
        """As `simulate_log` would name them: by their places among the world's members."""
        return self._site.first_member + readers

    def activeness(self) -> np.ndarray:
        """Every reader's activeness score at the site's present time."""
        return self._site.activeness()

    def return_rates(self) -> np.ndarray:
        """Every reader's hidden visits per day away. It is for reports, and not for agents."""
        crowd = self._site.crowd
        return crowd.population["return_rate"][crowd.minds["member"]]

    def logged_showings(self) -> np.ndarray:
        """How often the background traffic shows each article. It too is for reports."""
        return self._site.logged_showings

    def has_left(self) -> np.ndarray:
        """Whether each reader has left for good, which is hidden from agents too."""
        return np.isinf(self._site.crowd.minds["time"])

    def open_topics(self) -> np.ndarray:
        """Under rules: as bits, the topics that each position of the latest slates could take."""
        assert self._site.editor
        return self._site.editor.open_topics

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        observed = allocate(self._rows, self.settings.num_candidates)
        self._site.present(observed)
        self._activeness = observed.reader[:, ACTIVENESS_COLUMN].astype(np.float64)
        candidates = self._site.crowd.minds["candidates"][self._site.waiting]
        self._positions = int(np.minimum(candidates, self.settings.slate_size).sum())
        info = {"waiting": self._pad(self._site.waiting, -1), "time": self._site.time}
        return self.settings.pack(observed), info

    def _pad(self, values: np.ndarray, filler: float) -> np.ndarray:
        padded = np.full(self._rows, filler, values.dtype)
        padded[: len(values)] = values
        return padded
