"""A site's past: two days that no log shows, and then the logged week."""

import zlib

import cascade
import demo_site
import latent
import numpy as np
import pandas as pd
from desk import SLATE, new_desk
from formulas import FORMULAS
from lineup import SPLIT_ARMS, parts_of
from periods import LOG_END, LOG_START, OPENING, SPLIT_START
from rankers import Fixed, Learner
from traffic import Traffic

from recgym.features.events import to_datetimes

READERS, RANDOM_SHARE = 1000, 0.02
INFORMED = {"insight": 1, "noise": 0.3}
_GENERATORS = {"demo": demo_site, "cascade": cascade, "latent": latent}
# A day of requests, and as many steps as `lr` takes on a week of log.
_LEARNED = {"memory": 15_000, "pretrain_epochs": 14}


class History:
    """The variants of a site and seed share their readers and news.

    Args:
        variant: `plain`; `random`, in which 2% of the requests are served at random; or `split`,
            in which the last four days are an A/B test of the incumbent and `SPLIT_ARMS`.
    """

    def __init__(self, site, seed, variant="plain", readers=READERS):
        generator_name, kind = parts_of(site)
        generator, self.variant = _GENERATORS[generator_name], variant
        self._entropy = seed, zlib.crc32(site.encode())
        news, crowd = generator.create(
            self.rng("site"), readers, generator.PAIR_SPREADS.get(kind, 0.0)
        )
        desk = new_desk(news.catalogue, len(crowd.profiles), OPENING, LOG_END)
        traffic = self.traffic = Traffic(generator, news, crowd, desk, OPENING)

        self.learner = None
        if kind == "learned":
            earlier = traffic.serve(LOG_START, [Fixed(FORMULAS["trending-noisy"])], keep=True)
            self.incumbent = self.learner = Learner(seed, **_LEARNED)
            self.learner.pretrain(earlier, news.catalogue)
        else:
            self.incumbent = Fixed(FORMULAS.get(kind, INFORMED))
            traffic.serve(LOG_START, [self.incumbent])
        crowd.profiles[:] = np.zeros((), crowd.profiles.dtype)  # the record begins with the log

        self.arms = {"incumbent": self.incumbent}
        if variant == "random":
            self.arms["random"], desk.exploring[0] = Fixed(FORMULAS["random"]), RANDOM_SHARE
        first_days = traffic.serve(SPLIT_START, [*self.arms.values()], self.learner, keep=True)
        if variant == "split":
            self.before_split = traffic.copy()
            self.arms |= {name: Fixed(FORMULAS[name]) for name in SPLIT_ARMS}
            desk.rule_of[:] = self.rng("deal").permutation(len(desk.rule_of)) % len(self.arms)
        last_days = traffic.serve(LOG_END, [*self.arms.values()], self.learner, keep=True)
        requests = np.concatenate([first_days, last_days])
        self.requests = requests[requests["time"].argsort(kind="stable")]

    def rng(self, purpose, number=0):
        return np.random.default_rng([*self._entropy, zlib.crc32(purpose.encode()), number])

    def log(self):
        """In the plain schema, with no propensities."""
        requests, catalogue = self.requests, self.traffic.news.catalogue
        articles, read_time = requests["articles"].ravel(), requests["read_time"].ravel()
        topics = [f"topic-{number}" for number in range(1, catalogue.topic.max() + 1)]
        log = pd.DataFrame(
            {
                "request_id": np.arange(len(requests), dtype=np.int32).repeat(SLATE),
                "user_id": requests["reader"].repeat(SLATE),
                "item_id": articles,
                "time": to_datetimes(requests["time"]).repeat(SLATE),
                "clicked": requests["clicked"].ravel(),
                "position": np.tile(np.arange(1, SLATE + 1, dtype=np.int8), len(requests)),
                "topic": pd.Categorical.from_codes(catalogue.topic[articles] - 1, topics),
                "published": to_datetimes(catalogue.born[articles]),
            }
        )
        if read_time.any():
            log["read_time"] = np.where(read_time, read_time, np.nan).astype(np.float32)
        if self.variant != "plain":
            log["agent"] = pd.Categorical.from_codes(requests["rule"].repeat(SLATE), [*self.arms])
        return log

    def hidden(self):
        """What the log leaves out, by `request_id`, `item_id` and `user_id`."""
        traffic = self.traffic
        by_request = {
            "candidates": self.requests["offer"],
            "expected_clicks": self.requests["expected_clicks"],
        }
        return by_request | traffic.generator.describe(traffic.news, traffic.crowd)
