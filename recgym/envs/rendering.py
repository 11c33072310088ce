"""A served feed as text."""

import numpy as np

from recgym.config import HOUR
from recgym.errors import RecgymError
from recgym.features.events import format_time
from recgym.simulators import Simulator
from recgym.simulators.news import Timeline

METADATA = {"render_modes": ["ansi"], "render_fps": 1}
NOTHING_SERVED = "No feed has been served yet.\n"


def check_render_mode(mode: str | None) -> str | None:
    # Stable-Baselines3 asks for "rgb_array" whenever it makes an environment from its id.
    if mode not in (None, "ansi", "rgb_array"):
        raise RecgymError(f"Unknown render_mode '{mode}': the only one is 'ansi'.")
    return mode if mode == "ansi" else None


def render_feed(
    world: Simulator,
    reader: str,
    time: float,
    articles: np.ndarray,
    clicked: np.ndarray,
    timeline: Timeline,
) -> str:
    lines = [f"{reader} at {format_time(time)}"]
    for position, (article, click) in enumerate(zip(articles, clicked, strict=True), start=1):
        if article == 0:
            lines.append(f"{position:3}. (empty)")
            continue
        name = world.name_article(article)
        topic = ["", *world.topics][
            timeline.topic[article] * (time >= timeline.topic_from[article])
        ]
        age = max(0.0, time - timeline.born[article]) / HOUR
        line = f"{position:3}. {name:<12} {topic:<16} {age:5.1f} h old{'  <- clicked' * click}"
        lines.append("".join(filter(str.isprintable, line)))
    return "\n".join(lines) + "\n"
