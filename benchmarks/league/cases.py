"""What recgym says of one site, through its public API, beside the truth."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from lineup import ITSELF, SPLIT_ARMS, challengers_of, folder_of, parts_of, recipe_of, truth_variant

import recgym
from recgym.experiments.keys import key_of, versions

METRICS = ("clicks_per_reader", "ctr")
PROTOCOL = {"env": {"readers": 1000}, "warm_up": "1d", "duration": "3d"}  # that of the truth


@dataclass(frozen=True)
class Pass:
    """The options of run.py that can change a result."""

    variant: str
    seeds: int
    learners: bool
    verdict: bool
    one_by_one: bool
    clone_arms: bool


def cases_of(cache, site, site_seed, settings, workers):
    """A row for each challenger and metric."""
    folder = folder_of(cache, site, site_seed)
    log, is_split = folder / f"{settings.variant}.parquet", settings.variant == "split"
    truth = folder / f"{truth_variant(site, settings.variant)}-truth.json"
    for path in (log, truth):
        if not path.exists():
            raise SystemExit(f"There is no {path}. Make it with build.py.")
    formulas = Path(__file__).with_name("formulas.py").read_text(encoding="utf-8")
    # Passes with the same source share a folder, so that more seeds or a verdict only add runs.
    out = folder / "results" / key_of(versions(), formulas)[:12] / settings.variant
    challengers = SPLIT_ARMS if is_split else challengers_of(site, settings.learners)
    stored = out / f"{key_of(settings, challengers)[:12]}.json"
    if not stored.exists():
        if is_split:
            rows = _backtest(log, settings)
        else:
            rows = _compare(log, challengers, settings, out, workers)
        out.mkdir(parents=True, exist_ok=True)
        stored.write_text(json.dumps(rows))
    true_lifts = json.loads(truth.read_text())["lifts"]
    cases, (generator, incumbent) = pd.DataFrame(json.loads(stored.read_text())), parts_of(site)
    known = [true_lifts[case.challenger][case.metric] for case in cases.itertuples()]
    return cases.assign(
        site=site,
        site_seed=site_seed,
        generator=generator,
        incumbent=incumbent,
        is_itself=cases["challenger"] == ITSELF.get(incumbent),
        truth=[own["lift"] for own in known],
        truth_error=[own["error"] for own in known],
    )


def _compare(log, challengers, settings, out, workers):
    if not (out / "world" / "simulator.json").exists():
        recgym.fit(log).save(out / "world")
    table = pd.read_parquet(log)
    served = table[table["agent"] == "incumbent"] if "agent" in table else table

    def run(names, **more):
        agents = ["logged", *map(recipe_of, names)]
        scenario = PROTOCOL | {"seeds": settings.seeds, "agents": agents} | more
        options = {"out": out / "run", "workers": workers, "progress": False}
        return recgym.run(scenario, simulator=out / "world", **options)

    rows = []
    for names in [[name] for name in challengers] if settings.one_by_one else [challengers]:
        own = run(names).query("agent == 'logged'").groupby("metric")["value"].mean()
        found = pd.read_csv(out / "run" / "differences.csv").query("metric in @METRICS")
        verdicts = dict.fromkeys(names, "not ahead" if settings.verdict else None)
        # One that is behind in the plain run cannot be shipped, so it needs no verdict's runs.
        ahead = found["agent"][(found["metric"] == METRICS[0]) & (found["lift"] > 0)].tolist()
        if settings.verdict and ahead:
            decision = {"baseline": "logged", "metric": METRICS[0]}
            verdicts |= run(ahead, decision=decision).attrs["verdict"]["agents"]
        rows += [
            {
                "challenger": row.agent,
                "metric": row.metric,
                "lift": row.lift,
                "low": row.lift_low,
                "high": row.lift_high,
                "verdict": verdicts[row.agent],
                "ctr_error": own["ctr"] / served["clicked"].mean() - 1,
            }
            for row in found.itertuples()
        ]
    return rows


def _backtest(log, settings):
    agents = {} if settings.clone_arms else {arm: recipe_of(arm) for arm in SPLIT_ARMS}
    arms = recgym.backtest(log, baseline="incumbent", agents=agents)["arms"]
    return [
        {
            "challenger": arm,
            "metric": "ctr",
            "lift": arms[arm]["predicted"],
            **{key: arms[arm][key] for key in ("low", "high", "measured")},
        }
        for arm in SPLIT_ARMS
    ]
