"""Draw the README's picture from speed.json."""

import json
from statistics import median

from common.publishing import DOCS, HERE, number
from matplotlib.figure import Figure

PEER, OWN = "#9aa5b1", "#1c6dd0"
NAMES = {
    "sb3": "Stable-Baselines3",
    "sbx": "SBX",
    "host": "Canter",
    "envpool": "Canter, EnvPool",
    "compiled": "Canter, compiled",
}


def draw() -> None:
    results = json.loads((HERE / "results" / "speed.json").read_text())
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle("Training steps a second, on two CPU cores", fontweight="bold")
    for axes, (name, runs) in zip(figure.subplots(2, 2).flat, results.items(), strict=True):
        rates = {who: median(run["rate"] for run in runs[who]) for who in NAMES if who in runs}
        colours = [PEER if who in ("sb3", "sbx") else OWN for who in rates]
        bars = axes.barh([NAMES[who] for who in rates], list(rates.values()), color=colours)
        axes.bar_label(bars, [*map(number, rates.values())], padding=3)
        axes.set(xticks=[], xlim=(0, 1.25 * max(rates.values())), ylim=(3.5, -0.5))
        axes.set_title(name, loc="left", fontsize=11)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    draw()
