"""News past a timeline's end.

The articles that are live at the end go on fading as articles of their age did. Each later day
takes the articles born on one of the last days, with their whole lives, as new ones.
"""

from dataclasses import replace

import numpy as np

from recgym.errors import RecgymError
from recgym.features.articles import TICK, TICKS_PER_DAY
from recgym.features.columns import MAX_ARTICLE_INDEX
from recgym.features.events import offsets_of, rows_of
from recgym.simulators.news import ARTICLE_COLUMNS, ROW_COLUMNS, Timeline, arrange

MAX_SOURCE_DAYS = 14
_AGE_BINS_PER_E = 8
_LONGEST_COPIED_TAIL = 3 * TICKS_PER_DAY  # or copies of what never fades would pile up
Rows = dict[str, np.ndarray]  # `tick` and the `ROW_COLUMNS`


def continue_news(timeline: Timeline, end_tick: int) -> Timeline:
    """The timeline cut or continued to `end_tick`. A longer one starts with a shorter one."""
    if end_tick <= timeline.end_tick:
        return timeline.between(timeline.first_tick, end_tick)
    length = timeline.end_tick - timeline.first_tick
    # The first day is no source: it starts with articles whose earlier lives were not logged.
    period = TICKS_PER_DAY if length >= 2 * TICKS_PER_DAY else max(1, length // 2)
    sources = max(1, min(length // period - 1, MAX_SOURCE_DAYS))
    starts = timeline.end_tick - period * np.arange(1, sources + 1)

    rows = {"tick": timeline.ticks} | {name: getattr(timeline, name) for name in ROW_COLUMNS}
    totals = np.add.reduceat(timeline.exposure, timeline.offsets[:-1], dtype=np.float64)
    rows["exposure"] = (timeline.exposure / np.repeat(totals, np.diff(timeline.offsets))).astype(
        "f4"
    )
    debut = np.full(len(timeline.born), timeline.end_tick, np.int32)
    np.minimum.at(debut, timeline.article, rows["tick"])
    tails = _fade_out(timeline, rows, max(end_tick - timeline.end_tick, _LONGEST_COPIED_TAIL))
    lives = _join([rows, _take(tails, tails["tick"] < timeline.end_tick + _LONGEST_COPIED_TAIL)])
    cohort_of = (timeline.end_tick - 1 - debut) // period
    cohorts = [_take(lives, cohort_of[lives["article"]] == source) for source in range(sources)]

    parts = [tails | {"luck": np.random.default_rng(0).random(len(tails["tick"]))}]
    models, delays = [np.arange(len(timeline.born))], [np.zeros(len(timeline.born))]
    for start in range(timeline.end_tick, end_tick, period):
        rng = np.random.default_rng([1, start - timeline.end_tick])
        alike = np.flatnonzero(
            _is_weekend(starts + period // 2) == _is_weekend(start + period // 2)
        )
        source = rng.choice(alike if len(alike) else sources)
        cohort, delay = cohorts[source], start - starts[source]
        originals, copy = np.unique(cohort["article"], return_inverse=True)
        article = (sum(map(len, models)) + copy).astype(np.int32)
        luck = rng.random(len(copy))
        parts.append(cohort | {"tick": cohort["tick"] + delay, "article": article, "luck": luck})
        models.append(originals)
        delays.append(np.full(len(originals), delay * float(TICK)))
        if sum(map(len, models)) > MAX_ARTICLE_INDEX:
            raise RecgymError(f"So long a run would need over {MAX_ARTICLE_INDEX:,} articles.")

    catalogue = {name: getattr(timeline, name)[np.concatenate(models)] for name in ARTICLE_COLUMNS}
    for name in ("born", "topic_from"):
        catalogue[name] += np.concatenate(delays)
    later = _join([_take(part, part["tick"] < end_tick) for part in parts])
    return _append(replace(timeline, **catalogue), later, end_tick)


def _fade_out(timeline: Timeline, rows: Rows, ticks: int) -> Rows:
    """The last tick's articles in up to `ticks` more, in tick order, changing as their age did."""
    age = _age_bin(rows["tick"], timeline.born[rows["article"]])
    order = np.argsort(rows["article"], kind="stable")
    goes_on = (np.diff(rows["article"][order]) == 0) & (np.diff(rows["tick"][order]) == 1)
    now, then = order[:-1][goes_on], order[1:][goes_on]
    share, last_row = rows["exposure"].astype(np.float64), timeline.offsets[-2]
    bins = age.max() + 1
    before = np.bincount(age[:last_row], share[:last_row], bins)
    # An article that comes back after a pause counts too, or what only rests would seem to fade.
    old = np.delete(order, np.flatnonzero(np.diff(rows["article"][order], prepend=-1)))
    just_before = _age_bin(rows["tick"][old] - 1, timeline.born[rows["article"][old]])
    after = np.bincount(just_before, share[old], bins)
    change = np.bincount(age[now], share[now] * (rows["appeal"][then] - rows["appeal"][now]), bins)
    # An age that no article reached behaves as the last one that some did.
    nearest = np.maximum.accumulate(np.where(before > 0, np.arange(bins), 0))
    fading = np.log((after + 1e-9) / (before + 1e-9))[nearest].clip(max=0)
    staling = (change / (before + 1e-9))[nearest].clip(max=0)
    staling[fading > -1e-3] = 0  # or what stays for days on end would go stale without limit

    last = _take(rows, slice(last_row, None))
    future = np.arange(timeline.end_tick, timeline.end_tick + ticks, dtype=np.int32)
    ages = _age_bin(future[:, None] - 1, timeline.born[last["article"]]).clip(max=bins - 1)
    is_news = ~_find_evergreens(timeline, rows)[last["article"]]
    exposure = last["exposure"] * np.exp(fading.astype("f4")[ages].cumsum(axis=0) * is_news)
    faintest = np.median(np.minimum.reduceat(share, timeline.offsets[:-1]))
    step, place = np.nonzero(exposure >= np.minimum(faintest, last["exposure"]) / 2)
    appeal = last["appeal"] + staling.astype("f4")[ages].cumsum(axis=0) * is_news
    changes = {
        "tick": future[step],
        "exposure": exposure[step, place],
        "appeal": appeal[step, place],
    }
    return _take(last, place) | changes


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


def _is_weekend(ticks: np.ndarray | int) -> np.ndarray | bool:
    return (ticks // TICKS_PER_DAY + 3) % 7 >= 5


def _take(rows: Rows, index: np.ndarray | slice) -> Rows:
    return {name: column[index] for name, column in rows.items()}


def _join(parts: list[Rows]) -> Rows:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _append(timeline: Timeline, later: Rows, end_tick: int) -> Timeline:
    if len(later["tick"]):
        later = _take(later, arrange(later["tick"], later["exposure"], later["luck"]))
    added = np.bincount(later["tick"] - timeline.end_tick, minlength=end_tick - timeline.end_tick)
    sizes = np.append(np.diff(timeline.offsets), added)
    # While nothing is live, the last pool stands.
    standing = np.maximum.accumulate(np.where(sizes > 0, np.arange(len(sizes)), 0))
    index = rows_of(offsets_of(sizes), standing)
    columns = {name: np.append(getattr(timeline, name), later[name])[index] for name in ROW_COLUMNS}
    return replace(timeline, offsets=offsets_of(sizes[standing]), **columns)
