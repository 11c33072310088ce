"""The figures by which recgym is judged, from a table of cases. Lifts are printed in points."""

import pandas as pd
from lineup import PAIR_INCUMBENTS

CLOSE = CLEARLY_BETTER = 0.1


def report(cases, variant):
    """Text. Without random traffic, only coverage and the verdict's caution bind the pair sites."""
    cases = cases.assign(
        error=100 * (cases["lift"] - cases["truth"]),
        half_width=50 * (cases["high"] - cases["low"]),
        is_covered=cases["truth"].between(cases["low"], cases["high"]),
        is_exempt=cases["incumbent"].isin(PAIR_INCUMBENTS) & (variant != "random"),
    )
    first = cases[cases["metric"] == cases["metric"].iloc[0]]
    decided = cases[cases["metric"] == "clicks_per_reader"]
    sections = []
    if "ctr_error" in cases:
        title = "The incumbent's simulated CTR against the log's, in % (aim: within 2)"
        sections.append((title, first.drop_duplicates(["site", "site_seed"]), _incumbent))
        title = "A ranker against its own log, in clicks_per_reader (aim: within 3)"
        sections.append((title, decided[decided["is_itself"]], _itself))
    for metric, own in cases.groupby("metric"):
        aims = f"median {2 if variant == 'random' else 3}, p90 6, covered 90%, half-width 8"
        sections.append((f"The error in the lift in {metric} (aims: {aims})", own, _errors))
    if "verdict" in cases and cases["verdict"].notna().any():
        title = "Shipped (aims: at most 5% of the worse, at least 80% of the 10% better)"
        sections.append((title, decided, _shipping))
    return "\n\n".join(
        f"{title}\n{_by_group(own, figures).to_string(float_format='%.1f')}"
        for title, own, figures in sections
        if len(own)
    )


def _by_group(cases, figures):
    bound = cases[~cases["is_exempt"]]
    groups = {
        "all": bound,
        **dict(list(bound.groupby("generator", sort=False))),
        **dict(list(bound.groupby("incumbent", sort=False))),
        "pair sites, apart": cases[cases["is_exempt"]],
    }
    rows = {name: figures(own) for name, own in groups.items() if len(own)}
    return pd.DataFrame.from_dict(rows, orient="index")


def _incumbent(sites):
    return {"sites": len(sites), **_within(100 * sites["ctr_error"], 2)}


def _itself(cases):
    return {"cases": len(cases), **_within(100 * cases["lift"], 3)}


def _within(values, bound):
    return {
        "within": int((values.abs() <= bound).sum()),
        "mean": values.mean(),
        "worst": values.iloc[values.abs().argmax()],
    }


def _errors(cases):
    is_close = cases["truth"].abs() <= CLOSE
    return {
        "cases": len(cases),
        "median": cases["error"].abs().median(),
        "p90": cases["error"].abs().quantile(0.9),
        "bias": cases["error"].mean(),
        "covered %": 100 * cases["is_covered"].mean(),
        "half-width": cases["half_width"].median(),
        "close cases": int(is_close.sum()),
        "their median": cases["error"][is_close].abs().median(),
    }


def _shipping(cases):
    kinds = {
        "worse": (cases["truth"] < 0) & ~cases["is_itself"],
        "10% better": cases["truth"] >= CLEARLY_BETTER,
        "itself": cases["is_itself"],
    }
    figures, is_shipped = {}, cases["verdict"] == "ship"
    for kind, is_of_kind in kinds.items():
        figures[kind] = int(is_of_kind.sum())
        figures[f"{kind}: shipped %"] = 100 * is_shipped[is_of_kind].mean()
    return figures | {"cannot tell %": 100 * (cases["verdict"] == "cannot tell").mean()}
