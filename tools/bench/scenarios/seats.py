"""ACCEPT to durable ASSIGN, against SQLite alone committing the same rows in groups"""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from bench.measure import Bench, Figure, ratios
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, control_seconds
from launch.build import MUSTER_GEN, MUSTERD
from launch.child import run_json

PROGRAMS = TRAFFIC_PROGRAMS

DEVICES = 1_000_000

# The rows are made inside SQLite, so that Python's cost is not counted against it.
COMMIT_GROUP = """
WITH RECURSIVE numbers(n) AS (SELECT :first UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
REPLACE INTO leases SELECT n, details FROM temp.sample, numbers
"""


class Seating:
    def __init__(self, bench: Bench, program: Path, name: str) -> None:
        self._bench = bench
        self._program = program
        self._traffic = Traffic(bench)
        self._state = bench.folder / name
        self.groups: list[float] = []
        # Each in microseconds a seat.
        self.committing: list[float] = []
        self.control_cpu: list[float] = []

    def run_musterd(self) -> float:
        shutil.rmtree(self._state, ignore_errors=True)
        with self._traffic.warm_musterd("dpdk", program=self._program,
                                        state=str(self._state)) as target:
            target.server.request("POST", "/v1/jobs", {
                "name": "large", "demand": DEVICES, "exec_timeout": "1h", "auto": True})
            before, cpu_before = target.server.stats(), control_seconds(target)
            fleet = run_json(MUSTER_GEN, "fleet", *target.flags, "--count", DEVICES, "--work", "1h",
                             "--cpu", self._traffic.generator_cpu,
                             "--duration", self._bench.seconds)
            after, seats = target.server.stats(), fleet["assigned"]
            self.groups.append(seats / (after["commits"] - before["commits"]))
            self.committing.append(1e6 * (after["commit_time"] - before["commit_time"]) / seats)
            self.control_cpu.append(1e6 * (control_seconds(target) - cpu_before) / seats)
            return float(seats / fleet["seconds"])

    def run_sqlite(self) -> float:
        """On musterd's own file and settings, in groups of the size that it reached."""
        size = max(round(self.groups[-1]), 1)
        with closing(sqlite3.connect(self._state / "muster.db", isolation_level=None)) as database:
            database.executescript("""
                PRAGMA synchronous = FULL; PRAGMA cache_size = -2048;
                CREATE TEMP TABLE sample AS SELECT * FROM leases LIMIT 1;""")
            (first,) = database.execute("SELECT max(serial) + 1 FROM leases").fetchone()
            rows, started = 0, time.monotonic()
            while time.monotonic() - started < self._bench.seconds:
                database.execute(COMMIT_GROUP,
                                 {"first": first + rows, "last": first + rows + size - 1})
                rows += size
            return rows / (time.monotonic() - started)


def run(bench: Bench) -> list[Figure]:
    seating = Seating(bench, MUSTERD, "ours")
    runs = [seating.run_musterd, seating.run_sqlite]
    if bench.baseline is not None:
        runs.append(Seating(bench, bench.baseline, "baseline").run_musterd)
    musterd, alone, *others = bench.interleave(*runs)
    figures = [
        Figure("musterd", musterd, "seats/s"),
        Figure("SQLite alone", alone, "rows/s"),
        Figure("musterd / SQLite", ratios(musterd, alone), at_least=0.5),
        Figure("in each commit", seating.groups, "rows"),
        Figure("a row, SQLite alone", [1e6 / rate for rate in alone], "µs"),
        Figure("a seat, in all", [1e6 / rate for rate in musterd], "µs"),
        Figure("a seat, in commits", seating.committing, "µs"),
        Figure("a seat, control thread's processor time", seating.control_cpu, "µs"),
    ]
    for baseline in others:
        figures += [Figure("the baseline", baseline, "seats/s"),
                    Figure("musterd / baseline", ratios(musterd, baseline), at_least=2)]
    return figures
