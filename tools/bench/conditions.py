"""Random conditions on any table of devices, and the devices that they fit.

Unlike those of workload.py, they name any of the attributes and are drawn without regard to one
another. Sets of devices are the bits of integers.
"""

import csv
import math
import random
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from operator import and_, or_
from pathlib import Path
from typing import Iterable

from bench.workload import JOBS, SEED
from launch.command import EXIT_USAGE, Failure

ATTRIBUTES_MAX = 16

# Of the devices, for each condition. So searches go far down the ranks, and some find nothing.
SHARE = 2 / JOBS


@dataclass(frozen=True)
class Devices:
    attributes: list[str]
    rows: list[list[float]]  # NaN for a missing value


@dataclass(frozen=True)
class Condition:
    text: str
    fits: int


def read_devices(path: Path, count: int) -> Devices:
    """The numeric columns of a CSV file, with its rows cut or repeated to `count`."""
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        rows = [row for _, row in zip(range(count), csv.DictReader(file, restval=""))]
    columns: dict[str, list[float]] = {}
    for name in filter(None, rows[0] if rows else ()):
        try:
            values = [float(row[name].strip() or "nan") for row in rows]
        except ValueError:
            continue
        if not all(map(math.isnan, values)) and len(columns) < ATTRIBUTES_MAX:
            columns[name.strip().lower()] = values
    if not columns:
        raise Failure(f"{path} has no column of numbers under a heading", EXIT_USAGE)
    return Devices(list(columns), [[column[index % len(rows)] for column in columns.values()]
                                   for index in range(count)])


def random_devices(attributes: int, count: int) -> Devices:
    """Each attribute has its own scale, and its own number of distinct values."""
    rng = random.Random(SEED)
    return Devices([f"a{axis}" for axis in range(attributes)],
                   [[round(rng.lognormvariate(axis % 8, 1), 3 - axis % 3)
                     for axis in range(attributes)] for _ in range(count)])


class Axis:
    def __init__(self, name: str, column: Iterable[float]) -> None:
        order = sorted((value, row) for row, value in enumerate(column) if not math.isnan(value))
        self._name = name
        self._values = [value for value, _ in order]
        self._below = list(accumulate((1 << row for _, row in order), or_, initial=0))

    def draw_range(self, rng: random.Random, share: float) -> Condition:
        """A minimum, a maximum or both, for about that share of the devices, or more with ties."""
        width = int(share * (len(self._values) - 1))
        last = len(self._values) - 1 - width
        start = rng.choice([0, last, rng.randint(0, last), rng.randint(0, last)])
        low = -math.inf if start == 0 else self._values[start]
        high = math.inf if start == last != 0 else self._values[start + width]
        return Condition(f"@{self._name}:[{low} {'+inf' if high == math.inf else high}]",
                         self._below[bisect_right(self._values, high)]
                         ^ self._below[bisect_left(self._values, low)])


def draw_and(rng: random.Random, axes: list[Axis], share: float) -> Condition:
    named = rng.sample(axes, rng.randint(1, len(axes)))
    ranges = [axis.draw_range(rng, share ** (1 / len(named))) for axis in named]
    return Condition(" ".join(each.text for each in ranges),
                     reduce(and_, (each.fits for each in ranges)))


def draw_or_not(rng: random.Random, axes: list[Axis], share: float) -> Condition:
    one, other = draw_and(rng, axes, share), draw_and(rng, axes, share)
    but = rng.choice(axes).draw_range(rng, 0.5)
    return Condition(f"({one.text} | {other.text}) -{but.text}",
                     (one.fits | other.fits) & ~but.fits)


def draw_conditions(devices: Devices, or_not: bool = False) -> list[Condition]:
    """Each fits some device, since musterd refuses one that contradicts itself."""
    rng = random.Random(SEED)
    axes = [Axis(*each) for each in zip(devices.attributes, zip(*devices.rows))]
    draw = draw_or_not if or_not else draw_and
    conditions: list[Condition] = []
    while len(conditions) < JOBS:
        if (condition := draw(rng, axes, SHARE)).fits:
            conditions.append(condition)
    return conditions
