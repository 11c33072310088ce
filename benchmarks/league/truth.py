"""The true lifts over a site's incumbent, under the protocol that a recgym run simulates.

In each future, fresh news comes, and the logged readers stay with the incumbent. Copies of them,
with the same record and other luck, see counters that hold that traffic and their own. The
incumbent serves the copies for a day, and then each challenger does for three, with the same luck.
A site that logged random traffic goes on serving it, to the logged readers alone.
"""

from functools import cached_property

import numpy as np
from desk import SLATE, new_desk
from formulas import FORMULAS
from lineup import LEARNERS
from periods import CLOSING, HANDOVER, LOG_END, OPENING
from rankers import Fixed, Learner
from traffic import Traffic

from recgym.features.articles import TICKS_PER_DAY, new_counters

INCUMBENT = "incumbent"


class Futures:
    def __init__(self, history):
        self.history = history

    @cached_property
    def _pretrained(self):
        learner = Learner(int(self.history.rng("challenger").integers(2**31)))
        learner.pretrain(self.history.requests, self.history.traffic.news.catalogue)
        return learner

    def measure(self, number, challengers):
        """Expected clicks and requests in one future, by challenger and for `INCUMBENT`."""
        history, rng = self.history, self.history.rng("future", number)
        background = self.continue_site(rng)
        site = background.copy(rng)
        retrained = history.learner and history.learner.copy(history.rng("incumbent", number))
        incumbent = retrained or history.incumbent
        background.desk.exploring[:] = history.traffic.desk.exploring
        background.serve(CLOSING, [*(history.arms | {INCUMBENT: incumbent}).values()], retrained)
        tally = background.desk.tally
        counters = new_counters(len(site.news.catalogue.born), tally)
        site.desk = site.desk._replace(tally=tally, counters=counters)

        learner = None
        if set(challengers) & set(LEARNERS):
            learner = self._pretrained.copy(history.rng("training", number))
        site.serve(HANDOVER, [incumbent], learner)
        totals = {INCUMBENT: _serve_copy(site, incumbent)}
        for name in challengers:
            if name in LEARNERS:
                totals[name] = _serve_copy(site, learner, learner)
            else:
                totals[name] = _serve_copy(site, Fixed(FORMULAS[name]))
        return totals

    def continue_site(self, rng):
        """The logged readers at the log's end, with fresh news ahead."""
        past = self.history.traffic.copy(rng)
        news, yesterday = past.generator.continue_news(past.news, rng), LOG_END - TICKS_PER_DAY
        desk = new_desk(news.catalogue, len(past.desk.requests), yesterday, CLOSING)
        last_day = past.desk.tally[past.desk.offsets[yesterday - OPENING] :]
        desk.tally[: len(last_day)] = last_day
        return Traffic(past.generator, news, past.crowd, desk, LOG_END)


def _serve_copy(site, ranker, learner=None):
    site = site.copy()
    site.serve(CLOSING, [ranker], learner)
    return [site.desk.expected_clicks.sum(), site.desk.requests.sum()]


def measure_split(history, number):
    """Expected clicks and requests by arm, in the split's own days and news, with other luck.

    The readers are dealt anew, and each group takes each arm in turn.
    """
    rng, arms = history.rng("split", number), history.arms
    start = history.before_split.copy(rng)
    lots, totals = rng.permutation(len(start.desk.rule_of)), np.zeros((len(arms), 2))
    for turn in range(len(arms)):
        site = start.copy()
        desk = site.desk
        desk.rule_of[:] = (lots + turn) % len(arms)
        site.serve(LOG_END, [*arms.values()])
        for column, values in enumerate((desk.expected_clicks, desk.requests)):
            totals[:, column] += np.bincount(desk.rule_of, values)
    return dict(zip(arms, totals.tolist(), strict=True))


def lifts(futures, name):
    """Each metric's relative lift and its standard error, over the futures that `name` ran in."""
    own, base = (
        np.array([future[key] for future in futures if name in future]) for key in (name, INCUMBENT)
    )
    metrics = {
        "clicks_per_reader": (own[:, 0], base[:, 0]),
        "ctr": (own[:, 0] / own[:, 1] / SLATE, base[:, 0] / base[:, 1] / SLATE),
    }
    found = {"futures": len(own)}
    for metric, (theirs, ours) in metrics.items():
        ratio = theirs.mean() / ours.mean()
        error = (theirs - ratio * ours).std(ddof=1) / ours.mean() / len(ours) ** 0.5
        found[metric] = {"lift": ratio - 1, "error": error}
    return found
