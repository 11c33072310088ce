"""`recgym train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import recgym
from recgym.cli.terminal import Out, Seed, World, console


def train(
    agent: Annotated[
        str, Argument(help="A recipe such as drn-deepfm, a YAML file or file.py:Name.")
    ],
    out: Out,
    simulator: World = None,
    duration: Annotated[str, Option(help="Simulated time on the site.")] = "3d",
    warm_up: Annotated[str, Option(help="Simulated time watching the logged policy.")] = "1d",
    readers: Annotated[int, Option(help="The site's readers.")] = 2000,
    slate_size: Annotated[int, Option(help="Articles shown in a request.")] = 10,
    num_candidates: Annotated[int, Option(help="Articles to choose them from.")] = 50,
    seed: Seed = 0,
    tensorboard: Annotated[Path | None, Option(help="A folder for TensorBoard's logs.")] = None,
    checkpoint_every: Annotated[str, Option(help="By the wall clock.")] = "1min",
    restart: Annotated[bool, Option("--restart", help="Discard a checkpoint in --out.")] = False,
) -> None:
    """Train one agent, and save it. After a kill, the same command resumes."""
    recgym.train(
        agent,
        simulator,
        out=out,
        duration=duration,
        warm_up=warm_up,
        seed=seed,
        tensorboard=tensorboard,
        checkpoint_every=checkpoint_every,
        restart=restart,
        readers=readers,
        slate_size=slate_size,
        num_candidates=num_candidates,
    )
    console.print(f"Saved to {out}.", soft_wrap=True)
