"""The plots of the study of action bounds."""

from typing import Any

import numpy as np
from common.publishing import DOCS
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

Agents = dict[str, list[Any]]  # the runs of each agent, one for each seed

COLOURS = {
    "plain SAC": "#555555",
    "linear": "#0072b2",
    "piecewise": "#e69f00",
    "hyperbolic": "#009e73",
    "clip": "#cc79a7",
    "lander-stabilize": "#0072b2",
}


def _save(figure: Figure, name: str) -> None:
    (DOCS / "images").mkdir(exist_ok=True)
    figure.savefig(DOCS / "images" / f"{name}.png", dpi=100)


def _curves(axes: Any, agents: Agents) -> None:
    """The median over seeds, in a band from the lowest to the highest."""
    for label, runs in agents.items():
        steps = runs[0]["curve"][:, 0]
        values = [np.interp(steps, *run["curve"].T) for run in runs]
        low, middle, high = np.quantile(values, [0, 0.5, 1], axis=0)
        axes.plot(steps, middle, color=COLOURS[label], label=label)
        axes.fill_between(steps, low, high, color=COLOURS[label], alpha=0.13, linewidth=0)
    axes.set(xlabel="environment steps", xlim=(0, steps[-1]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7eb")
    axes.legend(frameon=False)


def return_curves(name: str, panels: dict[str, Agents]) -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True)
    for axes, (rule, agents) in zip(row, panels.items(), strict=True):
        _curves(axes, agents)
        axes.set_title(rule)
    row[0].set_ylabel("evaluation return")
    _save(figure, name)


def crash_curves(name: str, agents: Agents) -> None:
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    _curves(axes, agents)
    axes.set(ylabel="training episodes that crash", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _save(figure, name)


def polar_plots(name: str, panels: dict[str, Agents]) -> None:
    """The angle as on the screen, and the angular speed along the radius."""
    figure = Figure(figsize=(11.5, 5.2), layout="constrained")
    columns = len(next(iter(panels.values())))
    grid = figure.subplots(len(panels), columns, subplot_kw={"projection": "polar"})
    edges = np.linspace(-np.pi, np.pi, 61), np.linspace(-8, 8, 25)
    for row, (rule, agents) in zip(grid, panels.items(), strict=True):
        for axes, (label, runs) in zip(row, agents.items(), strict=True):
            cos, sin, speed = np.concatenate([run["obs"] for run in runs]).T
            share = np.histogram2d(np.arctan2(sin, cos), speed, edges)[0] / len(speed)
            mesh = axes.pcolormesh(*edges, share.T, norm=LogNorm(1e-5, 0.1), cmap="viridis_r")
            axes.set_theta_zero_location("N")
            axes.set(title=label, rorigin=-13, xticks=[], yticks=[-8, 0, 8])
            axes.set_thetalim(-np.pi, np.pi)
            axes.set_rlabel_position(45)
            axes.tick_params(labelsize=8)
        row[0].set_ylabel(rule, fontsize=12)
    figure.colorbar(mesh, ax=grid, shrink=0.7, extend="max", label="share of steps")
    _save(figure, name)
