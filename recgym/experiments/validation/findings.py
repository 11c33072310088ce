"""The figures of a validation, as plain sentences."""

import math

import numpy as np

from recgym.experiments.validation.figures import Figure
from recgym.experiments.validation.held_out import HeldOut

# How far a figure may lie above its floor, and the question that it then answers.
_QUESTIONS = {
    "calibration_error": (0.05, "how likely an article is to be clicked, beside others"),
    "ctr_error": (0.05, "what CTR the old policy gets"),
    "return_gap_ks": (0.03, "when readers return"),
    "visit_length_tv": (0.03, "how long visits last"),
    "daily_rhythm_tv": (0.03, "at what hours readers come"),
    "volume_error": (0.1, "how many clicks its readers make in all"),
    "article_age_ks": (0.05, "what freshness is worth, or how old articles are when read"),
    "popularity_ks": (0.05, "how far clicks gather on a few articles"),
    "reader_auc": (0.1, "what a single reader's days look like"),
}
_OPENINGS = {
    "can": "It can say",
    "cannot": "It cannot be relied on to say",
    "doubtful": "It has not been shown that it can say",
    "unchecked": "The log did not allow a check of whether it can say",
}


def state_findings(figures: dict[str, Figure], days: HeldOut) -> list[str]:
    sentences = [f"It was checked on {days.window}, under the old policy only."]
    auc = figures["auc"]
    if not auc.lack:
        verb = "can" if auc.value > max(auc.baseline, 0.55) else "cannot"
        among = ", against inferred candidates" if days.events.clicked.all() else ""
        sentences.append(
            f"It {verb} tell which article a reader will click better than a trending list does: "
            f"AUC {auc.value:.3f} against {auc.baseline:.3f}{among}."
        )
    answers: dict[str, list[str]] = {opening: [] for opening in _OPENINGS}
    for name, (slack, question) in _QUESTIONS.items():
        figure = figures[name]
        if name == "ctr_error" and days.world.parameters.click_share:
            continue  # every counted request has a click, so this only reflects the slates' sizes
        if math.isnan(figure.value):
            answers["unchecked"].append(question)
            continue
        floor = (
            "no earlier days for a floor"
            if math.isnan(figure.floor)
            else f"floor {figure.floor:.3f}"
        )
        # With no floor, a figure that is close to perfect still passes, but one that is not may
        # owe it to chance.
        is_close = figure.value <= np.fmax(0.5 * (name == "reader_auc"), figure.floor) + slack
        answer = "can" if is_close else "doubtful" if math.isnan(figure.floor) else "cannot"
        answers[answer].append(f"{question} ({name} {figure.value:.3f}, {floor})")
    return sentences + [
        f"{_OPENINGS[key]} {'; '.join(answers[key])}." for key in answers if answers[key]
    ]
