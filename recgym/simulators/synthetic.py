"""Made-up worlds, from a recipe."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from recgym.config import DAY, HOUR, Config, Period
from recgym.features.articles import TICK
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import offsets_of
from recgym.simulators.engine import MEMBER
from recgym.simulators.news import Timeline, arrange
from recgym.simulators.parameters import Parameters, cumulative_rhythm
from recgym.simulators.world import Simulator

_ORIGIN = 20_458 * DAY  # Monday 2026-01-05
_MAX_ROWS = 20_000_000
_PAST_CLICK_RATE = 0.035


class ArticleRecipe(Config):
    per_day: int = Field(ge=1)
    topics: dict[str, float] = Field(min_length=1, max_length=NUM_TOPICS - 1)
    """Each topic's relative share of the articles."""
    lifetime: Period
    quality_spread: float = Field(ge=0, le=5)
    """Standard deviation of an article's utility when new."""
    staleness: float = Field(ge=0, le=5)
    """Utility lost per unit of log(1 + age in hours)."""
    editor_skill: float = Field(ge=0, le=5)
    """Log exposure gained per unit of quality."""
    editor_noise: float = Field(ge=0, le=5)
    """Standard deviation of the rest of an article's log exposure."""
    exposure_half_life: Period
    """The median; articles vary around it."""


class ReaderRecipe(Config):
    population: int = Field(ge=1, le=100_000)
    taste_spread: float = Field(ge=0, le=5)
    """Standard deviation of a reader's utility for a topic."""
    visits_per_day: float = Field(ge=0.01, le=48)
    """The median reader's rate of return."""
    visits_spread: float = Field(ge=0, le=3)
    """Standard deviation of that rate's log."""
    past_clicks: float = Field(ge=0, le=10_000)
    """Clicks that the site has on record for the median reader when a run starts."""


class WorldRecipe(Config):
    name: str = "synthetic"
    about: str = ""
    seed: int = Field(0, ge=0)
    timeline: Period = Field(ge=DAY)
    log: Period
    """The first part of the timeline, which agents get as a log. Runs start where it ends."""
    articles: ArticleRecipe
    readers: ReaderRecipe
    parameters: Parameters = Parameters()

    @model_validator(mode="after")
    def _check(self) -> Self:
        live = self.articles.per_day * self.articles.lifetime / DAY
        if live * (self.timeline + self.articles.lifetime) / TICK > _MAX_ROWS:
            raise ValueError(f"the timeline has more than {_MAX_ROWS:,} (article, tick) pairs")
        if live < 20:
            raise ValueError("articles.per_day and articles.lifetime leave under 20 articles live")
        if min(self.articles.topics.values()) <= 0:
            raise ValueError("every share in articles.topics must be positive")
        if self.parameters.click_share is not None:
            raise ValueError("click_share applies to fitted worlds; set base_utility instead")
        return self


def synthesise(recipe: WorldRecipe) -> Simulator:
    article_rng, reader_rng = np.random.default_rng(recipe.seed).spawn(2)
    shares = np.array(list(recipe.articles.topics.values()))
    shares /= shares.sum()
    return Simulator(
        name=recipe.name,
        parameters=recipe.parameters,
        fitted=frozenset(),
        timeline=_make_timeline(recipe, shares, article_rng),
        population=_make_population(recipe.readers, shares, reader_rng),
        topics=list(recipe.articles.topics),
        today=_ORIGIN + recipe.log,
        notes=(f"This world is synthetic. {recipe.about}".strip(),),
    )


def _make_timeline(recipe: WorldRecipe, shares: np.ndarray, rng: np.random.Generator) -> Timeline:
    articles, first_tick = recipe.articles, _ORIGIN // TICK
    ticks, life = int(recipe.timeline // TICK), max(1, int(articles.lifetime // TICK))
    # Publication follows the readers' day, but never stops. One article to each equal share of it.
    rhythm = (cumulative_rhythm(recipe.parameters.daily_rhythm) + np.linspace(0, 1, 25)) / 2
    days = np.arange(-np.ceil(articles.lifetime / DAY), recipe.timeline / DAY, 1 / articles.per_day)
    days += rng.random(len(days)) / articles.per_day
    seconds = np.floor(days) * DAY + np.interp(days % 1, rhythm, np.arange(25) * HOUR)
    birth = np.concatenate([[0], seconds // TICK]).astype(np.int32)
    count = len(birth)

    topic = rng.choice(len(shares), count, p=shares).astype(np.int32) + 1
    topic[0] = 0
    quality = rng.normal(0, articles.quality_spread, count)
    prominence = articles.editor_skill * quality + rng.normal(0, articles.editor_noise, count)
    half_life = articles.exposure_half_life * rng.lognormal(0, 0.5, count)

    tick = birth[1:, None] + np.arange(life, dtype=np.int32)
    is_live = (tick >= 0) & (tick < ticks)
    article, age = np.nonzero(is_live)
    article, age, tick = article + 1, age * TICK, tick[is_live]
    appeal = quality[article] - articles.staleness * np.log1p(age / HOUR)
    exposure = np.exp(prominence[article]) * (0.5 ** (age / half_life[article]) + 0.01)
    rows = arrange(tick, exposure, rng)
    return Timeline(
        first_tick=first_tick,
        offsets=offsets_of(np.bincount(tick[rows], minlength=ticks)),
        article=article[rows].astype(np.int32),
        appeal=appeal[rows].astype(np.float32),
        exposure=exposure[rows].astype(np.float32),
        born=(first_tick + birth) * float(TICK),
        topic=topic,
        content=np.eye(len(shares) + 1, dtype=np.float32)[topic, 1:],
    )


def _make_population(
    readers: ReaderRecipe, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    population, topics = np.zeros(readers.population, MEMBER), slice(1, len(shares) + 1)
    habit = rng.lognormal(0, readers.visits_spread, readers.population)
    taste = rng.normal(0, readers.taste_spread, (readers.population, len(shares)))
    # What the site has on record is only a noisy trace of the taste.
    liking = shares * np.exp(taste)
    expected = readers.past_clicks * habit[:, None]
    population["return_rate"] = readers.visits_per_day * habit
    population["taste"][:, topics] = taste
    population["topic_clicks"][:, topics] = rng.poisson(
        expected * liking / liking.sum(axis=1, keepdims=True)
    )
    population["topic_shown"][:, topics] = expected * shares / _PAST_CLICK_RATE
    population["clicks"] = population["topic_clicks"].sum(axis=1)
    population["shown"] = population["topic_shown"].sum(axis=1)
    return population
