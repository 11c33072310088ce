"""A news site that shares no code and no functional form with recgym's engine.

Readers scan a slate from the top and may stop at any point. The chance of a click is a product of
bounded factors, interests are Dirichlet, articles wane linearly, candidates are an even draw from
the newest, visits keep to each reader's waking hours, and their length is drawn in advance.
"""

import numpy as np
import pandas as pd

STEP, STEPS_PER_DAY = 300, 288
TOPICS, SLATE, CANDIDATES, SHELF = 8, 10, 50, 130
ORIGIN = pd.Timestamp("2026-03-02")


class CascadeSite:
    def __init__(self, readers, days, seed):
        rng = np.random.default_rng(seed)
        self.readers, self.steps = readers, days * STEPS_PER_DAY
        count = 160 * (days + 1)
        self.published = np.sort(rng.uniform(-STEPS_PER_DAY, self.steps, count))
        self.quality = rng.beta(1.3, 4, count)
        self.life = rng.uniform(4, 30, count) * 12  # steps until it is down to a fifth
        self.topic = rng.choice(TOPICS, count, p=rng.dirichlet([4] * TOPICS))
        self.interest = rng.dirichlet([1.2] * TOPICS, readers)
        self.keenness = rng.uniform(0.5, 1.5, readers)
        self.visits_per_day = rng.gamma(2.5, 1, readers)
        self.wakes = rng.normal(6.5, 1.5, readers)
        self.record = np.zeros((readers, TOPICS))

    def run(self, policy, logger, first_day, last_day, seed):
        """Requests of the readers whom `policy` serves; if it is None, `logger` serves them all.

        Each takes named features and gives scores. Otherwise half the readers stay with `logger`,
        as does everyone on the first day.
        """
        rng = np.random.default_rng(seed)
        seen, read = np.zeros((2, self.readers, len(self.topic)), np.int16)
        counts = np.zeros((self.steps + 1, 3, len(self.topic)), np.float32)  # running totals
        record, rows = self.record.copy(), []
        for step in range(first_day * STEPS_PER_DAY, last_day * STEPS_PER_DAY):
            counts[step + 1] = counts[step]
            is_awake = (step / 12 - self.wakes) % 24 < 16.5
            comes = rng.random(self.readers) < is_awake * self.visits_per_day / (16.5 * 12)
            visitors = np.flatnonzero(comes)
            lengths = 1 + rng.binomial(14, 0.35, len(visitors))
            shelf = np.arange(SHELF) + max(0, np.searchsorted(self.published, step) - SHELF)
            articles = self._describe(counts, step, shelf)
            for turn in range(lengths.max(initial=0)):
                who = visitors[lengths > turn]
                places = rng.random((len(who), SHELF)).argsort()[:, :CANDIDATES]
                offer, reader = shelf[places], who[:, None]
                features = {name: values[places] for name, values in articles.items()} | {
                    "times_seen": np.log1p(seen[reader, offer], dtype=float),
                    "already_read": read[reader, offer] > 0,
                    "topic_share": record[reader, self.topic[offer]]
                    / (record[who].sum(1)[:, None] + 1),
                }
                odds = np.exp(logger(features))
                scores = np.log(odds) + rng.gumbel(size=odds.shape)
                is_tested = np.full(len(who), policy is None)
                if policy and step >= (first_day + 1) * STEPS_PER_DAY:
                    is_tested = who % 2 == 0
                    scores[is_tested] = policy(features)[is_tested]
                order = np.argsort(-scores, kind="stable")[:, :SLATE]
                slate, chosen = (np.take_along_axis(part, order, 1) for part in (offer, odds))
                clicked = self._scan(step, reader, slate, seen, read, rng)
                seen[reader, slate] += 1
                read[reader, slate] += clicked
                np.add.at(record, (reader, self.topic[slate]), clicked)
                for kind, values in enumerate((1, clicked, clicked.mean(1, keepdims=True))):
                    np.add.at(counts[step + 1, kind], slate, values)
                propensity = chosen / (odds.sum(1, keepdims=True) - chosen.cumsum(1) + chosen)
                columns = (
                    reader,
                    slate,
                    step * STEP + 19 * turn + 1,
                    clicked,
                    np.arange(1, SLATE + 1),
                    propensity,
                )
                rows.append(np.stack(np.broadcast_arrays(*columns), -1)[is_tested].reshape(-1, 6))
        if policy is None:
            self.record = record
        return self._table(np.concatenate(rows))

    def _describe(self, counts, step, shelf):
        """The features of the same names in recgym, or something that ranks alike."""
        hour, hours, day = (
            counts[step] - counts[max(0, step - length)] for length in (12, 72, STEPS_PER_DAY)
        )

        def share(values):
            return np.log1p(100 * values[shelf] / (values.sum() + 10))

        return {
            "age": np.log1p((step - self.published[shelf]).clip(min=0) / 12) / 2,
            "clicks_1h": share(hour[1]),
            "clicks_24h": share(day[1]),
            "shown_6h": share(hours[0]),
            "lift_6h": np.log((hours[1, shelf] + 1) / (hours[2, shelf] + 1)),
        }

    def _scan(self, step, reader, slate, seen, read, rng):
        freshness = np.maximum(0.2, 1 - 0.8 * (step - self.published[slate]) / self.life[slate])
        liking = 0.25 + 3 * self.interest[reader, self.topic[slate]]
        novelty = np.where(read[reader, slate], 0.1, 1) / (1 + 0.6 * seen[reader, slate])
        chance = 0.8 * self.quality[slate] * freshness * liking * novelty * self.keenness[reader]
        would_click = rng.random(slate.shape) < chance
        goes_on = rng.random(slate.shape) < np.where(would_click, 0.25, 0.88)
        is_examined = np.pad(goes_on.cumprod(1)[:, :-1], ((0, 0), (1, 0)), constant_values=1)
        return would_click * is_examined.astype(np.int16)

    def _table(self, rows):
        names = ["user_id", "item_id", "time", "clicked", "position", "propensity"]
        table = pd.DataFrame(rows, columns=names).astype(dict.fromkeys(names[:5], int))
        return table.assign(
            time=ORIGIN + pd.to_timedelta(table["time"], "s"),
            topic=self.topic[table["item_id"]],
            published=ORIGIN
            + pd.to_timedelta(STEP * self.published[table["item_id"]].round(), "s"),
        )
