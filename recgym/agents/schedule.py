"""Updates that fall due on the simulated clock, or after so many requests."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from recgym.config import format_duration, parse_duration


@dataclass(frozen=True)
class Every:
    length: float  # seconds, or requests
    counts_requests: bool

    def __str__(self) -> str:
        return (
            f"{self.length:.0f} requests" if self.counts_requests else format_duration(self.length)
        )


def every(text: object) -> Every | None:
    if text is None or isinstance(text, Every):
        return text
    if text is False or str(text).strip().lower() == "off":  # YAML reads `off` as False
        return None
    requests = re.fullmatch(r"\s*(\d+)\s*requests?\s*", str(text).lower())
    try:
        period = Every(float(requests[1]) if requests else parse_duration(text), bool(requests))
    except ValueError:
        raise ValueError(
            f"{text!r} is not a period; write it like 30min, 1h, 500 requests or off"
        ) from None
    if not period.length:
        raise ValueError("a period cannot be 0; for no updates, write off")
    return period


Interval = Annotated[
    Every | None,
    PlainValidator(every),
    PlainSerializer(lambda period: str(period or "off"), return_type=str),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"const": False}]}),
]
"""A duration, a number of requests, or `off`."""


class Schedule:
    def __init__(self, period: Every | None) -> None:
        self._length = period.length if period else 0.0
        self._counts_requests = bool(period and period.counts_requests)
        self._passed = 0.0 if self._counts_requests else None

    def is_due(self, time: float, requests: int) -> bool:
        """True once each time that the clock, or the requests so far, pass a multiple."""
        if not self._length:
            return False
        passed = (requests if self._counts_requests else time) // self._length
        previous, self._passed = self._passed, passed
        return previous is not None and passed > previous
