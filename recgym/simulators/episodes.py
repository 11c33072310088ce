"""A batch of independent readers, each followed from visit to visit until they leave."""

import math
from collections.abc import Sequence

import numpy as np

from recgym.compiled import MIN_ROWS_PER_THREAD, kernel, spread
from recgym.config import DAY
from recgym.features.columns import Observations
from recgym.features.readers import PROFILE, activeness_at, activeness_on_return
from recgym.simulators import engine
from recgym.simulators.editor import Editor
from recgym.simulators.engine import Crowd, Slates
from recgym.simulators.incumbent import private_scores
from recgym.simulators.news import News
from recgym.simulators.randomness import below, derive, seed_key, uniform
from recgym.simulators.rules import Rules
from recgym.simulators.visits import from_rhythm_time, to_rhythm_time
from recgym.simulators.world import Simulator

EPISODE = np.dtype(
    [
        ("reward", "f8"),  # this and the next five describe the latest step
        ("clicks", "i8"),
        ("activeness", "f8"),
        ("elapsed", "f8"),
        ("terminated", "?"),
        ("truncated", "?"),
        ("key", "i8"),
        ("number", "i8"),
        ("steps", "i8"),
        ("end", "f8"),
    ],
    align=True,
)
_RULES = np.dtype(
    [
        ("earliest", "f8"),
        ("latest", "f8"),
        ("horizon", "f8"),
        ("activeness_weight", "f8"),
        ("new_share", "f8"),
        ("max_steps", "i8"),
        ("are_scores", "?"),
        ("blank", PROFILE),
    ],
    align=True,
)


class Episodes:
    def __init__(
        self,
        world: Simulator,
        size: int,
        *,
        num_candidates: int,
        horizon: float,
        activeness_weight: float,
        are_scores: bool,
        slate_size: int,
        editorial_rules: Rules | None = None,
        max_steps: int | None = None,
        threads: int | None = None,
    ) -> None:
        # Episodes start once the counters have had a day to fill, and keep within the world's own
        # timeline where it is long enough.
        earliest = world.start + DAY
        latest = max(earliest + DAY, world.end - horizon)
        end = latest + horizon
        draw = world.draw()
        background = draw.background(world.start, end)
        self.timeline, self.news = background.timeline, background.news(num_candidates)
        self.editor, self._are_scores = None, are_scores
        if editorial_rules:
            book = editorial_rules.to_rulebook(world, self.timeline, slate_size, earliest, end)
            self.editor, are_scores = Editor(book, size), False  # it serves the editor's picks
        self.crowd = engine.new_crowd(draw.laws, draw.population, size, size, num_candidates)
        self.state = np.zeros(size, EPISODE)
        self.threads = threads
        # As large a share of the readers is new as on a live site that runs for as long.
        joining = draw.parameters.new_readers * horizon / DAY
        self._rules = np.zeros(1, _RULES)
        self._rules[0] = (
            *(earliest, latest, horizon, activeness_weight, joining / (1 + joining)),
            max_steps or np.iinfo(np.int64).max,
            are_scores,
            self._rules[0]["blank"],
        )

    def seed(self, rows: Sequence[int], seeds: Sequence[int]) -> None:
        self.state["key"][rows] = [seed_key(seed) for seed in seeds]
        self.state["number"][rows] = 0

    def begin(self, rows: np.ndarray, out: Observations) -> None:
        _begin_rows(self.crowd, self._rules, self.state, rows)
        self.present(rows, out)

    def present(self, rows: np.ndarray, out: Observations) -> None:
        """Write the observations of these rows' waiting requests, which are the same each time."""
        _present_rows(self.crowd, self.news, rows, out)
        if self.editor:
            self.editor.offer(self.crowd, self.news, rows, rows, out)

    def step(self, actions: np.ndarray, slates: Slates, out: Observations) -> None:
        """Serve every waiting request. A row whose episode had ended begins another instead."""
        if self.editor:
            rows = np.arange(len(actions))
            actions = self.editor.arrange(self.crowd, self.news, rows, actions, self._are_scores)
        arguments = self.crowd, self.news, self._rules, self.state, actions, slates, out
        spread(_step, len(actions), self.threads, *arguments)
        if self.editor:
            self.editor.record(self.crowd, rows, slates)
            self.editor.offer(self.crowd, self.news, rows, rows, out)

    def true_utilities(self) -> np.ndarray:
        size, places = self.crowd.drawn.shape
        utilities = np.full((size, places - 1), -np.inf)
        engine.true_utilities(self.crowd, self.news, np.arange(size), utilities)
        return utilities

    def private_scores(self, candidates: np.ndarray) -> np.ndarray:
        return private_scores(self.crowd, self.news, np.arange(len(self.state)), candidates)


@kernel
def _begin(crowd: Crowd, rules: np.record, episode: np.record, row: int) -> None:
    key = derive(episode.key, episode.number)
    rhythm = crowd.laws[0].rhythm
    earliest, latest = to_rhythm_time(rhythm, rules.earliest), to_rhythm_time(rhythm, rules.latest)
    start = from_rhythm_time(rhythm, earliest + uniform(key, 0) * (latest - earliest))
    crowd.profiles[row] = rules.blank
    member, is_new = below(key, 1, len(crowd.population)), uniform(key, 3) < rules.new_share
    engine.enrol(crowd, row, member, is_new, derive(key, 2), start)
    episode.reward = episode.clicks = episode.activeness = episode.elapsed = episode.steps = 0
    episode.terminated = episode.truncated = False
    episode.number += 1
    episode.end = start + rules.horizon


@kernel
def _begin_rows(crowd: Crowd, rules: np.ndarray, state: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        _begin(crowd, rules[0], state[row], row)


@kernel
def _present_rows(crowd: Crowd, news: News, rows: np.ndarray, out: Observations) -> None:
    for row in rows:
        engine.present(crowd, news, row, out, row)


@kernel
def _step(
    first: int,
    stop: int,
    crowd: Crowd,
    news: News,
    all_rules: np.ndarray,
    state: np.ndarray,
    actions: np.ndarray,
    slates: Slates,
    out: Observations,
) -> None:
    rules, scratch = all_rules[0], crowd.scratch[first // MIN_ROWS_PER_THREAD]
    for row in range(first, stop):
        episode, mind, profile = state[row], crowd.minds[row], crowd.profiles[row]
        if episode.terminated or episode.truncated:
            _begin(crowd, rules, episode, row)
        else:
            places = slates.places[row]
            engine.choose_slate(actions[row], rules.are_scores, mind.candidates, scratch, places)
            episode.clicks = engine.respond(crowd, news, row, slates, row, scratch)
            episode.steps += 1
            if math.isinf(mind.time):
                episode.terminated, episode.activeness, mind.time = True, 0.0, profile.last_time
            elif mind.time >= episode.end:
                episode.truncated, mind.time = True, episode.end
                episode.activeness = activeness_at(profile, mind.time)
            else:
                episode.truncated = episode.steps >= rules.max_steps
                episode.activeness = activeness_on_return(profile, mind.time)
            episode.elapsed = mind.time - profile.last_time
            episode.reward = episode.clicks + rules.activeness_weight * episode.activeness
        engine.present(crowd, news, row, out, row)
