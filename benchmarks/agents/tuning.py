"""The search behind the learners' defaults: six settings each, on a tuning seed.

    python benchmarks/agents/tuning.py EBNERD_WORLD [AGENT ...]

A setting's score is its mean clicks per reader in `demo` and in the given world, as a share of the
oracle's. Each run has 1,000 readers and 3 days.
"""

import sys

import recgym


def grid(first, first_values, second, second_values, **fixed):
    return [fixed | {first: a, second: b} for a in first_values for b in second_values]


def of_zoo():
    return [
        {"model": own} for own in grid("learning_rate", (0.003, 0.01), "weight_l2", (0, 3e-4, 2e-3))
    ]


SETTINGS = {
    **{name: of_zoo() for name in ("lr", "fm", "wide-deep", "deepfm")},
    "linucb": grid("width", (0.03, 0.3, 1), "ridge", (1, 100)),
    "lints": grid("width", (0.03, 0.1, 0.3), "ridge", (1, 100)),
    "hlinucb": grid("width", (0.01, 0.1), "reader_ridge", (300, 3000, 30000)),
    "drn-deepfm": grid("learning_rate", (0.003, 0.01), "weight_decay", (0.1, 0.5, 1.5)),
    "slateq": grid("backbone", ("lr", "deepfm"), "discount", (0.5, 0.9, 0.98)),
    "drn-plus": grid("backbone", ("lr", "deepfm"), "weight_decay", (0.03, 0.3, 1)),
    "dbgd": grid("explore", (0.3, 1), "exploit", (0.01, 0.03, 0.1)),
    "mgd": grid("explore", (0.3, 1), "exploit", (0.01, 0.03, 0.1)),
    "pdgd": grid("sharpness", (3, 10), "step_size", (0.03, 0.3, 3)),
}


def main(world, *names):
    for name in names or SETTINGS:
        agents = [
            {"extends": name, "name": str(settings), **settings} for settings in SETTINGS[name]
        ]
        shares = 0
        for simulator in ("demo", world):
            scenario = {"simulator": simulator, "env": {"readers": 1000}, "duration": "3d"}
            scenario |= {"seeds": [1000], "agents": ["oracle", *agents]}
            results = recgym.run(scenario, progress=False).set_index(["metric", "agent"])
            clicks = results["value"]["clicks_per_reader"]
            shares += clicks.drop("oracle") / clicks["oracle"] / 2
        for settings, share in shares.sort_values(ascending=False).items():
            print(f"{name:12} {share:.2%} {settings}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
