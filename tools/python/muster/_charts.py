"""Draws the charts. A stack has one colour, and charts of a kind share their scales."""

import io
import textwrap
from dataclasses import dataclass
from typing import Collection, Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import (EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter,
                               PercentFormatter)

from ._results import Moment, Stack

STYLE = {
    "font.size": 9,
    "figure.constrained_layout.h_pad": 0.06,
    "figure.constrained_layout.w_pad": 0.12,
    "figure.constrained_layout.hspace": 0,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "savefig.dpi": 110,
    "svg.fonttype": "none",
    "text.parse_math": False,
}

GREY = "0.35"
SUPPLY_GREY = "0.82"
PALE = 0.35

# Inches.
WIDTH = 13
ROW_HEIGHT = 3.0
LEGEND_HEIGHT = 0.45

NAMED_JOBS_MAX = 16

# Rates over shorter steps are mostly noise.
RATE_STEPS_MAX = 80


@dataclass(frozen=True)
class Unit:
    name: str
    symbol: str
    seconds: float

    def format(self, seconds: float) -> str:
        value = seconds / self.seconds
        return f"{value:.0f} {self.symbol}" if value >= 100 else f"{value:.3g} {self.symbol}"


UNITS = [Unit("seconds", "s", 1), Unit("minutes", "min", 60), Unit("hours", "h", 3600),
         Unit("days", "d", 86400)]


def unit_for(seconds: float) -> Unit:
    return next((unit for unit in reversed(UNITS) if seconds >= 4 * unit.seconds), UNITS[0])


def colour_of(index: int) -> str:
    return f"C{index}"


def label_of(stack: Stack) -> str:
    """Long names break after a policy or an option."""
    words = stack.policies.replace(",", ", ").replace(":", ": ")
    return textwrap.fill(words, 30).replace(", ", ",").replace(": ", ":")


def unfinished_note(stack: Stack) -> str:
    left = len(stack.jobs) - len(stack.completion_times)
    return f"{left} of {len(stack.jobs)} unfinished" if left else ""


def draw_means(axes: Axes, stacks: Sequence[Stack]) -> None:
    longest = max(max(stack.p95_jct or 0, stack.mean_jct or 0) for stack in stacks) or 1
    unit = unit_for(max(stack.mean_jct or 0 for stack in stacks))
    for index, stack in enumerate(stacks):
        if stack.mean_jct is None or stack.p95_jct is None:
            axes.annotate(unfinished_note(stack), (0, index), xytext=(4, 0), va="center",
                          textcoords="offset points", color=colour_of(index), weight="bold")
            continue
        mean, p95 = stack.mean_jct / unit.seconds, stack.p95_jct / unit.seconds
        axes.barh(index, mean, height=0.7, color=colour_of(index))
        axes.plot([mean, p95], [index, index], color=GREY, linewidth=1, marker="|", markevery=[1],
                  markersize=6)
        axes.annotate(unit.format(stack.mean_jct), (mean, index), xytext=(4, 3),
                      textcoords="offset points")
    axes.set_yticks(range(len(stacks)), [label_of(stack) for stack in stacks])
    middle, half = (len(stacks) - 1) / 2, max(len(stacks), 3) / 2
    axes.set(title="Completion time: mean (bar), 95th percentile (line)", xlabel=unit.name,
             xlim=(0, 1.15 * longest / unit.seconds), ylim=(middle + half, middle - half))
    axes.grid(False, axis="y")


def draw_distribution(axes: Axes, stacks: Sequence[Stack]) -> None:
    times = [time for stack in stacks for time in stack.completion_times] or [0]
    unit = unit_for(max(times))
    logarithmic = max(times) > 30 * min(times) > 0
    left = min(times) / unit.seconds / 1.3 if logarithmic else 0
    right = (max(times) or 1) / unit.seconds * (1.3 if logarithmic else 1.05)
    for index, stack in enumerate(stacks):
        done = [time / unit.seconds for time in stack.completion_times]
        shares = [count / len(stack.jobs) for count in range(len(done) + 1)]
        axes.step([left, *done, right], [*shares, shares[-1]], where="post", color=colour_of(index))
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if right < 1e4 * left else (1,)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(title="Jobs that complete within a time", xlim=(left, right), ylim=(0, 1.02),
             xlabel=unit.name + (", logarithmic" if logarithmic else ""))


def draw_jobs(axes: Axes, stack: Stack, unit: Unit, colour: str) -> None:
    jobs = sorted(stack.jobs, key=lambda job: job.arrival)
    rows = range(1, len(jobs) + 1)
    end = stack.end
    starts = [job.arrival / unit.seconds for job in jobs]
    spans = [end - job.arrival if job.jct is None else job.jct for job in jobs]
    bars = {"left": starts, "height": 0.75 if len(jobs) <= 60 else 1, "color": colour,
            "linewidth": 0, "snap": False, "in_layout": False}
    axes.barh(rows, [span / unit.seconds for span in spans], alpha=PALE, **bars)
    axes.barh(rows, [min(job.waited, span) / unit.seconds for job, span in zip(jobs, spans)],
              **bars)
    cut = [(max(end, job.arrival) / unit.seconds, row)
           for row, job in zip(rows, jobs) if job.jct is None]
    if cut:
        axes.plot(*zip(*cut), "kx", markersize=4, clip_on=False)
    if len(jobs) <= NAMED_JOBS_MAX:
        axes.set_yticks(rows, [job.name if len(job.name) <= 24 else
                               f"{job.name[:13]}…{job.name[-10:]}" for job in jobs])
    else:
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axes.set_ylabel("jobs, by arrival")
    axes.set_ylim(len(jobs) + 0.7, 0.3)
    axes.grid(False, axis="y")


@dataclass(frozen=True)
class Rates:
    """A second, from each edge to the next."""

    edges: list[float]
    arrivals: list[float]
    assigned: list[float]


def rates_of(timeline: Sequence[Moment], span: float) -> Rates:
    """`span` is the longest run's, so that every stack is smoothed alike."""
    least = span / RATE_STEPS_MAX
    kept = [timeline[0]]
    for moment in timeline[1:-1]:
        if moment.time - kept[-1].time >= least and timeline[-1].time - moment.time >= least / 2:
            kept.append(moment)
    if timeline[-1].time > kept[-1].time:
        kept.append(timeline[-1])
    steps = list(zip(kept, kept[1:]))
    return Rates([moment.time for moment in kept],
                 [(b.arrivals - a.arrivals) / (b.time - a.time) for a, b in steps],
                 [(b.assigned - a.assigned) / (b.time - a.time) for a, b in steps])


def count_axis(axes: Axes, label: str, highest: float) -> None:
    axes.set(ylabel=label, ylim=(0, 1.08 * highest or 1))
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=highest >= 3))
    if highest >= 1000:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))


class TimeCharts:
    """The charts that each stack has, over the time of the run."""

    def __init__(self, stacks: Sequence[Stack]) -> None:
        self.stacks = stacks
        self.span = max(stack.end for stack in stacks) or 1
        self.unit = unit_for(self.span)
        self.rates = [rates_of(stack.timeline, self.span) for stack in stacks]
        self.top_rate = max(max([0, *each.arrivals, *each.assigned]) for each in self.rates)
        self.top_seats = max(moment.free_seats for stack in stacks for moment in stack.timeline)

    def _time_axis(self, axes: Axes) -> None:
        axes.set(xlim=(0, 1.01 * self.span / self.unit.seconds),
                 xlabel=f"{self.unit.name} from the start")

    def _title(self, axes: Axes, subject: str, index: int) -> None:
        name = self.stacks[index].policies
        axes.set_title(f"{subject}: {name if len(name) <= 44 else name[:43] + '…'}")

    def draw_timeline(self, axes: Axes, index: int) -> None:
        draw_jobs(axes, self.stacks[index], self.unit, colour_of(index))
        self._title(axes, "Jobs", index)
        self._time_axis(axes)

    def draw_supply(self, flow: Axes, seats: Axes, index: int) -> None:
        rates, timeline = self.rates[index], self.stacks[index].timeline
        edges = [edge / self.unit.seconds for edge in rates.edges]
        if rates.arrivals:
            flow.stairs(rates.arrivals, edges, fill=True, color=SUPPLY_GREY)
            flow.stairs(rates.assigned, edges, baseline=None, color=colour_of(index), linewidth=1.4)
        seats.fill_between([moment.time / self.unit.seconds for moment in timeline],
                           [moment.free_seats for moment in timeline], step="post",
                           color=colour_of(index), alpha=0.7, linewidth=0)
        count_axis(flow, "a second", self.top_rate)
        count_axis(seats, "free seats", self.top_seats)
        self._title(flow, "Supply", index)
        seats.set_title("Demand")
        self._time_axis(seats)
        flow.set_xlim(seats.get_xlim())
        flow.tick_params(labelbottom=False)

    def legend(self, kind: str) -> list[Patch | Line2D]:
        if kind == "supply":
            return [Patch(color=SUPPLY_GREY, label="devices arriving"),
                    Line2D([], [], color=GREY, label="seats assigned")]
        keys = [Patch(color=GREY, label="time short of devices, in total"),
                Patch(color=GREY, alpha=PALE, linewidth=0, label="the rest")]
        if any(unfinished_note(stack) for stack in self.stacks):
            keys.append(Line2D([], [], color="k", marker="x", linestyle="", label="unfinished"))
        return keys


def draw_over_time(part: SubFigure, charts: TimeCharts, kinds: Sequence[str]) -> None:
    """Each cell has its own layout: in one grid, charts that span two rows squash the others."""
    for index, cells in enumerate(part.subfigures(len(charts.stacks), len(kinds), squeeze=False)):
        if "timeline" in kinds:
            charts.draw_timeline(cells[0].subplots(), index)
        if "supply" in kinds:
            flow, seats = cells[-1].subplots(2)
            charts.draw_supply(flow, seats, index)
            cells[-1].align_ylabels()


def draw(stacks: Sequence[Stack], kinds: Collection[str]) -> Figure:
    """`kinds` has some of "completion", "timeline" and "supply"."""
    over_time = [kind for kind in ("timeline", "supply") if kind in kinds]
    heights = []
    if "completion" in kinds:
        lines = sum(label_of(stack).count("\n") + 2 for stack in stacks)
        heights.append(max(ROW_HEIGHT, 0.9 + 0.18 * lines))
    if over_time:
        heights += [LEGEND_HEIGHT, ROW_HEIGHT * len(stacks)]
    figure = Figure((WIDTH, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(heights), 1, squeeze=False, height_ratios=heights)[:, 0]
    if "completion" in kinds:
        means, distribution = parts[0].subplots(1, 2)
        draw_means(means, stacks)
        draw_distribution(distribution, stacks)
    if over_time:
        charts = TimeCharts(stacks)
        draw_over_time(parts[-1], charts, over_time)
        for column, kind in enumerate(over_time):
            parts[-2].legend(handles=charts.legend(kind), ncols=3, loc="center",
                             bbox_to_anchor=((column + 0.5) / len(over_time), 0.4))
    return figure


def render(stacks: Sequence[Stack], kinds: Collection[str], file_format: str) -> bytes:
    picture = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        draw(stacks, kinds).savefig(picture, format=file_format)
    return picture.getvalue()
