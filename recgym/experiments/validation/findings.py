"""The figures of a validation, as plain sentences."""

import math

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
    answers: dict[str, list[str]] = {"can": [], "cannot": [], "unchecked": []}
    for name, (slack, question) in _QUESTIONS.items():
        figure = figures[name]
        if name == "ctr_error" and "base_utility" not in days.world.fitted:
            continue  # every counted request has a click, so this only reflects the slates' sizes
        perfect = 0.5 if name == "reader_auc" else 0.0
        floor = perfect if math.isnan(figure.floor) else max(perfect, figure.floor)
        if math.isnan(figure.value):
            answers["unchecked"].append(question)
        else:
            answer = "can" if figure.value <= floor + slack else "cannot"
            answers[answer].append(f"{question} ({name} {figure.value:.3f}, floor {floor:.3f})")
    openings = {
        "can": "It can say, about as well as earlier real days do,",
        "cannot": "It cannot be relied on to say",
        "unchecked": "The log was too thin to check whether it can say",
    }
    return sentences + [
        f"{openings[key]} {'; '.join(answers[key])}." for key in answers if answers[key]
    ]
