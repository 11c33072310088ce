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
from recgym.simulators.parameters import Parameters
from recgym.simulators.world import Simulator

_ORIGIN = 20_458 * DAY  # Monday 2026-01-05
_MAX_ROWS = 20_000_000
_PAST_CLICK_RATE = 0.035


class Clickbait(Config):
    share: float = Field(ge=0, le=1)
    lure: float = Field(ge=0, le=10)
    """Utility that such an article gains."""
    bounce: float = Field(ge=0, le=1)
    """The chance that a click on it is a bounce."""


class Bursts(Config):
    per_day: float = Field(ge=0, le=48)
    articles: int = Field(ge=1, le=100)
    """Published on one topic, within an hour of the event."""
    lure: float = Field(ge=0, le=10)
    """Utility that they have gained at the moment of the event."""
    half_life: Period
    """Of that gain."""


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
    bounce: float = Field(0, ge=0, le=1)
    """The chance that a click on an ordinary article is a bounce."""
    clickbait: Clickbait | None = None
    bursts: Bursts | None = None


class ReaderRecipe(Config):
    population: int = Field(ge=1, le=100_000)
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
        bursts, days = self.articles.bursts, self.articles.lifetime / DAY
        live = self.articles.per_day * days
        if (live + (bursts.per_day * bursts.articles * days if bursts else 0)) * (
            self.timeline + self.articles.lifetime
        ) / TICK > _MAX_ROWS:
            raise ValueError(f"the timeline has more than {_MAX_ROWS:,} (article, tick) pairs")
        if self.log > self.timeline:
            raise ValueError("log is the first part of the timeline, and cannot be longer")
        if live < 20:
            raise ValueError("articles.per_day and articles.lifetime leave under 20 articles live")
        if min(self.articles.topics.values()) <= 0:
            raise ValueError("every share in articles.topics must be positive")
        for name in ("click_share", "exposure_exponent"):
            if getattr(self.parameters, name) is not None:
                raise ValueError(f"{name} applies only to fitted worlds")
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
        population=_make_population(recipe, shares, reader_rng),
        topics=list(recipe.articles.topics),
        today=_ORIGIN + recipe.log,
        notes=(f"This world is synthetic. {recipe.about}".strip(),),
    )


def _publication_times(recipe: WorldRecipe, days: np.ndarray) -> np.ndarray:
    """Seconds from the origin. Publication follows the readers' day, but never stops."""
    daily = np.array(recipe.parameters.daily_rhythm)
    rhythm = np.append(0, np.cumsum(daily / daily.sum() + 1 / 24)) / 2
    return np.floor(days) * DAY + np.interp(days % 1, rhythm, np.arange(25) * HOUR)


def _make_timeline(recipe: WorldRecipe, shares: np.ndarray, rng: np.random.Generator) -> Timeline:
    articles, first_tick = recipe.articles, _ORIGIN // TICK
    ticks, life = int(recipe.timeline // TICK), max(1, int(articles.lifetime // TICK))
    span = -np.ceil(articles.lifetime / DAY), recipe.timeline / DAY
    # One article to each equal share of the day. Article 0 is padding.
    days = np.arange(*span, 1 / articles.per_day)
    published = _publication_times(recipe, days + rng.random(len(days)) / articles.per_day)
    topic = rng.choice(len(shares), len(days), p=shares) + 1
    event = np.full(len(days), -np.inf)  # when the story broke, for the articles of a burst
    if bursts := articles.bursts:
        count = rng.poisson(bursts.per_day * (span[1] - span[0]))
        events = np.repeat(_publication_times(recipe, rng.uniform(*span, count)), bursts.articles)
        topics = np.repeat(rng.choice(len(shares), count, p=shares) + 1, bursts.articles)
        published = np.append(published, events + HOUR * rng.random(len(events)) ** 2)
        topic, event = np.append(topic, topics), np.append(event, events)
    order = np.argsort(published, kind="stable")
    birth = np.append(0, published[order] // TICK).astype(np.int32)
    topic, event, count = np.append(0, topic[order]), np.append(-np.inf, event[order]), len(birth)

    quality = rng.normal(0, articles.quality_spread, count)
    prominence = articles.editor_skill * quality + rng.normal(0, articles.editor_noise, count)
    half_life = articles.exposure_half_life * rng.lognormal(0, 0.5, count)
    bounce = np.full(count, articles.bounce, np.float32)
    if bait := articles.clickbait:
        is_bait = rng.random(count) < bait.share
        quality[is_bait] += bait.lure
        bounce[is_bait] = bait.bounce

    tick = birth[1:, None] + np.arange(life, dtype=np.int32)
    is_live = (tick >= 0) & (tick < ticks)
    article, age = np.nonzero(is_live)
    article, age, tick = article + 1, age * TICK, tick[is_live]
    appeal = quality[article] - articles.staleness * np.log1p(age / HOUR)
    if bursts:
        appeal += bursts.lure * 0.5 ** (
            (tick * TICK - event[article]).clip(min=0) / bursts.half_life
        )
    exposure = np.exp(prominence[article].clip(-30, 30)) * (
        0.5 ** (age / half_life[article]) + 0.01
    )
    rows = arrange(tick, exposure, rng.random(len(tick)))
    return Timeline.of(
        first_tick,
        offsets_of(np.bincount(tick[rows], minlength=ticks)),
        article=article[rows].astype(np.int32),
        appeal=appeal[rows].astype(np.float32),
        exposure=exposure[rows].astype(np.float32),
        born=(first_tick + birth) * float(TICK),
        topic=topic.astype(np.int32),
        bounce=bounce,
    )


def _make_population(
    recipe: WorldRecipe, shares: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    readers, appetite = recipe.readers, recipe.parameters.appetite_spread
    population, topics = np.zeros(readers.population, MEMBER), slice(1, len(shares) + 1)
    habit = rng.lognormal(0, readers.visits_spread, readers.population)
    taste = rng.normal(0, recipe.parameters.taste_spread, (readers.population, len(shares)))
    population["reader"], population["entrant"] = -1, np.arange(readers.population)
    population["haste"] = 1
    population["return_rate"] = readers.visits_per_day * habit
    population["away"] = HOUR + rng.exponential(DAY / population["return_rate"])
    population["appetite"] = rng.normal(-(appetite**2) / 2, appetite, readers.population)
    population["taste"][:, topics] = taste
    # What the site has on record is only a noisy trace of the taste.
    liking = shares * np.exp(taste)
    liking *= np.exp(population["appetite"])[:, None] / liking.sum(axis=1, keepdims=True)
    expected = readers.past_clicks * habit[:, None]
    population["topic_clicks"][:, topics] = rng.poisson(expected * liking)
    population["topic_shown"][:, topics] = expected * shares / _PAST_CLICK_RATE
    population["clicks"] = population["topic_clicks"].sum(axis=1)
    population["shown"] = population["topic_shown"].sum(axis=1)
    return population
