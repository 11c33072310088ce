"""What is measured on a live site: each metric's meaning, and how it is written."""

from typing import NamedTuple

from recgym.config import HOUR

TOP = 5  # the positions that precision counts
FRESH_AGE = 3.0 * HOUR
RARE_EXPOSURE = 0.1


class Metric(NamedTuple):
    meaning: str
    style: str = ".4f"
    sign: int = 1
    """-1 if less is better."""


METRICS = {
    "ctr": Metric(
        "Clicks divided by articles shown. A position that the agent left empty counts as one.",
        ".3%",
    ),
    "precision@5": Metric("A request's clicks in the top five positions, divided by five."),
    "dcg": Metric("The mean over requests of the sum of 1 / log2(1 + position) over their clicks."),
    "ndcg": Metric(
        "DCG divided by its best for as many clicks, averaged over requests with a click."
    ),
    "ils": Metric(
        "The mean cosine between two articles that a reader clicked. Lower is more varied.", sign=-1
    ),
    "first_day_ctr": Metric("CTR in the agent's first 24 hours.", ".3%"),
    "clicks_per_reader": Metric(
        "Clicks divided by all the site's readers, even those who never came.", ".2f"
    ),
    "requests_per_reader": Metric("Requests divided by the site's readers.", ".2f"),
    "activeness": Metric("DRN's activeness score at the end, averaged over the site's readers."),
    "retention": Metric(
        "Of the readers who came before the last day, the share who came on it. A run of under "
        "two days uses its last quarter.",
        ".1%",
    ),
    "return_time": Metric(
        "Hours away per return. Absences that had not ended count too, so losing a reader for "
        "good lengthens it.",
        ".2f",
        -1,
    ),
    "regret": Metric(
        "Expected clicks per request that the oracle's slate would have added, for the same "
        "reader and candidates, and free of any rules.",
        sign=-1,
    ),
    "coverage": Metric("The share of the live articles that were ever shown.", ".1%"),
    "exposure_gini": Metric(
        "Gini coefficient of the live articles' showings: 0 if all had as many, 1 if one had all.",
        ".3f",
        -1,
    ),
    "freshness": Metric("The share of showings in which the article was under 3 hours old.", ".1%"),
    "rare_share": Metric(
        "The share of showings that went to articles which the log rarely showed: those that "
        "between them had the last 10% of its exposure at the time. The world knows them least.",
        ".1%",
        -1,
    ),
}
RULES_COST = "rules_cost"
_COST = Metric("The clicks per reader that the agent would add without the rules.", ".2f", -1)
OF_THE_SITE = ("first_day_ctr", "regret", "coverage", "exposure_gini")
"""These are not measured reader by reader, so no real A/B test is sized for them."""
OF_CLICKS = ("ctr", "precision@5", "dcg", "first_day_ctr", "clicks_per_reader")
"""These rise in step with the clicks."""
OF_SHOWINGS = ("coverage", "exposure_gini", "freshness", "rare_share")
"""These count what was shown."""
OF_ABSENCES = ("activeness", "retention", "return_time")
"""A policy moves these only through the readers' aversions."""
OF_RETURNS = ("clicks_per_reader", "requests_per_reader", *OF_ABSENCES)
"""These depend on how often readers come."""
SEGMENTS = {
    "new": "those who joined during the run or its warm-up",
    "light": "the half of the others who return least often",
    "heavy": "the half who return most often",
}
SEGMENTED = (
    "ctr",
    "clicks_per_reader",
    "retention",
    "return_time",
    "regret",
    "coverage",
    "exposure_gini",
    "freshness",
)
"""These are also given for each segment, as in `ctr_new`."""
SEGMENT_METRICS = {f"{name}_{segment}": name for name in SEGMENTED for segment in SEGMENTS}


def base_of(metric: str) -> str:
    """`ctr` for `ctr_new`."""
    return SEGMENT_METRICS.get(metric, metric)


def describe_metric(name: str) -> Metric:
    """Any metric of a run, also one of a segment or an offline one."""
    if name == RULES_COST:
        return _COST
    return METRICS.get(base_of(name).removeprefix("offline_"), Metric(""))
