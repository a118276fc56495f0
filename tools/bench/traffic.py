"""One generator on one core, against one worker or bare reflector on another."""

import json
import os
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from bench.measure import Bench, Figure, ratios
from bench.typed_workload import ATTRIBUTES, PERCENT, TypedWorkload, make_typed_workload
from bench.workload import DEVICES, JOBS, Workload, make_workload
from launch.build import BUILD, MUSTER_GEN, MUSTERCTL, MUSTERD
from launch.child import PATIENCE, Child, run_json
from launch.command import Failure
from launch.server import Memif, Server, serving

REFLECTOR = BUILD / "tools/bench/reflector"
TRAFFIC_PROGRAMS = [MUSTERD, MUSTERCTL, MUSTER_GEN, REFLECTOR]

SEATS_PER_JOB = 100
ROUNDS_PER_JOB = 1000
SUBMITTERS = 32
WARM_UP_SECONDS = 0.5
STUCK_SECONDS = 120
QUIET_SECONDS = 0.4


@dataclass(frozen=True)
class Sample:
    flood: Any  # what muster-gen printed
    worker_busy: float = 0

    @property
    def rate(self) -> float:
        return float(self.flood["rate"])


@dataclass(frozen=True)
class Target:
    """A running musterd, and muster-gen's way to it."""

    server: Server
    flags: list[str]


def free_udp_address() -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def two_cpus() -> list[int]:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise Failure("this scenario needs two cores")
    return cpus[-2:]


def start_testpmd(cpu: int, vdev: str) -> Child:
    return Child("dpdk-testpmd", f"--lcores=0@{cpu},1@{cpu}", "--no-huge", "-m", 512, "--no-pci",
                 "--no-shconf", "--no-telemetry", vdev, "--", "--forward-mode=5tswap",
                 "--total-num-mbufs=16384", "--no-mlockall", "--no-flush-rx", "--stats-period=600")


class Traffic:
    """Every run starts its own processes, so that none idles beside another's measurement."""

    config: dict[str, object] = {}  # of every server
    job_keys: dict[str, object] = {}  # of every job

    def __init__(self, bench: Bench, count: int = DEVICES, jobs: int = JOBS) -> None:
        self.generator_cpu, self.worker_cpu = two_cpus()
        self._bench = bench
        self._count = count
        self.workload = self._make_workload(jobs)

    def _make_workload(self, jobs: int) -> Workload | TypedWorkload:
        return make_workload(self._bench.folder, jobs=jobs)

    def flood(self, flags: list[str], seconds: float) -> Any:
        return run_json(
            MUSTER_GEN, "flood", "--devices", self.workload.devices_file, "--count", self._count,
            "--cpu", self.generator_cpu, "--duration", seconds, *flags, timeout=seconds + PATIENCE)

    def testpmd(self, *flags: str) -> Sample:
        link = Memif()
        # Its exit status is not looked at: it has no guard against its memif peer's leaving.
        with start_testpmd(self.worker_cpu, link.vdev("server")) as reflector:
            reflector.await_line("Port statistics")
            return Sample(self.flood(["--echo", *link.generator_flags(), *flags],
                                     self._bench.seconds))

    def socket_reflector(self) -> Sample:
        with Child(REFLECTOR, cpu=self.worker_cpu) as reflector:
            address = reflector.await_line("reflecting at ").split()[-1]
            return Sample(self.flood(["--echo", "--server", address], self._bench.seconds))

    @cached_property
    def _fleet_key(self) -> str:
        return str(run_json(MUSTERCTL, "key", "new", self._bench.folder / "fleet.key")["file"])

    @contextmanager
    def musterd(self, driver: str, authenticated: bool = False, prefix: Sequence[object] = (),
                program: Path = MUSTERD, encrypted: bool = False,
                **config: object) -> Iterator[Target]:
        """All share one state folder, and so the jobs that open_jobs() gave to any, unless
        `state` names another."""
        config |= self.config
        if driver == "dpdk":
            link = Memif()
            config |= link.server_config(cpus=[self.worker_cpu])
            flags = link.generator_flags()
        else:
            address = free_udp_address()
            config |= {"listen": address, "dataplane": {"cpus": [self.worker_cpu]}}
            flags = ["--server", address]
        if authenticated:
            config["auth"] = {"fleet_key": self._fleet_key}
            flags += ["--fleet-key", self._fleet_key] + ["--encrypt"] * encrypted
        with serving(self._bench.folder / "musterd", config, prefix, program) as server:
            yield Target(server, flags)

    def open_jobs(self) -> None:
        with self.musterd("socket") as target:
            submit(target, ranked_jobs(self.workload.conditions, **self.job_keys))

    def fleet(self, target: Target, count: int, *flags: object) -> Child:
        """Devices that take seats, until the `with` block ends."""
        return Child(MUSTER_GEN, "fleet", "--devices", self.workload.devices_file, "--count", count,
                     *target.flags, *flags)

    def measure(self, target: Target, *flags: str) -> Sample:
        def busy_seconds() -> float:
            """Give or take a constant."""
            idle_ns = target.server.stats()["idle_ns"]
            return time.monotonic() - float(idle_ns) / 1e9

        before = busy_seconds()
        flood = self.flood([*target.flags, *flags], self._bench.seconds)
        return Sample(flood, min((busy_seconds() - before) / flood["seconds"], 1))

    @contextmanager
    def warm_musterd(self, driver: str, **config: Any) -> Iterator[Target]:
        with self.musterd(driver, **config) as target:
            # The supply sample takes a moment to settle on a fleet that is new to it.
            self.flood(target.flags, WARM_UP_SECONDS)
            yield target

    def run_musterd(self, driver: str, *flags: str, **config: Any) -> Sample:
        with self.warm_musterd(driver, **config) as target:
            return self.measure(target, *flags)

    def run_online(self, *flags: str, **config: Any) -> Sample:
        """Every check-in that matches draws an offer."""
        return self.run_musterd("dpdk", *flags, offer_budget=False, **config)


class TypedTraffic(Traffic):
    config = {"attributes": ATTRIBUTES}
    job_keys = {"percent": PERCENT}

    def _make_workload(self, jobs: int) -> TypedWorkload:
        return make_typed_workload(self._bench.folder, jobs)


def ranked_jobs(conditions: Sequence[str], **keys: object) -> list[object]:
    return [{"name": f"rank-{rank}", "priority": -rank, "demand": SEATS_PER_JOB,
             "total_round": ROUNDS_PER_JOB, "public_constraint": condition, "auto": True} | keys
            for rank, condition in enumerate(conditions)]


def submit(target: Target, jobs: Sequence[object]) -> None:
    """Many at once, so that they share commits and plans."""
    with ThreadPoolExecutor(SUBMITTERS) as pool:
        list(pool.map(partial(target.server.request, "POST", "/v1/jobs"), jobs))


def await_stats(target: Target, figure: Callable[[Any], Any], wanted: int) -> None:
    """Waits until a figure of /v1/stats has that value, for as long as it keeps moving."""
    last, moved = None, time.monotonic()
    while (now := figure(target.server.stats())) != wanted:
        if now != last:
            last, moved = now, time.monotonic()
        if time.monotonic() - moved > STUCK_SECONDS:
            raise Failure(f"musterd is stuck at {now:,} on its way to {wanted:,}")
        time.sleep(0.05)


def await_quiet(target: Target) -> None:
    """Waits until the slices that follow an event are over: nothing is committed, and the control
    thread has little to do."""
    commits, spent = None, 0.0
    while ((now := target.server.stats()["commits"]) != commits
           or control_seconds(target) - spent > QUIET_SECONDS / 10):
        commits, spent = now, control_seconds(target)
        time.sleep(QUIET_SECONDS)


def reload(bench: Bench, target: Target, **changes: object) -> None:
    path = bench.folder / "musterd" / "musterd.yaml"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    target.server.request("POST", "/v1/reload")


def resident_bytes(target: Target) -> int:
    status = Path(f"/proc/{target.server.process.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"(?:VmRSS|HugetlbPages):\s*(\d+)", status)))


def processor_seconds(target: Target) -> float:
    """Of all its threads, since it started. The clock's number is clock_getcpuclockid()'s."""
    return time.clock_gettime(~target.server.process.pid << 3 | 2)


def thread_seconds(thread: int) -> float:
    """Its processor time since it started."""
    return int(Path(f"/proc/{thread}/schedstat").read_text().split()[0]) / 1e9


def control_seconds(target: Target) -> float:
    """The processor time of the control thread, which is the main one."""
    return thread_seconds(target.server.process.pid)


def rates(samples: list[Sample]) -> list[float]:
    return [sample.rate for sample in samples]


def offer_shares(samples: list[Sample]) -> list[float]:
    return [100 * each.flood["replies"]["offer"] / each.flood["answered"] for each in samples]


def against_testpmd(muster: list[Sample], testpmd: list[Sample], **target: float) -> list[Figure]:
    sizes = {sample.flood["size"] for sample in muster + testpmd}
    if len(sizes) > 1:
        raise Failure(f"the runs do not compare: their check-ins had the sizes {sorted(sizes)}")
    return [
        Figure("musterd on memif", rates(muster), "check-ins/s"),
        Figure("testpmd 5tswap", rates(testpmd), "frames/s"),
        Figure("musterd / testpmd", ratios(rates(muster), rates(testpmd)), "", **target),
        Figure("worker busy", [100 * each.worker_busy for each in muster], "%"),
        Figure("generator busy, with musterd", [100 * each.flood["busy"] for each in muster], "%"),
        Figure("generator busy, with testpmd", [100 * each.flood["busy"] for each in testpmd], "%"),
    ]


def online_figures(muster: list[Sample], testpmd: list[Sample], at_least: float) -> list[Figure]:
    return [*against_testpmd(muster, testpmd, at_least=at_least),
            Figure("check-ins that drew an offer", offer_shares(muster), "%", at_least=50)]
