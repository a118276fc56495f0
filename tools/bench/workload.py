"""The devices and jobs of the packet benchmarks, drawn from a fixed seed.

Each job's condition is a box over all four attributes, grown around a device that no earlier job
fits until it holds that job's share of such devices. So boxes overlap freely, yet every rank is
the first match of about as many devices as any other. Sets of devices are the bits of integers.
"""

import random
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate
from operator import or_
from pathlib import Path

DEVICES = 100_000
JOBS = 1_000
MATCHED_SHARE = 0.9
SEED = 1

RANGES = {"cpu_f": (1, 21), "ram": (1, 17), "fp16_mem": (200, 2200), "android_os": (6, 14)}
# The first attribute goes last, so that every stored value has a new position.
NEW_ATTRIBUTES = [*list(RANGES)[1:], "battery", list(RANGES)[0]]

# Bounds lie on a grid of so many steps, and devices between its lines.
STEPS = 1000

Box = list[tuple[int, int]]


@dataclass(frozen=True)
class Workload:
    devices_file: Path
    conditions: list[str]  # best rank first
    first_matches: list[int]  # for each rank, of how many devices
    matched: int  # the devices that fit some job


def value_at(attribute: str, step: float) -> str:
    low, high = RANGES[attribute]
    return f"{low + (high - low) * step / STEPS:.6f}"


def sets_below(steps: list[int]) -> list[int]:
    """For each line of the grid, the devices under it."""
    on_step = [bytearray(len(steps) // 8 + 1) for _ in range(STEPS)]
    for device, step in enumerate(steps):
        on_step[step][device // 8] |= 1 << device % 8
    return list(accumulate((int.from_bytes(bits, "little") for bits in on_step), or_, initial=0))


def box_around(centre: list[int], growth: int) -> Box:
    """Each unit of growth widens one attribute in turn, so that the box grows in small steps."""
    radii = [(growth + axis) // len(centre) for axis in range(len(centre))]
    return [(max(step - radius, 0), min(step + radius + 1, STEPS))
            for step, radius in zip(centre, radii)]


def inside(box: Box, below: list[list[int]], devices: int) -> int:
    for (low, high), sets in zip(box, below):
        devices &= sets[high] ^ sets[low]
    return devices


def draw_boxes(rng: random.Random, points: list[list[int]], jobs: int) -> list[tuple[Box, int]]:
    """Each with the devices whose first match it is."""
    below = [sets_below(list(column)) for column in zip(*points)]
    share = int(len(points) * MATCHED_SHARE / jobs)
    unmatched = (1 << len(points)) - 1
    boxes: list[tuple[Box, int]] = []
    while len(boxes) < jobs:
        device = rng.randrange(len(points))
        if not unmatched >> device & 1:
            continue
        centre = points[device]
        growth = bisect_left(range(STEPS * len(centre)), share, key=lambda growth: inside(
            box_around(centre, growth), below, unmatched).bit_count())
        box = box_around(centre, growth)
        taken = inside(box, below, unmatched)
        unmatched ^= taken
        boxes.append((box, taken))
    return boxes


def condition_of(box: Box) -> str:
    return " ".join(f"@{name}:[{value_at(name, low)} {value_at(name, high)}]"
                    for name, (low, high) in zip(RANGES, box))


def wide_conditions(count: int) -> list[str]:
    """Each around a point of its own, and met by about a three-hundredth of the devices."""
    rng = random.Random(SEED)
    return [condition_of(box_around([rng.randrange(STEPS) for _ in RANGES], STEPS // 2))
            for _ in range(count)]


def make_workload(folder: Path, devices: int = DEVICES, jobs: int = JOBS) -> Workload:
    rng = random.Random(SEED)
    points = [[rng.randrange(STEPS) for _ in RANGES] for _ in range(devices)]
    rows = (",".join(value_at(name, step + rng.uniform(0.1, 0.9))
                     for name, step in zip(RANGES, point)) for point in points)
    path = folder / "devices.csv"
    path.write_text("\n".join([",".join(RANGES), *rows, ""]))
    boxes = draw_boxes(rng, points, jobs)
    return Workload(path, [condition_of(box) for box, _ in boxes],
                    [taken.bit_count() for _, taken in boxes], sum(taken for _, taken in boxes))
