"""Is a world that was fitted from a biased log right about other policies?

    python benchmarks/trust/known_truth.py [SEED]

Each trial logs a site whose truth is known, fits a world from that log alone, and runs the policies
in both, on the log's last days. Each is repeated with the propensities taken out of the log.
"""

import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
from cascade_site import ORIGIN, CascadeSite
from policies import VARIED, measure, named, score
from scipy.stats import kendalltau

import recgym
from recgym.features.events import to_datetimes

BIAS = {"clicks_1h": 1.0, "age": -1.0, "topic_share": 3.0, "already_read": -1.0}
INSIGHT = 0.7  # the third logger's weight on the true utility, which no column of the log holds


def ctrs(world, start, readers, seed):
    """Each policy's CTR in the two days that follow a day's warm-up from `start`."""
    settings = {"start": start, "readers": readers, "duration": "2d", "seeds": [seed + 1]}
    return pd.Series({name: measure(VARIED[name], world, **settings)["ctr"] for name in VARIED})


def built_in(readers, days, seed):
    world = recgym.load_simulator(
        {"extends": "demo", "seed": seed, "log": f"{days}d", "parameters": {"logged_policy": BIAS}}
    )
    log = world.simulate_log(readers=readers, duration=f"{days}d", seed=seed)
    start = pd.Timestamp(to_datetimes(world.start)) + pd.Timedelta(days=days - 3)
    return log, start, ctrs(world, start, 2 * readers, seed)


def independent(readers, days, seed):
    site, logger = CascadeSite(readers, days, seed), partial(score, BIAS)
    log = site.run(None, logger, 0, days, seed)
    truth = {
        name: site.run(partial(score, weights), logger, days - 3, days, seed + 1)["clicked"].mean()
        for name, weights in VARIED.items()
    }
    return log, ORIGIN + pd.Timedelta(days=days - 3), pd.Series(truth)


def hidden_signal(readers, days, seed):
    world = recgym.load_simulator({"extends": "demo", "seed": seed, "log": f"{days}d"})
    first = pd.Timestamp(to_datetimes(world.start))
    site = gym.make(
        "RecNewsLive-v0", simulator=world, readers=readers, start=first, duration=f"{days}d"
    )
    timeline, rng, parts = site.unwrapped.timeline, np.random.default_rng(seed), []
    (observation, _), is_over = site.reset(seed=seed), False
    while not is_over:
        preference = INSIGHT * site.unwrapped.true_utilities() - named(observation)["age"]
        observation, _, _, is_over, info = site.step(preference + rng.gumbel(size=preference.shape))
        served = slice(info["requests"])
        odds, articles = np.exp(preference[served]), info["slate_articles"][served]
        chosen = np.take_along_axis(odds, info["slate"][served], 1)
        columns = {
            "user_id": info["readers"][served, None],
            "item_id": articles,
            "time": info["request_time"][served, None],
            "clicked": info["slate_clicks"][served],
            "position": np.arange(1, 11),
            "propensity": chosen / (odds.sum(1, keepdims=True) - chosen.cumsum(1) + chosen),
            "topic": timeline.topic[articles],
            "published": timeline.born[articles],
        }
        parts.append(np.stack(np.broadcast_arrays(*columns.values()), -1).reshape(-1, len(columns)))
    start = first + pd.Timedelta(days=days - 3)
    log = pd.DataFrame(np.concatenate(parts), columns=list(columns))
    return log, start, ctrs(world, start, 2 * readers, seed)


TRIALS = {"built-in": built_in, "independent": independent, "hidden signal": hidden_signal}


def agreement(truth, found):
    """Kendall's tau between the orders, and the mean relative error of the CTRs."""
    return kendalltau(truth, found).statistic, (found / truth - 1).abs().mean()


def main(seed=0, readers=1500, days=7):
    for name, trial in TRIALS.items():
        log, start, truth = trial(readers, days, int(seed))
        table = pd.DataFrame({"truth": truth})
        for label, rows in {
            "fitted": log,
            "no propensities": log.drop(columns="propensity"),
        }.items():
            table[label] = ctrs(recgym.fit(rows), start, 2 * readers, int(seed))
        print(f"\n{name}: {len(log):,} rows with a CTR of {log['clicked'].mean():.2%}")
        print((100 * table.sort_values("truth")).round(2).to_string())
        for label in table.columns[1:]:
            print(
                "{}: tau {:.2f}, CTR off by {:.1%}".format(label, *agreement(truth, table[label]))
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
