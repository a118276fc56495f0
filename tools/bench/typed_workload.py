"""The devices and jobs of the benchmark `typed`, drawn from a fixed seed.

Jobs are drawn with no regard to the devices or to each other. A device meets about 28 of 1,000
conditions, spread over the whole plan, and each of those jobs takes a tenth of the fleet. So a
search tests about nine candidates, and about nine check-ins in ten draw an offer, as in `online`.
"""

import random
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from string import ascii_uppercase

from bench.workload import DEVICES, SEED

ATTRIBUTES = ["ram", {"name": "country", "type": "text"}, {"name": "app", "type": "version"},
              {"name": "abis", "type": "tags"}]

COUNTRIES = ["".join(letters) for letters in product(ascii_uppercase, repeat=2)][:200]
RELEASES = [f"{major}.{minor}" for major in range(1, 6) for minor in range(12)]
ABIS = ["arm64-v8a", "armeabi-v7a", "armeabi", "x86_64", "x86", "riscv64"]

COUNTRIES_PER_JOB = 50
RELEASES_PER_JOB = 30
PERCENT = 10


@dataclass(frozen=True)
class TypedWorkload:
    devices_file: Path
    conditions: list[str]  # best rank first


def draw_device(rng: random.Random, country: str) -> str:
    app = f"{rng.choice(RELEASES)}.{rng.randrange(4)}"
    abis = ";".join(rng.sample(ABIS, rng.randint(1, 3)))
    return f"{rng.randint(1, 16)},{country},{app},{abis}"


def draw_condition(rng: random.Random) -> str:
    countries = " | ".join(rng.sample(COUNTRIES, COUNTRIES_PER_JOB))
    # A range may be cut off at either end, so that every release lies in as many.
    start = rng.randrange(1 - RELEASES_PER_JOB, len(RELEASES))
    low, *_, high = [*RELEASES, "6.0"][max(start, 0):start + RELEASES_PER_JOB + 1]
    return f"@country:{{{countries}}} @app:[{low} ({high}] @abis:{{{rng.choice(ABIS)}}}"


def make_typed_workload(folder: Path, jobs: int) -> TypedWorkload:
    rng = random.Random(SEED)
    sizes = [1 / rank for rank in range(1, len(COUNTRIES) + 1)]
    rows = (draw_device(rng, country) for country in rng.choices(COUNTRIES, sizes, k=DEVICES))
    path = folder / "devices.csv"
    path.write_text("\n".join(["ram,country,app,abis", *rows, ""]))
    return TypedWorkload(path, [draw_condition(rng) for _ in range(jobs)])
