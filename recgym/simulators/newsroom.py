"""The articles of a synthetic world: the recipe's own, and those that a seed draws."""

import math

import numpy as np
from pydantic import Field

from recgym.config import DAY, HOUR, Config, Period
from recgym.features.articles import TICK, TICKS_PER_DAY
from recgym.features.columns import NUM_TOPICS
from recgym.features.events import offsets_of
from recgym.simulators.life_cycles import continue_news
from recgym.simulators.news import Timeline, arrange
from recgym.simulators.parameters import Rate
from recgym.simulators.sequels import MEMORY_SLOTS, Rows, Sequel, rows_in, take

ORIGIN = 20_458 * DAY  # Monday 2026-01-05
_FIRST_TICK = ORIGIN // TICK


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


class Newsroom(Config):
    articles: ArticleRecipe
    daily_rhythm: tuple[Rate, ...] = Field(min_length=24, max_length=24)
    exposure_power: float = Field(1.0, gt=0, le=16)
    """Above 1, the candidates are drawn from fewer articles than the recipe says."""

    @property
    def topic_shares(self) -> np.ndarray:
        shares = np.array(list(self.articles.topics.values()))
        return shares / shares.sum()

    def write_timeline(self, duration: float, rng: np.random.Generator) -> Timeline:
        """The recipe's own news, from the origin."""
        span = -np.ceil(self.articles.lifetime / DAY), duration / DAY
        catalogue, rows = self._write(np.arange(*span, 1 / self.articles.per_day), span, rng)
        ticks = int(duration // TICK)
        rows = take(rows, (rows["tick"] >= _FIRST_TICK) & (rows["tick"] < _FIRST_TICK + ticks))
        tick = rows.pop("tick") - _FIRST_TICK
        order = arrange(tick, rows["exposure"], rng.random(len(tick)))
        rows = take(rows, order) | {"exposure": rows["exposure"][order].astype(np.float32)}
        offsets = offsets_of(np.bincount(tick[order], minlength=ticks))
        return Timeline.of(_FIRST_TICK, offsets, **rows, **catalogue)

    def redraw(self, own: Timeline, today: float, end_tick: int, seed: int) -> Timeline:
        """The news until `end_tick`, with other articles in place of those born from `today` on.

        They are numbered after all of `own`'s, so that no id stands for two articles in one world.
        A longer timeline starts with a shorter one.
        """
        first_tick = max(own.first_tick + 1, math.ceil(today / TICK))
        if end_tick <= first_tick:
            return continue_news(own, end_tick, seed)
        past = continue_news(own, first_tick + self._life, seed)
        is_old = past.born < first_tick * TICK
        sequel = Sequel(past.between(own.first_tick, first_tick))
        # The numbers go on where they left off in a reader's memory, so no live article is evicted.
        sequel.skip((np.flatnonzero(is_old)[-1] + 1 - len(past.born)) % MEMORY_SLOTS)
        rest = rows_in(past.between(first_tick, past.end_tick))
        sequel.carry_on(take(rest, is_old[rest["article"]]), np.random.default_rng([seed, 0]))
        per_day = self.articles.per_day
        first_day, last_day = (
            (tick - _FIRST_TICK) // TICKS_PER_DAY for tick in (first_tick, end_tick - 1)
        )
        for day in range(first_day, last_day + 1):
            rng = np.random.default_rng([seed, 1, day])
            catalogue, rows = self._write(day + np.arange(per_day) / per_day, (day, day + 1), rng)
            rows = take(rows, catalogue["born"][rows["article"]] >= first_tick * TICK)
            originals, rows["article"] = np.unique(rows["article"], return_inverse=True)
            rows["exposure"] = (rows["exposure"] ** self.exposure_power).clip(1e-30, 1e30)
            sequel.publish(take(catalogue, originals), rows, rng)
        return sequel.until(end_tick)

    @property
    def _life(self) -> int:
        return max(1, int(self.articles.lifetime // TICK))

    def _write(
        self, days: np.ndarray, span: tuple[float, float], rng: np.random.Generator
    ) -> tuple[Rows, Rows]:
        """A catalogue, and its whole lives. One article comes in the share of a day that begins at
        each of `days`, and bursts come within `span`. Article 0 is padding."""
        articles, shares = self.articles, self.topic_shares
        published = self._publication_times(days + rng.random(len(days)) / articles.per_day)
        topic = rng.choice(len(shares), len(days), p=shares) + 1
        event = np.full(len(days), -np.inf)  # when the story broke, for the articles of a burst
        if bursts := articles.bursts:
            count = rng.poisson(bursts.per_day * (span[1] - span[0]))
            events = np.repeat(self._publication_times(rng.uniform(*span, count)), bursts.articles)
            topics = np.repeat(rng.choice(len(shares), count, p=shares) + 1, bursts.articles)
            published = np.append(published, events + HOUR * rng.random(len(events)) ** 2)
            topic, event = np.append(topic, topics), np.append(event, events)
        order = np.argsort(published, kind="stable")
        birth = np.append(0, published[order] // TICK).astype(np.int32)
        topic, event = np.append(0, topic[order]), np.append(-np.inf, event[order])

        count = len(birth)
        quality = rng.normal(0, articles.quality_spread, count)
        prominence = articles.editor_skill * quality + rng.normal(0, articles.editor_noise, count)
        half_life = articles.exposure_half_life * rng.lognormal(0, 0.5, count)
        bounce = np.full(count, articles.bounce, np.float32)
        if bait := articles.clickbait:
            is_bait = rng.random(count) < bait.share
            quality[is_bait] += bait.lure
            bounce[is_bait] = bait.bounce

        steps = np.arange(self._life, dtype=np.int32)
        tick, age = birth[1:, None] + steps, steps * float(TICK)  # (articles, life) and (life,)
        appeal = quality[1:, None] - articles.staleness * np.log1p(age / HOUR)
        if bursts:
            since = (tick * float(TICK) - event[1:, None]).clip(min=0)
            appeal += bursts.lure * 0.5 ** (since / bursts.half_life)
        fading = 0.5 ** (age / half_life[1:, None]) + 0.01
        rows = {
            "tick": (_FIRST_TICK + tick).ravel(),
            "article": np.repeat(np.arange(1, count, dtype=np.int32), len(steps)),
            "appeal": appeal.astype(np.float32).ravel(),
            "exposure": (np.exp(prominence[1:, None].clip(-30, 30)) * fading).ravel(),
        }
        born = (_FIRST_TICK + birth) * float(TICK)
        return {"born": born, "topic": topic.astype(np.int32), "bounce": bounce}, rows

    def _publication_times(self, days: np.ndarray) -> np.ndarray:
        """Seconds from the origin. Publication follows the readers' day, but never stops."""
        daily = np.array(self.daily_rhythm)
        rhythm = np.append(0, np.cumsum(daily / daily.sum() + 1 / 24)) / 2
        return np.floor(days) * DAY + np.interp(days % 1, rhythm, np.arange(25) * HOUR)
