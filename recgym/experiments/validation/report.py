"""One page about a world's fidelity."""

from functools import partial
from typing import TYPE_CHECKING, Any

from recgym.experiments.pages import COLOURS, plot, render_page
from recgym.experiments.validation.figures import BASELINE, EARLIER, REAL, SIMULATED, Curves, Figure
from recgym.simulators import Simulator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEANINGS = {
    "auc": "Mean per-request AUC of the click model. Baseline: clicks in the last hour. Floor: the "
    "model on earlier days, which it was fitted on.",
    "calibration_error": "Clicks predicted in the wrong tenth of probability, as a share of all "
    "clicks. Baseline: one rate for all. Floor: each tenth's rate on earlier days.",
    "age_calibration": "Relative error of the predicted clicks in the worst fifth of the rows by "
    "the article's age. Baseline, here and in the next three: one rate for all.",
    "rarity_calibration": "The same, by how often the article had been shown in the last day.",
    "repeat_calibration": "The same, by how often the reader had been shown it.",
    "taste_calibration": "The same, by the reader's record in its topic.",
    "policy_auc": "How well a model of the clone's simulated slates tells the articles really "
    "shown from others. Baseline: clicks in the last hour. Floor: a model of the real slates.",
    "ctr_error": "Relative error of the logged policy's simulated CTR. Baseline: the fitted log's.",
    "light_ctr_error": "The same, for the half of the members who return least often.",
    "heavy_ctr_error": "The same, for the other half.",
    "return_gap_ks": "Kolmogorov-Smirnov distance between the gaps from one visit to the next.",
    "visit_length_tv": "Total variation between the numbers of clicks in a visit.",
    "daily_rhythm_tv": "Total variation between the hours of clicks.",
    "volume_error": "Relative error of all the clicks of the world's members. Baseline: their rate "
    "in the last week of the fit.",
    "reader_auc": "AUC of a classifier that tells a reader's simulated days from real ones, by "
    "their clicks, visits, absences and hours; 0.5 is perfect.",
    "article_age_ks": "Kolmogorov-Smirnov distance between the ages of articles when clicked.",
    "popularity_ks": "The largest difference in the share of clicks that the top articles get.",
}
# Title, x label, whether x is logarithmic, y label.
_PLOTS = {
    "calibration_error": ("Calibration", "Predicted chance of a click (%)", False, "Clicked (%)"),
    "return_gap_ks": ("Returns", "Hours between visits", True, "Share up to this (%)"),
    "visit_length_tv": ("Visit lengths", "Clicks", False, "Share of visits (%)"),
    "daily_rhythm_tv": ("Daily rhythm", "Hour", False, "Share of clicks (%)"),
    "article_age_ks": (
        "Article lifetime",
        "Age when clicked (hours)",
        True,
        "Share up to this (%)",
    ),
    "popularity_ks": ("Popularity", "Most clicked articles", True, "Their share of clicks (%)"),
}
_STYLES: dict[str, dict[str, Any]] = {
    REAL: {"color": "black", "lw": 2},
    SIMULATED: {"color": COLOURS[5], "lw": 2},
    EARLIER: {"color": COLOURS[2], "lw": 1, "ls": "--"},
    BASELINE: {"color": COLOURS[0], "lw": 1, "ls": ":"},
}


def figure_rows(fidelity: dict[str, Any]) -> list[dict[str, Any]]:
    """Each figure's `name`, `meaning`, `mark`, and `cells`: world, baseline, floor and limit."""

    def cells(name: str) -> list[str]:
        values = (fidelity[f"{name}{suffix}"] for suffix in ("", "_baseline", "_floor", "_limit"))
        return ["-" if value is None else f"{value:.3f}" for value in values]

    return [
        {"name": name, "meaning": meaning, "mark": fidelity["checks"][name], "cells": cells(name)}
        for name, meaning in MEANINGS.items()
    ]


def render_fidelity(world: Simulator, fidelity: dict[str, Any], figures: dict[str, Figure]) -> str:
    plots = {
        labels[0]: plot(partial(_draw, figures[name].curves, *labels), (4, 3.2))
        for name, labels in _PLOTS.items()
        if figures[name].curves
    }
    rows = figure_rows(fidelity)
    return render_page(
        "validation/report.html.jinja", world=world, fidelity=fidelity, rows=rows, plots=plots
    )


def _draw(
    curves: Curves, title: str, x_label: str, is_log: bool, y_label: str, axes: "Axes"
) -> None:
    for source, style in _STYLES.items():
        if source in curves:
            axes.plot(*curves[source], label=source, **style)
    axes.set(title=title, xlabel=x_label, ylabel=y_label, xscale="log" if is_log else "linear")
    if is_log:
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize="small")
