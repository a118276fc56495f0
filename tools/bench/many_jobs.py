"""A server with very many open jobs, each with a condition of its own."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Iterator

from bench.traffic import Target, Traffic, submit
from bench.workload import wide_conditions
from launch.command import Failure

# The store is filled with copies of what one real job left, which is far quicker.
COPY_JOB = """
INSERT INTO jobs SELECT :id, json_set(spec, '$.name', 'job-' || :id, '$.public_constraint', :text),
    proof_key, registered, finished, rounds_opened, rounds_done, allocated_total, waited
FROM jobs WHERE id = 1
"""
COPY_ROUNDS = """
INSERT INTO rounds SELECT id, number, state, failure, demand, sealed, opened, quorum_met, filled,
    closed, allocated, reported, confirmed FROM rounds, jobs WHERE job = 1 AND id > 1
"""


@contextmanager
def with_open_jobs(traffic: Traffic, state: Path, count: int, **config: Any) -> Iterator[Target]:
    shutil.rmtree(state, ignore_errors=True)
    with traffic.musterd("socket", state=str(state)) as target:
        submit(target, [{"name": "job-1", "demand": 100, "auto": True}])
    with closing(sqlite3.connect(state / "muster.db")) as database, database:
        database.executemany(COPY_JOB, ({"id": number, "text": text} for number, text in
                                        enumerate(wide_conditions(count - 1), start=2)))
        database.execute(COPY_ROUNDS)
        database.execute("UPDATE server SET next_job = ?", [count + 1])
    with traffic.musterd("socket", state=str(state), **config) as target:
        if target.server.stats()["jobs"]["active"] != count:
            raise Failure("musterd did not restore every job")
        yield target
