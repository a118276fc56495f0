"""Draws what thrift's guard against starvation costs, and what it buys."""

from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Sequence

from matplotlib import rc_context
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Setting:
    bound: float | None
    speed_ups: Sequence[float]  # one for each run
    worst_slowdown: float


def draw(settings: Sequence[Setting], baseline: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    cost, gain = figure.subplots(1, 2)
    places = range(len(settings))
    bounds = [setting.bound for setting in settings if setting.bound is not None]

    cost.fill_between(places, [min(setting.speed_ups) for setting in settings],
                      [max(setting.speed_ups) for setting in settings], alpha=0.2, label="range")
    cost.plot(places, [mean(setting.speed_ups) for setting in settings], "o-", label="mean")
    cost.axhline(1, color="grey", linewidth=0.8)
    cost.set_title(f"Speed-up of the mean JCT over {baseline}")
    gain.plot(places, [setting.worst_slowdown for setting in settings], "o-", label="worst job")
    gain.plot(places[:len(bounds)], bounds, "_", color="black", markersize=18, label="bound")
    gain.set_ylim(bottom=1)
    gain.set_title("Slowdown against fifo")
    for axes in (cost, gain):
        axes.set_xticks(places, [f"{setting.bound:g}" if setting.bound else "off"
                                 for setting in settings])
        axes.set_xlabel("max_slowdown")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left")
    # Text as text, and no date or random ids, so that the same figures give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "muster"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
