"""Does the verdict recommend policies that are truly worse, and those that are clearly better?

    python benchmarks/trust/verdicts.py [SEED]

A site whose truth is known is logged, and the propensities are dropped. In a world fitted from that
log, each of 11 policies is then put up against each other one, for a least lift in CTR of 1%. For
scale, the same pairs are also judged on their interval over seeds alone.
"""

import sys
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import pandas as pd
from known_truth import built_in, independent
from policies import VARIED

import recgym
from recgym.experiments.runner import Runner
from recgym.experiments.study import Study
from recgym.experiments.verdict import Judge, error_of

CLEARLY_BETTER = 0.3
AGENTS = [
    {"name": name, "type": f"{Path(__file__).with_name('policies.py')}:Linear", "policy": name}
    for name in VARIED
]


def judge_pairs(log, start, truth):
    scenario = {
        "env": {"readers": 600, "start": start},
        "duration": "2d",
        "seeds": 3,
        "agents": AGENTS,
        "decision": {"baseline": "random", "metric": "ctr", "refits": 2},
    }
    runner = Runner(None, (), None, lambda *progress: None)
    study, _ = runner.carry_out(runner.plan(scenario, {}, lambda: recgym.read_log(log)))
    plan, rows = study.plan, []
    for baseline, rival in permutations(VARIED, 2):
        agents = {name: plan.agents[name] for name in (baseline, rival)}
        pair = Study(replace(plan, baseline=baseline, agents=agents), study.comparisons)
        verdict = Judge(pair, plan.scenario.decision).decide()
        lift = verdict.standings[0].lifts["ctr"][rival]
        true_lift = truth[rival] / truth[baseline] - 1
        rows.append((true_lift, verdict.recommended is not None, lift.low > 0.01))
    case = plan.cases[0]
    print(f"error {error_of(case, 'ctr'):.1%}, {len(case.variants)} changed worlds")
    return pd.DataFrame(rows, columns=["truth", "verdict", "interval alone"])


def main(seed=0):
    for trial in (built_in, independent):
        log, start, truth = trial(700, 7, int(seed))
        print(f"\n{trial.__name__}: {len(log):,} rows", end="; ")
        pairs = judge_pairs(log.drop(columns="propensity"), start, truth)
        edges = [-1, 0, 0.1, CLEARLY_BETTER, float("inf")]
        groups = pairs.groupby(pd.cut(pairs.pop("truth"), edges))
        print(groups.sum().assign(pairs=groups.size()).to_string(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
