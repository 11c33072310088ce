"""Checks on what a learner is given to learn from."""

from collections.abc import Mapping
from typing import Any

from recgym.errors import RecgymError
from recgym.features.events import Events


def check_log(log: object) -> None:
    if not isinstance(log, Events):
        raise RecgymError("pretrain() takes a world's log: simulator.log_before(simulator.today).")


def check_step(info: Mapping[str, Any]) -> tuple[int, float]:
    """How many requests the step served, and the site's time after it."""
    if "requests" not in info:
        raise RecgymError("learn() takes the info of a step of RecNewsLive-v0.")
    return info["requests"], info["time"]
