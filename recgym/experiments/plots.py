"""The plots of a run's report."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from recgym.config import DAY, HOUR
from recgym.experiments import statistics
from recgym.experiments.diary import NOTES_PER_INTERVAL
from recgym.experiments.pages import COLOURS, plot, plot_panels
from recgym.experiments.standings import Standing
from recgym.experiments.study import Round

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDTH = 6.4  # inches; any wider, and its text is too small on a phone
_MAX_BANDS = 6  # more would hide the lines
_UPDATES = {"minor_updates": (0.35, 0.7), "major_updates": (0.75, 1.0)}  # a mark's height and ink


class Curves:
    """Of one round's agents or, of too many to tell apart, a few from the best to the worst."""

    def __init__(self, own: Round, baseline: str) -> None:
        finished = list(dict.fromkeys(name for name, _ in own.outcomes))
        ctr = own.by_seed("ctr")[finished].mean()  # NaN if nobody came
        places = np.linspace(0, len(ctr) - 1, len(COLOURS)).round().astype(int)
        self.names = [name for name in ctr.index if name in ctr.sort_values().index[places]]
        self._round, self._baseline, protocol = own, baseline, own.protocol
        self._unit, self._units = (DAY, "Days") if protocol.duration >= 2 * DAY else (HOUR, "Hours")
        self._end, self._interval = (
            protocol.duration / self._unit,
            protocol.curve_interval / self._unit,
        )
        edges = np.append(
            np.arange(0, protocol.duration, protocol.curve_interval), protocol.duration
        )
        self._middles = (edges[:-1] + edges[1:]) / 2 / self._unit
        self.updaters = [
            name for name in self.names if any(self._counts(name, key).any() for key in _UPDATES)
        ]
        self.has_bands = len(self.names) <= _MAX_BANDS and len(own.seeds) > 1
        self.duellers = [name for name in self.names if self._counts(name, "duels").any()]

    def ctr(self) -> str:
        """With a panel each for the agents' duels and their updates, if they have any."""
        panels: list[tuple[Callable[[Axes], None], float]] = [(self._draw_ctr, 3.2)]
        if self.duellers:
            panels.append((self._draw_duels, 1.2))
        if self.updaters:
            panels.append((self._draw_updates, 0.2 * len(self.updaters) + 0.15))
        return self._plot(panels)

    def gain(self) -> str | None:
        if len(self.names) < 2 or all(name != self._baseline for name, _ in self._round.outcomes):
            return None

        def draw(axes: "Axes") -> None:
            level = self._curve(self._baseline, "ctr")
            gains = {name: self._curve(name, "ctr") - level for name in self.names}
            self._draw_lines(axes, self._middles, gains, "CTR gain (percentage points)")

        return self._plot([(draw, 3.0)])

    def retention(self) -> str:
        def draw(axes: "Axes") -> None:
            curves = {name: self._curve(name, "retention") for name in self.names}
            periods = 1 + curves[self.names[0]].shape[1]
            middles = (np.arange(1, periods) + 0.5) * self._end / periods
            self._draw_lines(axes, middles, curves, "Earlier readers who came (%)")

        return self._plot([(draw, 2.8)])

    def colours_for(self, names: list[str]) -> dict[str, str]:
        """Those of their curves, if they all have one."""
        if set(names) <= set(self.names):
            return {name: self._colour(name) for name in names}
        return dict(zip(names, COLOURS[1:], strict=False))

    def _plot(self, panels: Sequence[tuple[Callable[["Axes"], None], float]]) -> str:
        def finish(axes: Sequence["Axes"]) -> None:
            axes[-1].set(xlabel=f"{self._units} since the agents took over", xlim=(0, self._end))
            for event in self._round.protocol.site_settings.events:
                if (at := (event.at - self._round.protocol.warm_up) / self._unit) >= 0:
                    axes[0].axvline(at, color="#444", ls=":", lw=1)
                    top = axes[0].get_ylim()[1]
                    axes[0].text(at, top, event.kind, rotation=90, size=8, ha="right", va="top")

        legend_rows = -(-len(self.names) // self._legend_columns)
        return plot_panels(panels, _WIDTH, 0.55 + 0.25 * legend_rows, finish)

    @property
    def _legend_columns(self) -> int:
        return max(1, min(4, 68 // (8 + max(len(_shorten(name)) for name in self.names))))

    def _curve(self, name: str, metric: str) -> np.ndarray:
        """(seeds, points); NaN under a seed that failed."""
        outcomes = [self._round.outcomes.get((name, seed)) for seed in self._round.seeds]
        blank = np.full(len(next(filter(None, outcomes)).curves[metric]), np.nan)
        return np.array([own.curves[metric] if own else blank for own in outcomes])

    def _counts(self, name: str, total: str) -> np.ndarray:
        """(seeds that finished, notes) by how much a running total rose."""
        outcomes = (self._round.outcomes.get((name, seed)) for seed in self._round.seeds)
        blank = np.zeros(NOTES_PER_INTERVAL * len(self._middles) + 1)
        return np.diff([own.diagnostics.get(total, blank) for own in outcomes if own])

    def _colour(self, name: str) -> str:
        return COLOURS[self.names.index(name)]

    def _draw_ctr(self, axes: "Axes") -> None:
        curves = {name: self._curve(name, "ctr") for name in self.names}
        self._draw_lines(axes, self._middles, curves, "CTR (%)")

    def _draw_lines(
        self, axes: "Axes", times: np.ndarray, curves: dict[str, np.ndarray], label: str
    ) -> None:
        lines: list[Any] = []
        for name, curve in curves.items():
            mean, margin = 100 * np.array([statistics.estimate(point) for point in curve.T]).T
            colour = self._colour(name)
            if len(times) == 1:
                axes.errorbar(times, mean, margin, color=colour, alpha=0.5)
            elif self.has_bands:
                ends = mean - margin, mean + margin
                axes.fill_between(times, *ends, color=colour, alpha=0.12, lw=0)
            lines += axes.plot(times, mean, color=colour, marker=".")
        axes.set_ylabel(label)
        names, columns = list(map(_shorten, curves)), self._legend_columns
        axes.figure.legend(lines, names, loc="outside upper center", ncols=columns, frameon=False)

    def _draw_duels(self, axes: "Axes") -> None:
        for name in self.duellers:
            won, fought = (
                self._counts(name, total).sum(axis=0).reshape(-1, NOTES_PER_INTERVAL).sum(axis=1)
                for total in ("duels_won", "duels")
            )
            rate = 100 * won / np.where(fought, fought, np.nan)
            axes.plot(self._middles, rate, color=self._colour(name), marker=".")
        axes.set(ylabel="Duels won (%)", ylim=(-5, 105))

    def _draw_updates(self, axes: "Axes") -> None:
        for lane, name in enumerate(self.updaters):
            for total, (height, ink) in _UPDATES.items():
                notes = np.flatnonzero(self._counts(name, total)[0]) + 0.5
                times, ends = (
                    notes * self._interval / NOTES_PER_INTERVAL,
                    lane + np.array([-0.5, 0.5]) * height,
                )
                axes.vlines(times, *ends, color=self._colour(name), alpha=ink, lw=0.8)
        axes.set_yticks(range(len(self.updaters)), [_shorten(name, 14) for name in self.updaters])
        axes.set_ylim(len(self.updaters) - 0.4, -0.6)
        axes.tick_params("y", labelsize=8, length=0)


def plot_robustness(
    standings: list[Standing], metric: str, agents: dict[str, str], least_lift: float
) -> str:
    """Each agent's lift in each changed world. `agents` has their colours."""

    def draw(axes: "Axes") -> None:
        handles: list[Any] = []
        for place, name in enumerate(agents):
            mean, margin = 100 * np.array([own.lifts[metric][name] for own in standings]).T
            rows = np.arange(len(standings)) + 0.2 * (place - (len(agents) - 1) / 2)
            handles.append(axes.errorbar(mean, rows, xerr=margin, fmt=".", color=agents[name]))
        axes.axvline(0, color="#444", lw=0.8)
        handles.append(axes.axvline(100 * least_lift, color="#b3261e", ls="--", lw=1.2))
        axes.set_yticks(range(len(standings)), [own.label for own in standings], fontsize=9)
        axes.set(ylim=(len(standings) - 0.4, -0.6), xlabel=f"Lift in {metric} (%)")
        names = [*map(_shorten, agents), "least lift"]
        axes.figure.legend(handles, names, loc="outside upper center", ncols=3, frameon=False)

    return plot(draw, (_WIDTH, 1.4 + (0.14 + 0.04 * len(agents)) * len(standings)))


def _shorten(name: str, length: int = 56) -> str:
    """Both ends are kept, since swept agents differ in the last."""
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= length else f"{name[: length // 2]}…{name[1 - length // 2 :]}"
