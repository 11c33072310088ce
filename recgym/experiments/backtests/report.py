"""A backtest in words, and as a page."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recgym.experiments.backtests.arms import MIN_REQUESTS, Arms
from recgym.experiments.grounds import Backtest
from recgym.experiments.pages import COLOURS, plot, render_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CALLED, MISSED, WEAK = "called", "missed", "too weak to tell"
_NOTABLE_SHARE = 0.05
_SIDES = {
    "predicted": ("predicted", "low", "high"),
    "measured": ("measured", "measured_low", "measured_high"),
}
Row = Mapping[str, Any]


def judge(row: Row) -> str:
    """By the rule that verdicts go by."""
    test = Backtest.of(row)
    return WEAK if test is None else MISSED if test.is_missed else CALLED if test.vouches else WEAK


def conclude(arms: Mapping[str, Row]) -> str:
    outcomes = [row["outcome"] for _, row in _lifts(arms)]
    whole = f"of the {len(outcomes)} lifts" if len(outcomes) > 1 else "lift"
    if MISSED in outcomes:
        return (
            f"recgym would have missed {outcomes.count(MISSED)} {whole}. Runs in a world that "
            "keeps this result get wider intervals."
        )
    if CALLED in outcomes:
        return f"recgym would have called {outcomes.count(CALLED)} {whole}, and missed none."
    return (
        "recgym missed nothing, but the test was too noisy, or its arms too alike, to vouch for it."
    )


def notes_on(arms: Arms, found: Mapping[str, Row]) -> list[str]:
    notes = [
        f"'{name}' is left out: it did not run beside the baseline for an hour and "
        f"{MIN_REQUESTS} requests each."
        for name in arms.left_out
    ]
    for test in arms.tests:
        arm, name = found[test.arm], f"'{test.arm}'"
        if arm["agent"] is None:
            notes.append(
                f"{name} is predicted from a clone of what it showed, which knows no more of a "
                "reader than their topics. Naming its agent makes a sharper test."
            )
        if not test.is_by_reader:
            notes.append(
                f"{name} served single requests, {test.share:.0%} of those compared, and was "
                "simulated so. Its lift is not that of serving the whole site."
            )
        if arm["unknown_share"] > _NOTABLE_SHARE:
            notes.append(
                f"{arm['unknown_share']:.0%} of what {name} showed is articles that the baseline "
                "never did. The world lacks them, so the prediction leaves them out."
            )
        if test.is_ramped:
            notes.append(
                f"The share of {name} changed during the test, so the baseline is weighted to the "
                "same days, and clicks per reader are not compared."
            )
        if arm["obstacles"]:
            reasons = "; and ".join(arm["obstacles"])
            notes.append(f"Of {name} a run would have said that it cannot tell, as {reasons}.")
    return notes


def table_rows(result: Row) -> list[dict[str, str]]:
    return [
        {"arm": name, "metric": row["metric"], "outcome": row["outcome"]}
        | {side: _format(*(row[key] for key in keys)) for side, keys in _SIDES.items()}
        for name, row in _lifts(result["arms"])
    ]


def render_backtest(result: Row) -> str:
    lifts = _lifts(result["arms"])
    outcomes = {row["outcome"] for _, row in lifts}

    def draw(axes: "Axes") -> None:
        axes.axvline(0, color="black", lw=0.8)
        for offset, colour, (side, keys) in zip(
            (-0.14, 0.14), (COLOURS[5], "black"), _SIDES.items(), strict=True
        ):
            axes.plot([], [], "o-", color=colour, label=side)
            for place, (_, row) in enumerate(lifts):
                mean, *bounds = (row[key] for key in keys)
                axes.plot([mean], [place + offset], "o", color=colour)
                axes.plot(bounds, [place + offset] * 2, color=colour)
        axes.set_yticks(range(len(lifts)), [f"{name:.30}\n{row['metric']}" for name, row in lifts])
        axes.set(ylim=(len(lifts) - 0.5, -0.5), xlabel="Lift over the baseline")
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:+.3g}%")
        axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))

    return render_page(
        "backtests/report.html.jinja",
        result=result,
        rows=table_rows(result),
        mood="failed" if MISSED in outcomes else "passed" if CALLED in outcomes else "",
        styles={CALLED: "better", MISSED: "worse", WEAK: "quiet"},
        image=plot(draw, (7, 1.2 + 0.55 * len(lifts))),
    )


def _lifts(arms: Mapping[str, Row]) -> list[tuple[str, Row]]:
    return [
        (name, row) for name, arm in arms.items() for row in (arm, arm["clicks_per_reader"]) if row
    ]


def _format(mean: float | None, low: float | None, high: float | None) -> str:
    if mean is None:
        return "n/a"
    return f"{mean:+.1%}" if low is None else f"{mean:+.1%} ({low:+.1%} to {high:+.1%})"
