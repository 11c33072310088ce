"""News past a timeline's end.

The articles that are live at the end go on fading as articles of their age did. Each later day
takes the articles born on one of the last days, with their whole lives, as new ones. The seed picks
that day from them all, whatever the weekday: a log has too few weekends for seeds to differ by.
"""

from dataclasses import replace

import numpy as np

from recgym.config import DAY
from recgym.features.articles import TICK, TICKS_PER_DAY
from recgym.features.events import offsets_of, rows_of
from recgym.simulators.news import ARTICLE_COLUMNS, Timeline
from recgym.simulators.sequels import Rows, Sequel, join, rows_in, take

MAX_SOURCE_DAYS = 14
_FEW_SOURCES = 3  # with fewer, seeds would hardly differ, so a day's articles are resampled too
_AGE_BINS_PER_E = 8
_LONGEST_COPIED_TAIL = 3 * TICKS_PER_DAY  # or copies of what never fades would pile up
_AGEING = ("appeal", "opinion")


def continue_news(timeline: Timeline, end_tick: int, seed: int) -> Timeline:
    """The timeline cut or continued to `end_tick`. A longer one starts with a shorter one."""
    if end_tick <= timeline.end_tick:
        return timeline.between(timeline.first_tick, end_tick)
    length = timeline.end_tick - timeline.first_tick
    period = TICKS_PER_DAY if length >= 2 * TICKS_PER_DAY else max(1, length // 2)
    # The first hours are no source: they bring the articles whose earlier lives were not logged.
    sources = max(1, min((length - period // 2 - 1) // period, MAX_SOURCE_DAYS))

    rows = rows_in(timeline)
    totals = np.add.reduceat(timeline.exposure, timeline.offsets[:-1], dtype=np.float64)
    shares = timeline.exposure / np.repeat(totals, np.diff(timeline.offsets))
    rows["exposure"] = shares.astype(np.float32)
    debut = np.full(len(timeline.born), timeline.end_tick, np.int32)
    np.minimum.at(debut, timeline.article, rows["tick"])
    cohort_of = (timeline.end_tick - 1 - debut) // period
    # Three kinds fade apart: the news, old articles that were brought back, whose lives are timed
    # from then, and the stock that the log began with, in which whatever lasts has collected.
    is_revived = debut * float(TICK) - timeline.born > DAY
    began = np.where(is_revived, debut * float(TICK), timeline.born)
    kinds = np.where(cohort_of < sources, is_revived, 2)[rows["article"]]
    ticks = max(end_tick - timeline.end_tick, _LONGEST_COPIED_TAIL)
    tails = join(
        [
            _fade_out(timeline, take(rows, kinds == kind), began, ticks)
            for kind in np.unique(kinds[timeline.offsets[-2] :])
        ]
    )
    tails = take(tails, np.argsort(tails["tick"], kind="stable"))
    lives = join([rows, take(tails, tails["tick"] < timeline.end_tick + _LONGEST_COPIED_TAIL)])
    by_article = np.argsort(lives["article"], kind="stable")
    life_offsets = offsets_of(np.bincount(lives["article"], minlength=len(timeline.born)))

    sequel = Sequel(timeline)
    sequel.carry_on(tails, np.random.default_rng([seed, 0]))
    for step, start in enumerate(range(timeline.end_tick, end_tick, period)):
        rng = np.random.default_rng([seed, 1, step])
        source = int(rng.integers(sources))
        originals = np.flatnonzero(cohort_of == source)
        if sources < _FEW_SOURCES:
            originals = np.sort(rng.choice(originals, len(originals)))
        delay = start - timeline.end_tick + period * (source + 1)
        copies = take(lives, by_article[rows_of(life_offsets, originals)])
        copies["tick"] += delay
        copies["article"] = np.repeat(np.arange(len(originals)), np.diff(life_offsets)[originals])
        catalogue = {name: getattr(timeline, name)[originals] for name in ARTICLE_COLUMNS}
        for name in ("born", "topic_from"):
            catalogue[name] += delay * float(TICK)
        sequel.publish(catalogue, copies, rng)
    return _keep_share_of_old(sequel.until(end_tick), timeline.end_tick)


def _keep_share_of_old(timeline: Timeline, seam: int) -> Timeline:
    """From the tick `seam` on, articles over a day old get the share of exposure that they had
    before at that time of day. A short log hardly shows them fading, so they would pile up."""
    known = seam - timeline.first_tick
    days = min(known // TICKS_PER_DAY - 1, MAX_SOURCE_DAYS)
    if days < 1:
        return timeline
    is_old = timeline.ticks * float(TICK) - timeline.born[timeline.article] > DAY
    old, young = (
        np.add.reduceat(timeline.exposure * own, timeline.offsets[:-1], dtype=np.float64)
        for own in (is_old, ~is_old)
    )
    shares = (old / (old + young))[known - days * TICKS_PER_DAY : known]
    usual = np.resize(shares.reshape(days, -1).mean(axis=0).clip(1e-4, 1 - 1e-4), len(old) - known)
    factors, has_both = np.ones(len(old)), (old * young)[known:] > 0
    odds = old[known:][has_both] / young[known:][has_both]
    factors[known:][has_both] = (usual / (1 - usual))[has_both] / odds
    factors = np.where(is_old, np.repeat(factors, np.diff(timeline.offsets)), 1)
    return replace(timeline, exposure=(timeline.exposure * factors).astype(np.float32))


def _fade_out(timeline: Timeline, rows: Rows, began: np.ndarray, ticks: int) -> Rows:
    """Those of `rows` that are live at the end, in up to `ticks` more, changing as their age did.

    What changes is the mean over all the exposure of an age. Following single articles would count
    the fall of each one that is on top, and miss the rise of the next.

    Args:
        began: (articles,) the seconds from which ages are counted.
    """
    born, share = began[rows["article"]], rows["exposure"].astype(np.float64)
    age, last_row = _age_bin(rows["tick"], born), rows["tick"].searchsorted(timeline.end_tick - 1)
    bins, age_before = age.max() + 1, _age_bin(rows["tick"] - 1, born)
    # An article that comes back after a pause counts too, or what only rests would seem to fade.
    is_old = np.ones(len(share), bool)
    is_old[np.unique(rows["article"], return_index=True)[1]] = False

    def total(values: np.ndarray) -> np.ndarray:
        """(2, bins) in a tick and in the next, by the age in the first."""
        earlier = np.bincount(age[:last_row], values[:last_row], bins)
        return np.stack([earlier, np.bincount(age_before, values * is_old, bins)])

    exposed = total(share)
    # An age that no article reached behaves as the last one that some did.
    nearest = np.maximum.accumulate(np.where(exposed[0] > 0, np.arange(bins), 0))
    fading = np.diff(np.log(exposed + 1e-9), axis=0)[0, nearest]
    # What stays for days on end must neither grow nor go stale without limit.
    is_grown = np.arange(bins) >= min(_age_bin(np.array(0), np.array(-DAY)), bins - 1)
    fading = np.where(is_grown | (exposed[0] == 0), fading.clip(max=0), fading)
    is_ageing = exposed.all(axis=0) & ~(is_grown & (fading > -1e-3))

    last = take(rows, slice(last_row, None))
    future = np.arange(timeline.end_tick, timeline.end_tick + ticks, dtype=np.int32)
    ages = _age_bin(future[:, None] - 1, began[last["article"]]).clip(max=bins - 1)
    is_news = ~_find_evergreens(timeline, rows)[last["article"]]

    def accumulate(changes: np.ndarray) -> np.ndarray:
        """(ticks, articles)"""
        return changes.astype(np.float32)[ages].cumsum(axis=0) * is_news

    exposure = np.minimum(last["exposure"] * np.exp(accumulate(fading).clip(max=20)), 1)
    faintest = np.median(np.minimum.reduceat(share, np.unique(rows["tick"], return_index=True)[1]))
    step, place = np.nonzero(exposure >= np.minimum(faintest, last["exposure"]) / 2)
    tails = take(last, place) | {"tick": future[step], "exposure": exposure[step, place]}
    for name in _AGEING:
        means = total(share * rows[name]) / exposed.clip(min=1e-30)
        tails[name] += accumulate((means[1] - means[0]) * is_ageing)[step, place]
        tails[name] = tails[name].clip(rows[name].min(), rows[name].max())
    return tails


def _find_evergreens(timeline: Timeline, rows: Rows) -> np.ndarray:
    """(articles,) whether each was live nearly throughout, and kept much of its exposure."""
    length, count = timeline.end_tick - timeline.first_tick, len(timeline.born)
    is_late = rows["tick"] >= timeline.first_tick + length / 2
    early, late = (
        np.bincount(rows["article"], rows["exposure"] * half, count) for half in (~is_late, is_late)
    )
    return (np.bincount(rows["article"], minlength=count) > 0.8 * length) & (late > early / 2)


def _age_bin(ticks: np.ndarray, born: np.ndarray) -> np.ndarray:
    age = np.maximum(0, ticks - born / TICK).astype(np.float32)
    return (_AGE_BINS_PER_E * np.log1p(age / 12)).astype(np.int16)
