"""Train one agent."""

from pathlib import Path
from typing import Any

from recgym import storage
from recgym.agents import Agent, AgentLike
from recgym.agents.base import KIND
from recgym.agents.recipes import agent_settings
from recgym.errors import check_seed
from recgym.experiments.trial import Protocol, run_trial
from recgym.progress import progress_bar
from recgym.simulators import SimulatorLike, load_simulator


def train(
    agent: AgentLike,
    simulator: SimulatorLike = None,
    *,
    out: str | Path | None = None,
    duration: str = "3d",
    warm_up: str = "1d",
    seed: int = 0,
    progress: bool = True,
    **env: Any,
) -> Agent:
    """Pre-train an agent on a world's log, warm it up, and let it learn on the live site.

    Args:
        agent: A recipe name, a YAML file or a mapping.
        out: A folder to save it in.
        env: Settings of `RecNewsLive-v0`, such as `readers` and `slate_size`.
    """
    check_seed(seed)
    settings = agent_settings(agent)
    protocol = Protocol.parse({"env": env, "duration": duration, "warm_up": warm_up}, "train")
    if out is not None:
        storage.check_destination(Path(out).expanduser(), KIND)
    with progress_bar(progress) as update:
        update("Pre-training on the log")
        trained, _ = run_trial(
            load_simulator(simulator),
            protocol,
            settings,
            seed,
            lambda share: update("Learning on the site", share),
        )
    if out is not None:
        trained.save(out)
    return trained
