"""How the cost of a plan and of a restart grow with the jobs and leases"""

import json
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from bench.measure import Bench, Figure
from bench.traffic import TRAFFIC_PROGRAMS, Traffic, resident_bytes
from bench.workload import RANGES, SEED, STEPS, box_around, condition_of
from launch.build import BUILD, MUSTERCTL
from launch.child import Child, run_json
from launch.command import Failure

PLAN = BUILD / "tools/bench/plan"
PROGRAMS = [*TRAFFIC_PROGRAMS, PLAN]

JOB_COUNTS = (1_000, 10_000, 100_000)
LEASE_COUNTS = (100_000, 1_000_000)

# The store is filled with copies of what one real job and lease left, which is far quicker.
COPY_JOB = """
INSERT INTO jobs SELECT :id, json_set(spec, '$.name', 'job-' || :id, '$.public_constraint', :text),
    proof_key, registered, finished, rounds_opened, rounds_done, allocated_total, waited
FROM jobs WHERE id = 1
"""
COPY_ROUNDS = """
INSERT INTO rounds SELECT id, number, state, failure, demand, sealed, opened, quorum_met, filled,
    closed, allocated, reported, confirmed FROM rounds, jobs WHERE job = 1 AND id > 1
"""
COPY_LEASES = """
WITH RECURSIVE numbers(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count)
INSERT INTO leases SELECT n, secret, randomblob(16), address, job, round, n - 1, attempt, turn,
    state, reason, confirmed, accepted, started, ended, took_ms, speed, attributes
FROM leases, numbers WHERE serial = 1
"""


def new_store(bench: Bench, traffic: Traffic) -> Path:
    state = bench.folder / "musterd" / "state"
    shutil.rmtree(state, ignore_errors=True)
    with traffic.musterd("socket") as target:
        target.server.request("POST", "/v1/jobs", {
            "name": "job-1", "demand": max(LEASE_COUNTS), "exec_timeout": "1h", "auto": True})
        run_json(MUSTERCTL, "device", "join", *target.flags)
    return state / "muster.db"


def plan_alone(count: int) -> list[Figure]:
    with Child(PLAN, count) as child:
        result = json.loads(child.wait())
    return [Figure(f"building a plan, {count:,} jobs", result["ms"], "ms"),
            Figure(f"a plan, {count:,} jobs", [result["bytes"] / 1e6], "MB")]


def with_jobs(bench: Bench, traffic: Traffic, count: int) -> list[Figure]:
    rng = random.Random(SEED)
    centres = ([rng.randrange(STEPS) for _ in RANGES] for _ in range(1, count))
    boxes = (box_around(centre, STEPS // 2) for centre in centres)
    with closing(sqlite3.connect(new_store(bench, traffic))) as database, database:
        database.executemany(COPY_JOB, ({"id": number, "text": condition_of(box)}
                                        for number, box in enumerate(boxes, start=2)))
        database.execute(COPY_ROUNDS)
        database.execute("UPDATE server SET next_job = ?", [count + 1])
    times = []
    with traffic.musterd("socket", tick="1h") as target:
        if target.server.stats()["jobs"]["active"] != count:
            raise Failure("musterd did not restore every job")
        resident = resident_bytes(target)
        for _ in range(bench.pairs):
            started = time.monotonic()
            target.server.request("POST", "/v1/reload")
            times.append(1000 * (time.monotonic() - started))
    return [*plan_alone(count),
            Figure(f"a reload and its plan, {count:,} jobs", times, "ms"),
            Figure(f"all of musterd, {count:,} jobs", [resident / 1e6], "MB")]


def with_leases(bench: Bench, traffic: Traffic, count: int) -> list[Figure]:
    with closing(sqlite3.connect(new_store(bench, traffic))) as database, database:
        database.execute(COPY_LEASES, {"count": count})
        database.execute("UPDATE server SET next_lease = ?", [count + 1])
    times, resident = [], []
    for _ in range(bench.pairs):
        started = time.monotonic()
        with traffic.musterd("socket") as target:
            times.append(time.monotonic() - started)
            if target.server.stats()["leases"] != count:
                raise Failure("musterd did not restore every lease")
            resident.append(resident_bytes(target) / 1e6)
    return [Figure(f"a restart, {count:,} leases", times, "s"),
            Figure(f"all of musterd, {count:,} leases", resident, "MB")]


def run(bench: Bench) -> list[Figure]:
    traffic = Traffic(bench, jobs=1)
    return [*(figure for count in JOB_COUNTS for figure in with_jobs(bench, traffic, count)),
            *(figure for count in LEASE_COUNTS for figure in with_leases(bench, traffic, count))]
