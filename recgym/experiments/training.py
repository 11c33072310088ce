"""Train one agent."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from recgym import storage
from recgym.agents import Agent, AgentLike
from recgym.agents.base import KIND, AgentSettings
from recgym.agents.recipes import agent_settings
from recgym.config import HOUR, Duration
from recgym.errors import check_seed, import_extra
from recgym.experiments.checkpoints import Checkpoints, describe_run
from recgym.experiments.protocol import Protocol
from recgym.experiments.trial import Trial
from recgym.progress import draws_bars, progress_bar
from recgym.simulators import Simulator, SimulatorLike, load_simulator


class _Request(Protocol):
    checkpoint_every: Duration


class Training:
    """An agent's stages, a step at a time: simulated episodes if it takes any, the world's log,
    and the live site."""

    def __init__(
        self, world: Simulator, protocol: Protocol, settings: AgentSettings, seed: int
    ) -> None:
        self.trial = Trial.begin(world, protocol, [settings], seed, pretrain=False)
        self.agent = self.trial.agent
        self.requests, self.figures = 0, dict[str, float]()
        """Those served so far, and the latest of the agent's diagnostics and the site's CTR."""
        self._rehearsal = getattr(self.agent, "rehearsal", lambda: None)()
        self._needs_log = self.agent.learns and self._rehearsal is None
        self._hour, self._clicks, self._positions = self.trial.site.start // HOUR, 0, 0

    @property
    def stage(self) -> tuple[str, float | None]:
        """In a few words, and the share of it that is done."""
        if self._rehearsal and not self._rehearsal.is_over:
            return "Training on episodes", self._rehearsal.done / self._rehearsal.total
        if self._needs_log:
            return "Pre-training on the log", None
        name = "Serving the site" if self.trial.is_measured else "Watching the logged policy"
        return name, self.trial.progress

    def step(self) -> bool:
        """True if there are new `figures`."""
        trial, figures = self.trial, {}
        if self._rehearsal and not self._rehearsal.is_over:
            self._rehearsal.step()
            self.requests = self._rehearsal.done
        elif self._needs_log:
            self.agent.pretrain(trial.site.simulator.log_before(trial.site.start))
            self._needs_log = False
        else:
            trial.step()
            self.requests += trial.info["requests"]
            self._clicks += trial.info["clicks"]
            self._positions += trial.info["positions"]
            if trial.info["time"] // HOUR == self._hour and not trial.is_over:
                return False
            if self._positions:
                name = "ctr" if trial.is_measured else "logged_ctr"
                figures[name] = self._clicks / self._positions
            self._hour, self._clicks, self._positions = trial.info["time"] // HOUR, 0, 0
        self.figures = self.agent.diagnostics() | figures
        return True


def train(
    agent: AgentLike,
    simulator: SimulatorLike = None,
    *,
    out: str | Path | None = None,
    duration: str = "3d",
    warm_up: str = "1d",
    seed: int = 0,
    progress: bool = True,
    tensorboard: str | Path | None = None,
    checkpoint_every: str = "1min",
    restart: bool = False,
    **env: Any,
) -> Agent:
    """Pre-train an agent on a world's log, warm it up, and let it learn on the live site.

    Args:
        agent: A recipe name, a YAML file or a mapping.
        out: A folder for the agent, and until then for checkpoints. The same call resumes from one.
        tensorboard: A folder for TensorBoard's logs. It needs the `tensorboard` extra.
        checkpoint_every: By the wall clock.
        restart: Discard a checkpoint in `out`.
        env: Settings of `RecNewsLive-v0`, such as `readers` and `slate_size`.
    """
    seed, settings = check_seed(seed), agent_settings(agent)
    values = {"env": env, "duration": duration, "warm_up": warm_up}
    period = _Request.parse(
        values | {"checkpoint_every": checkpoint_every}, "train"
    ).checkpoint_every
    protocol, folder = Protocol.parse(values, "train"), out and Path(out).expanduser()
    if folder:
        storage.check_destination(folder, KIND)
    if tensorboard:
        import_extra("tensorboard", "tensorboard")
        storage.check_writable(Path(tensorboard).expanduser())
    with _showing(progress) as show:
        world = load_simulator(simulator)
        training, checkpoints = Training(world, protocol, settings, seed), None
        if folder:
            about = describe_run(world, protocol, settings, seed)
            checkpoints = Checkpoints(folder, training, world, about, period)
            if restart:
                checkpoints.remove()
            if checkpoints.resume() and progress:
                print(f"Resuming from the checkpoint in {folder}.", file=sys.stderr)
        board = _open_board(tensorboard, training.requests) if tensorboard else None
        with training.trial.one_thread(), closing(board) if board else nullcontext():
            show(training)
            while not training.trial.is_over:
                if not training.step():
                    continue
                show(training)
                for name, value in training.figures.items() if board else ():
                    board.add_scalar(name, value, training.requests)  # type: ignore[union-attr]
                if checkpoints and checkpoints.is_due and not training.trial.is_over:
                    if board:
                        board.flush()
                    checkpoints.write()
    training.agent.leave_site()
    if folder and checkpoints:
        training.agent.save(folder)
        storage.tidy(folder, KIND)
        checkpoints.remove()
    return training.agent


def _open_board(folder: str | Path, requests: int) -> Any:
    from torch.utils.tensorboard import SummaryWriter

    # What a killed run logged after its last checkpoint is hidden.
    return SummaryWriter(Path(folder).expanduser(), purge_step=requests + 1 if requests else 0)


@contextmanager
def _showing(progress: bool) -> Iterator[Callable[[Training], None]]:
    """A bar in a terminal, and in a file a line for each tenth."""
    shown: set[tuple[str, int]] = set()

    def show(training: Training) -> None:
        (stage, share), figures = training.stage, training.figures
        details = [f"{training.requests:,} requests"] if training.requests else []
        details += [f"CTR {figures['ctr']:.2%}"] if "ctr" in figures else []
        details += [f"loss {figures['loss']:.3g}"] if "loss" in figures else []
        update(text := ", ".join([stage, *details]), share)
        tenth = math.floor(10 * (share or 0))
        if progress and not draws_bars() and (stage, tenth) not in shown:
            shown.add((stage, tenth))
            print(f"{share or 0:4.0%} {text}", file=sys.stderr)

    with progress_bar(progress) as update:
        yield show
