"""What a report shows of a trial beside its metrics: the agent's updates and one reader's feed."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from recgym.agents import Agent
from recgym.config import HOUR
from recgym.features.events import format_time
from recgym.simulators import Simulator
from recgym.simulators.news import Timeline

NOTES_PER_INTERVAL = 8
_TOTALS = ("minor_updates", "major_updates", "duels", "duels_won")


class Diary:
    def __init__(self, reader: int, start: float, end: float, interval: float) -> None:
        self._reader, self._start, self._gap = reader, start, interval / NOTES_PER_INTERVAL
        self._notes, self._last_note = 0, NOTES_PER_INTERVAL * math.ceil((end - start) / interval)
        self.diagnostics: dict[str, list[float]] = {}
        """The agent's running totals at even steps, from the handover to the end."""
        self._times = np.zeros(2)  # of the reader's first request, and of their latest
        self._slates: list[np.ndarray] = []  # for each, (articles and clicks, slate_size)

    def note_agent(self, agent: Agent, time: float) -> None:
        while self._start + self._notes * self._gap <= time and self._notes <= self._last_note:
            totals = agent.diagnostics()
            for name in _TOTALS:
                if name in totals or name in self.diagnostics:
                    noted = self.diagnostics.setdefault(name, [0.0] * self._notes)
                    noted.append(float(totals[name]) if name in totals else noted[-1])
            self._notes += 1

    def note_feed(self, info: Mapping[str, Any]) -> None:
        row = (info["readers"] == self._reader).argmax()
        if info["readers"][row] == self._reader:
            slate = np.array([info["slate_articles"][row], info["slate_clicks"][row]])
            self._slates[1:] = [slate]
            self._times[len(self._slates) - 1] = info["request_time"][row]

    def describe_feeds(self, world: Simulator, timeline: Timeline) -> list[dict[str, Any]]:
        topics = ["", *world.topics]
        return [
            {
                "time": format_time(time, "m"),
                "articles": [
                    {
                        "name": world.name_article(article),
                        "topic": topics[timeline.topic[article]],
                        "hours": max(0.0, time - float(timeline.born[article])) / HOUR,
                        "clicked": bool(click),
                    }
                    for article, click in slate.T
                    if article
                ],
            }
            for time, slate in zip(self._times.tolist(), self._slates, strict=False)
        ]
