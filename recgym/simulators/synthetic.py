"""Made-up worlds, from a recipe."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from recgym.config import DAY, HOUR, Config, Period
from recgym.features.articles import TICK
from recgym.simulators.engine import MEMBER
from recgym.simulators.newsroom import ORIGIN, ArticleRecipe, Newsroom
from recgym.simulators.parameters import Parameters
from recgym.simulators.world import Simulator

_MAX_ROWS = 20_000_000
_PAST_CLICK_RATE = 0.035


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
        for name in ("click_share", "exposure_exponent", "prior_clicks"):
            if getattr(self.parameters, name) is not None:
                raise ValueError(f"{name} applies only to fitted worlds")
        return self


def synthesise(recipe: WorldRecipe) -> Simulator:
    article_rng, reader_rng = np.random.default_rng(recipe.seed).spawn(2)
    newsroom = Newsroom(articles=recipe.articles, daily_rhythm=recipe.parameters.daily_rhythm)
    return Simulator(
        name=recipe.name,
        parameters=recipe.parameters,
        fitted=frozenset(),
        timeline=newsroom.write_timeline(recipe.timeline, article_rng),
        population=_make_population(recipe, newsroom.topic_shares, reader_rng),
        topics=list(recipe.articles.topics),
        today=ORIGIN + recipe.log,
        newsroom=newsroom,
        notes=(f"This world is synthetic. {recipe.about}".strip(),),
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
