"""What kind of log this is: whether it can be fitted, and what must be assumed before it is."""

from typing import Any

import numpy as np

from recgym.config import DAY, HOUR
from recgym.errors import RecgymError
from recgym.features.events import Events
from recgym.logs import Log
from recgym.simulators.evidence import Choices

MIN_CLICKS = 20
_LEAST_LEAVING = 0.01
# No real feed is clicked this often: such a log has had its other requests removed.
_SHARE_OF_A_FILTERED_LOG = 0.98
_FOR_CLICKED_REQUESTS = {"click_share": 0.3}
_FOR_CLICKS_ALONE = {"exposure_exponent": 0.5, "extra_clicks": 0.01}


def check_fittable(log: Log, events: Events) -> None:
    clicks = int(events.clicks.sum())
    if clicks < MIN_CLICKS:
        lack = f"it has {clicks} clicks, and at least {MIN_CLICKS} are needed"
    elif events.time[-1] - events.time[0] < HOUR:
        lack = "it spans less than an hour"
    elif not (events.time % DAY).any():
        lack = "its times are dates, with no time of day"
    elif events.clicked.all():
        if np.median(events.sizes) < 3:
            return
        lack = (
            "every row is a click, yet most requests have several rows. If a column says which of "
            "them were clicked, name it with --column clicked=NAME"
        )
    elif _share_within_a_second(events) > 0.5:
        lack = (
            "most requests come within a second of the same reader's last, so they look like rows "
            "of one request. Give those rows one request_id"
        )
    elif events.sizes.max() == 1 and events.clicked.mean() >= _SHARE_OF_A_FILTERED_LOG:
        lack = "nearly every row is a click, with nothing shown beside it. Keep only the clicks"
    else:
        return
    raise RecgymError(f"{log.name} cannot be fitted: {lack}.")


def check_choices(log: Log, choices: Choices) -> None:
    if choices.clicked.sum() < MIN_CLICKS or choices.clicked.all():
        raise RecgymError(
            f"{log.name} cannot be fitted: it is a log of clicks alone, and too few of them are on "
            "an article that had been clicked shortly before, beside others."
        )


def check_effects(log: Log, events: Events, assume: dict[str, Any]) -> None:
    """Refuse an assumption that has nothing to act on, which would look harmless."""
    needs = {
        "read_time": (events.read_time, ["bounce_aversion"]),
        "topic": (
            events.topic,
            ["taste_spread", "taste_turnover", "topic_recently_shown", "monotony_aversion"],
        ),
    }
    for column, (values, names) in needs.items():
        for name in names:
            if assume.get(name) and not values.any():
                raise RecgymError(
                    f"assume: {name} would have no effect, since {log.name} has no '{column}'."
                )


def _share_within_a_second(events: Events) -> float:
    order = np.argsort(events.reader, kind="stable")
    is_same_reader = np.diff(events.reader[order]) == 0
    return float(np.mean(is_same_reader & (np.diff(events.time[order]) < 1)))


def settle(log: Log, events: Events, assume: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The user's assumptions over those that this kind of log needs, and notes on the latter."""
    needed: dict[str, Any] = {}
    notes = []
    if np.mean(events.clicks > 0) >= _SHARE_OF_A_FILTERED_LOG:
        needed |= _FOR_CLICKED_REQUESTS
        notes.append(
            "The log kept only requests with a click. Their share is assumed, and so is that a "
            "visit is as likely to end after any other request."
        )
    if events.clicked.all():
        needed |= _FOR_CLICKS_ALONE
        notes.append(
            "The log has clicks alone, so what was shown is inferred from what was being clicked "
            "at the time. Assumed: how popularity divides into exposure and appeal, fatigue, "
            "position, and that the old policy picked at random among the candidates."
        )
    settled = needed | assume
    for name in assume.keys() & {"leave_after_click", "leave_after_skip", "restlessness"}:
        if assume[name][-1] < _LEAST_LEAVING:
            raise RecgymError(
                f"assume: {name} must end at {_LEAST_LEAVING} or more, or visits never end."
            )
    kinds = {
        "click_share": "kept only requests with a click",
        "exposure_exponent": "has clicks alone",
    }
    for name, kind in kinds.items():
        if (settled.get(name) is not None) != (name in needed):
            raise RecgymError(f"assume: {name} takes a value if, and only if, the log {kind}.")
    if "click_share" in needed and "base_utility" in assume:
        raise RecgymError(
            f"assume: {log.name} kept only requests with a click, so set click_share in place of "
            "base_utility."
        )
    return settled, notes
