"""The control thread's longest step, through a large round's life and with many open jobs"""

import shutil
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from operator import itemgetter
from typing import Any, Iterator

from bench.large_round import EXEC_TIMEOUT, ROUND, fill, settings_for
from bench.many_jobs import with_open_jobs
from bench.measure import Bench, Figure
from bench.traffic import (TRAFFIC_PROGRAMS, WARM_UP_SECONDS, Target, Traffic, await_quiet,
                           await_stats, control_seconds, reload, resident_bytes, submit)
from bench.workload import NEW_ATTRIBUTES, RANGES, wide_conditions
from launch.child import PATIENCE
from launch.command import Failure

PROGRAMS = TRAFFIC_PROGRAMS

STEP_MS_MAX = 50
LEASE_BYTES_MAX = 250

MODES = ("online", "offline")
POLICIES = ("priority", "fifo", "random", "srsf", "srtf", "las", "irs", "tiers", "thrift", "drf",
            "external", "gang")

LONG_RESPONSES = ("plan", "plan?limit=1000", "jobs?limit=10000", "jobs?state=idle",
                  "jobs/large/explain", "jobs/large/rounds/1/seats?limit=10000", "stats")

COMPETING_DEVICES = 20_000
TASK_TIME = "2s"
TOMBSTONE_MS = 60_000
PROBE_SECONDS = 0.02
# How long before a deadline a restarted server's clock is set.
LEAD_MS = 500


class Watch:
    """Keeps the figures of each phase that it is asked to watch."""

    def __init__(self) -> None:
        self.steps: list[Figure] = []
        self.others: list[Figure] = []

    @contextmanager
    def phase(self, target: Target, name: str, totals: bool = False,
              from_start: bool = False) -> Iterator[None]:
        def probe() -> float:
            """The longest wait for a request that the control thread answers."""
            longest = 0.0
            while not over.wait(PROBE_SECONDS):
                sent = time.monotonic()
                target.server.request("GET", "/healthz")
                longest = max(longest, time.monotonic() - sent)
            return longest

        over, began, before = threading.Event(), time.monotonic(), control_seconds(target)
        if from_start:
            began -= target.server.stats()["uptime"]
            self.others.append(Figure(f"control thread's start, {name}", [before], "s"))
        with ThreadPoolExecutor() as pool:
            probing = pool.submit(probe)
            try:
                yield
            finally:
                over.set()
        wait, step = probing.result(), longest_step(target, began)
        print(f"  {name}: a step of {1000 * step:.0f} ms, in {time.monotonic() - began:.1f} s",
              file=sys.stderr, flush=True)
        self.steps.append(Figure(f"longest step, {name}", [1000 * step], "ms", at_most=STEP_MS_MAX))
        self.others.append(Figure(f"longest API wait, {name}", [1000 * wait], "ms"))
        if totals:
            self.others.append(
                Figure(f"control thread in all, {name}", [control_seconds(target) - before], "s"))


def longest_step(target: Target, since: float) -> float:
    """The period ends when musterd answers, so it has a margin that must outlast the wait."""
    margin = PROBE_SECONDS
    while True:
        period = time.monotonic() - since + margin
        stats = target.server.request("GET", f"/v1/stats?period={1000 * period:.0f}ms")
        if time.monotonic() - since <= period:
            return float(stats["longest_step"])
        margin *= 2


def download(target: Target, path: str) -> None:
    """Parsing a large response would hold up the probe, which shares this interpreter."""
    with closing(HTTPConnection(target.server.api, timeout=PATIENCE)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        body = response.read()
    if response.status != 200:
        raise Failure(f"GET {path}: {body.decode()}")


class LargeRound:
    """Its deadlines are an hour away. To reach one, it sets the stored clock between two runs."""

    def __init__(self, bench: Bench, traffic: Traffic, watch: Watch, mode: str) -> None:
        self._bench, self._traffic, self._watch, self._mode = bench, traffic, watch, mode
        self._settings = settings_for(mode, bench.leases)
        self._state = bench.folder / "large"
        self._full = bench.folder / "full"

    def _musterd(self) -> Any:
        return self._traffic.musterd("socket", state=str(self._state), **self._settings)

    def _phase(self, target: Target, what: str, from_start: bool = False) -> Any:
        return self._watch.phase(target, f"{self._mode}: {what}", True, from_start)

    def _edit_store(self, script: str) -> None:
        with closing(sqlite3.connect(self._state / "muster.db")) as database:
            database.executescript(script)

    def _require_stored(self, what: str, query: str) -> None:
        with closing(sqlite3.connect(self._state / "muster.db")) as database:
            if not database.execute(query).fetchone()[0]:
                raise Failure(f"the store does not show that {what}")

    def _note_memory(self, idle: int, full: int) -> None:
        """Offline, the waiting room is resident too."""
        leases = self._bench.leases
        has_target = self._mode == "online" and leases >= 1_000_000
        self._watch.others += [
            Figure(f"{self._mode}: all of musterd, for each lease", [full / leases], "bytes",
                   at_most=LEASE_BYTES_MAX if has_target else None),
            Figure(f"{self._mode}: its growth, for each lease", [(full - idle) / leases], "bytes")]

    def _keep_copy(self) -> None:
        """Nothing is being committed, so the files agree."""
        shutil.rmtree(self._full, ignore_errors=True)
        shutil.copytree(self._state, self._full, ignore=shutil.ignore_patterns("takeover"))

    def _start_from_copy(self) -> None:
        shutil.rmtree(self._state)
        shutil.copytree(self._full, self._state)

    def live(self, keeps_copy: bool) -> None:
        leases = self._bench.leases
        shutil.rmtree(self._state, ignore_errors=True)
        with self._musterd() as target:
            idle = resident_bytes(target)
            with self._phase(target, "the round fills"):
                fill(self._traffic, target, leases)
            self._note_memory(idle, resident_bytes(target))
            if keeps_copy:
                self._keep_copy()
            with self._phase(target, "it is resized"):
                for demand in min(2 * leases, 10_000_000), leases // 2, leases:
                    target.server.request("PATCH", ROUND, {"demand": demand})
                await_quiet(target)
            with self._phase(target, "its attributes change"):
                reload(self._bench, target, attributes=NEW_ATTRIBUTES)
                await_quiet(target)
            with self._phase(target, "it is ended"):
                target.server.request("DELETE", ROUND)
                await_stats(target, itemgetter("leases"), 0)
                await_quiet(target)

    def prune(self) -> None:
        self._edit_store(f"""
            UPDATE server SET clock = (SELECT closed FROM rounds) + {TOMBSTONE_MS - LEAD_MS}""")
        self._settings["attributes"] = NEW_ATTRIBUTES
        with self._musterd() as target, self._phase(target, "it is pruned", True):
            self._await_fall(target, "tombstones")
        del self._settings["attributes"]
        self._require_stored("the round was pruned", "SELECT count(*) = 0 FROM leases")

    def time_out_leases(self) -> None:
        """All are overdue at the start, which is worse than the pace that they were given at."""
        self._start_from_copy()
        self._edit_store(f"UPDATE server SET clock = clock + {1000 * EXEC_TIMEOUT}")
        with self._musterd() as target, self._phase(target, "its leases time out", True):
            self._await_fall(target, "leases")
            if target.server.stats()["seats"]["lost"] != self._bench.leases:
                raise Failure("not every lease timed out")

    def time_out_round(self) -> None:
        self._start_from_copy()
        self._edit_store(f"""
            UPDATE jobs SET spec = json_set(spec, '$.deadline', 600);
            UPDATE server SET clock = (SELECT quorum_met FROM rounds) + {600_000 - LEAD_MS}""")
        with self._musterd() as target, self._phase(target, "it times out", True):
            self._await_fall(target, "leases")
            if target.server.request("GET", ROUND)["failure"] != "deadline":
                raise Failure("the round was not failed by its deadline")

    def _await_fall(self, target: Target, figure: str) -> None:
        if target.server.stats()[figure] == 0:
            raise Failure(f"the {figure} were gone before musterd could be watched")
        await_stats(target, itemgetter(figure), 0)
        await_quiet(target)


def with_large_round(bench: Bench, traffic: Traffic, watch: Watch, mode: str) -> None:
    times_out = bench.wants("timeouts", mode)
    if not times_out and not bench.wants("leases", mode):
        return
    large = LargeRound(bench, traffic, watch, mode)
    large.live(keeps_copy=times_out)
    large.prune()
    if times_out:
        large.time_out_leases()
        large.time_out_round()


def competing_jobs(count: int) -> list[object]:
    """Together they want more devices than there are, so most rounds stay open."""
    return [{"name": f"job-{number}", "demand": 5 + number % 20, "total_round": 1000 + number % 97,
             "priority": number % 7, "tenant": f"tenant-{number % 10}", "auto": True,
             "reuse": True, "public_constraint": condition}
            for number, condition in enumerate(wide_conditions(count))]


def run_stack(bench: Bench, target: Target, watch: Watch, mode: str, policy: str) -> None:
    def assigned() -> int:
        return int(target.server.stats()["seats"]["assigned"])

    with watch.phase(target, f"{mode}, {policy}: a reload to it"):
        reload(bench, target, policies=[policy])
        time.sleep(bench.seconds / 4)
    before, started = assigned(), time.monotonic()
    with watch.phase(target, f"{mode}, {policy}: seats change hands"):
        if policy == "external":
            target.server.request("PUT", "/v1/plan", {
                "scores": {f"job-{number}": number % 101 for number in range(bench.jobs)}})
        time.sleep(bench.seconds)
    watch.others.append(Figure(f"{mode}, {policy}: seats given",
                               [(assigned() - before) / (time.monotonic() - started)], "a second",
                               at_least=1))


def with_many_jobs(bench: Bench, traffic: Traffic, watch: Watch, mode: str) -> None:
    policies = [policy for policy in POLICIES if bench.wants("jobs", mode, policy)]
    if not policies:
        return
    with traffic.musterd("socket", state=str(bench.folder / mode), mode=mode) as target:
        with watch.phase(target, f"{mode}: the jobs register"):
            submit(target, competing_jobs(bench.jobs))
        with traffic.fleet(target, COMPETING_DEVICES, "--work", TASK_TIME) as fleet:
            with watch.phase(target, f"{mode}: the devices arrive"):
                await_stats(target, lambda stats: stats["seats"]["reported"] > 1000, True)
            for what, attributes in ("unchanged", [*RANGES]), ("attributes", NEW_ATTRIBUTES):
                with watch.phase(target, f"{mode}: a reload, {what}"):
                    reload(bench, target, attributes=attributes)
                    time.sleep(bench.seconds / 2)
            with watch.phase(target, f"{mode}: the plan and the jobs are read"):
                for path in "plan", "jobs?limit=10000", "jobs/job-0/explain":
                    download(target, f"/v1/{path}")
            for policy in policies:
                run_stack(bench, target, watch, mode, policy)
            fleet.check_running()


def with_long_responses(bench: Bench, traffic: Traffic, watch: Watch) -> None:
    """Ten times the jobs, and a sample of devices for `explain` to weigh them on."""
    state = bench.folder / "responses"
    with with_open_jobs(traffic, state, 10 * bench.jobs, mode="offline", tick="1h") as target:
        traffic.flood(target.flags, WARM_UP_SECONDS)
        target.server.request("POST", "/v1/jobs", {"name": "large", "demand": 10_000, "auto": True})
        for path in LONG_RESPONSES:
            await_quiet(target)
            with watch.phase(target, f"GET {path}", totals=True):
                download(target, f"/v1/{path}")


def run(bench: Bench) -> list[Figure]:
    traffic, watch = Traffic(bench, jobs=1), Watch()
    for mode in MODES:
        with_large_round(bench, traffic, watch, mode)
        with_many_jobs(bench, traffic, watch, mode)
    if bench.wants("responses"):
        with_long_responses(bench, traffic, watch)
    return [*watch.steps, *watch.others]
