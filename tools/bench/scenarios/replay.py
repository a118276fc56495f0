"""A worker alone, fed from memory by DPDK's pcap port: the cost of each check-in"""

import re
import shutil
import time
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from operator import or_
from pathlib import Path
from typing import Any, Callable, Optional

from bench.capture import LISTEN, Framing, write_capture
from bench.conditions import Devices, draw_conditions, random_devices, read_devices
from bench.measure import Bench, Figure, ratios
from bench.traffic import (Target, free_udp_address, ranked_jobs, start_testpmd, submit,
                           thread_seconds, two_cpus)
from bench.workload import JOBS, make_workload
from launch.build import MUSTERD
from launch.child import Child
from launch.command import Failure
from launch.server import Server, serving

PROGRAMS = [MUSTERD]

# For each worker. The port keeps each frame in a buffer of the pool that it receives into.
FRAMES = 3_000

MAIN_PARTS = ("idle", "online", "online-10k")
MEASURES = ("time", "two-workers", "instructions")
WARM_UP_SECONDS = 0.2

# In an uncompressed callgrind profile: the function, how often, and all that those calls ran.
CALL_TO_PORT = re.compile(
    r"cob=.*librte_net_.*\n(?:cf[il]=.*\n)?cfn=(.*)\ncalls=(\d+).*\n\d+ (\d+)")


@dataclass(frozen=True)
class Load:
    name: str  # parts whose loads have the same name share a store
    devices: Devices  # FRAMES of them
    conditions: list[str]  # of the open jobs, best rank first
    offered_share: float  # of the devices


@dataclass(frozen=True)
class Instructions:
    total: float
    outside_dpdk: float


def boxes_load(folder: Path, jobs: int) -> Load:
    """The memif scenarios' jobs, and the first of their devices."""
    workload = make_workload(folder, jobs=jobs)
    return Load(f"boxes-{jobs}", read_devices(workload.devices_file, FRAMES), workload.conditions,
                (workload.matched % (1 << FRAMES)).bit_count() / FRAMES)


def random_load(name: str, devices: Devices, or_not: bool = False) -> Load:
    conditions = draw_conditions(devices, or_not)
    return Load(name, devices, [each.text for each in conditions],
                reduce(or_, (each.fits for each in conditions)).bit_count() / FRAMES)


def threads_named(process: Child, pattern: str) -> list[int]:
    """In the order of their names."""
    names = {path.read_text().strip(): int(path.parent.name)
             for path in Path(f"/proc/{process.pid}/task").glob("*/comm")}
    return [names[name] for name in sorted(names) if re.fullmatch(pattern, name)]


def read_profile(profile: str, burst: int) -> Instructions:
    """Of the worker's thread. It calls the port to receive once a burst, and at least as often to
    send. Neither function has a name in Debian's library."""
    calls: Counter[str] = Counter()
    in_port = 0
    for function, count, cost in CALL_TO_PORT.findall(profile):
        calls[function] += int(count)
        in_port += int(cost)
    if len(calls) != 2:
        raise Failure(f"callgrind saw the worker call {len(calls)} of the port's functions, not 2")
    total = int(re.findall(r"^totals: (\d+)", profile, re.MULTILINE)[0])
    checkins = min(calls.values()) * burst
    return Instructions(total / checkins, (total - in_port) / checkins)


class Replay:
    """One kind of traffic. Every run starts its own process."""

    def __init__(self, bench: Bench, load: Load, framing: Framing) -> None:
        self._bench = bench
        self._load = load
        self._cpus = two_cpus()
        self._captures = [bench.folder / f"queue-{queue}.pcap" for queue in range(2)]
        for path in self._captures:
            write_capture(path, framing, load.devices.attributes, load.devices.rows)
        self._config: dict[str, object] = {"attributes": load.devices.attributes, "auth": "none",
                                           "offer_budget": False}
        self._folder = bench.folder / load.name
        if not self._folder.exists():
            self._open_jobs()

    def _folder_of(self, program: Path) -> Path:
        return self._folder / ("baseline" if program == self._bench.baseline else "musterd")

    def _open_jobs(self) -> None:
        """The baseline, if any, fills the store. This build gets a copy, which it may migrate."""
        self._folder.mkdir()
        program = self._bench.baseline or MUSTERD
        with serving(self._folder_of(program), {**self._config, "listen": free_udp_address()},
                     musterd=program) as server:
            submit(Target(server, []), ranked_jobs(self._load.conditions))
        if program != MUSTERD:
            shutil.copytree(self._folder_of(program), self._folder_of(MUSTERD))

    def _vdev(self, queues: int) -> str:
        files = ",".join(f"rx_pcap={path}" for path in self._captures[:queues])
        return f"--vdev=net_pcap0,{files},infinite_rx=1"

    def _musterd(self, program: Path, workers: int, *prefix: str,
                 **config: object) -> AbstractContextManager[Server]:
        dataplane = {"driver": "dpdk", "cpus": self._cpus[-workers:],
                     "eal": f"--no-huge {self._vdev(workers)}"}
        config = {**self._config, **config, "listen": LISTEN, "dataplane": dataplane}
        return serving(self._folder_of(program), config, prefix, program)

    def _check_replies(self, before: Any, after: Any) -> None:
        """Or a server that dropped the frames, or matched wrongly, would look fast."""
        received, sent = (after[key] - before[key] for key in ("received", "sent"))
        offers, waits = (after["replies"][kind] - before["replies"][kind]
                         for kind in ("offer", "wait"))
        due = self._load.offered_share * received
        # The counters are read while the workers run, and the run ends midway through the file.
        slack = 200 + received / 500
        if (received < FRAMES or any(after["dropped"].values()) or abs(offers - due) > slack
                or abs(offers + waits - received) > slack or abs(sent - received) > slack):
            raise Failure(f"of {received:,} frames, {due:,.0f} should draw OFFER and the rest "
                          f"WAIT, but musterd sent {sent:,} replies: {offers:,} OFFER and "
                          f"{waits:,} WAIT. It dropped {after['dropped']}")

    def musterd_rate(self, program: Path, workers: int = 1) -> float:
        """Check-ins for each second of a worker's processor time, summed over the workers."""
        with self._musterd(program, workers) as server:
            time.sleep(WARM_UP_SECONDS)
            threads = threads_named(server.process, r"worker-\d")
            before, started = server.stats(), list(map(thread_seconds, threads))
            time.sleep(self._bench.seconds)
            after, ended = server.stats(), list(map(thread_seconds, threads))
        self._check_replies(before, after)
        return float(sum((last["checkins"] - first["checkins"]) / (end - start)
                         for first, last, start, end in zip(before["workers"], after["workers"],
                                                            started, ended, strict=True)))

    def testpmd_rate(self) -> float:
        """Its forwarding thread sleeps until the port starts, and it counts until it is stopped."""
        with start_testpmd(self._cpus[-1], self._vdev(1)) as reflector:
            reflector.await_line("Port statistics")
            [thread] = threads_named(reflector, r".*worker-?1")
            time.sleep(self._bench.seconds)
            seconds = thread_seconds(thread)
            return int(re.findall(r"TX-packets: (\d+)", reflector.stop())[-1]) / seconds

    def instructions(self, program: Path) -> Instructions:
        """All that the worker's thread runs."""
        folder = self._bench.folder / "profiles"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with self._musterd(
                program, 1, "valgrind", "--tool=callgrind", "--fair-sched=yes",
                "--instr-atstart=no", "--separate-threads=yes", "--compress-strings=no",
                "--compress-pos=no", f"--callgrind-out-file={folder}/profile",
                tick="1h") as server:
            with Child("callgrind_control", "--instr=on", server.process.pid) as switch:
                switch.wait()
            before = server.stats()
            time.sleep(1)
            after = server.stats()
        self._check_replies(before, after)
        profiles = (path.read_text() for path in folder.iterdir())
        # The port fills every burst.
        return read_profile(next((each for each in profiles if "dpdk_receive" in each), ""),
                            round(after["received"] / after["polls"]))


def nanoseconds(name: str, rates: list[float]) -> Figure:
    return Figure(name, [1e9 / rate for rate in rates], "ns")


def timed(bench: Bench, replay: Replay, wanted: list[str], speed_up: float) -> list[Figure]:
    runs: dict[str, Callable[[], float]] = {"musterd": partial(replay.musterd_rate, MUSTERD)}
    if "time" in wanted:
        runs["testpmd"] = replay.testpmd_rate
        if bench.baseline is not None:
            runs["baseline"] = partial(replay.musterd_rate, bench.baseline)
    if "two-workers" in wanted:
        runs["two workers"] = partial(replay.musterd_rate, MUSTERD, 2)
    rates = dict(zip(runs, bench.interleave(*runs.values())))
    comparisons: list[tuple[str, str, Optional[float]]] = [
        ("musterd", "testpmd", None), ("musterd", "baseline", speed_up),
        ("two workers", "musterd", 1.8)]
    return [*(nanoseconds(name, each) for name, each in rates.items()),
            *(Figure(f"{over} / {under}, in rate", ratios(rates[over], rates[under]),
                     at_least=target)
              for over, under, target in comparisons if over in rates and under in rates)]


def counted(bench: Bench, replay: Replay) -> list[Figure]:
    figures = []
    for name, program in ("musterd", MUSTERD), ("baseline", bench.baseline):
        if program is not None:
            count = replay.instructions(program)
            figures += [Figure(name, [count.total], "instructions"),
                        Figure(f"{name}, outside DPDK", [count.outside_dpdk], "instructions")]
    return figures


def list_parts(bench: Bench) -> list[tuple[str, Callable[[], Load], Framing]]:
    """A load is made when a part first needs it."""
    online = cache(partial(boxes_load, bench.folder, JOBS))
    main: list[Callable[[], Load]] = [lambda: Load("idle", online().devices, [], 0), online,
                                      cache(partial(boxes_load, bench.folder, 10_000))]
    parts = [(name, load, Framing(ipv6)) for name, load in zip(MAIN_PARTS, main)
             for ipv6 in (False, True)]
    parts += [("random", lambda: random_load("random", online().devices), Framing()),
              ("or-not", lambda: random_load("or-not", online().devices, or_not=True), Framing()),
              ("16-attributes", lambda: random_load("wide", random_devices(16, FRAMES)), Framing()),
              ("vlan", online, Framing(vlan=True)),
              ("mixed", online, Framing(rare_share=0.1))]
    if bench.devices is not None:
        devices = read_devices(bench.devices, FRAMES)
        parts.append(("devices", partial(random_load, "file", devices), Framing()))
    return parts


def run(bench: Bench) -> list[Figure]:
    figures = []
    for name, make_load, framing in list_parts(bench):
        family = "ipv6" if framing.ipv6 else "ipv4"
        wanted = [measure for measure in MEASURES if bench.wants(name, family, measure)
                  and (measure != "two-workers" or name in MAIN_PARTS)]
        if not wanted:
            continue
        load = make_load()
        replay = Replay(bench, load, framing)
        found = [Figure("devices that fit a job", [100 * load.offered_share], "%")]
        if wanted != ["instructions"]:
            found += timed(bench, replay, wanted, 1.4 if name in MAIN_PARTS else 1)
        if "instructions" in wanted:
            found += counted(bench, replay)
        figures += [replace(each, name=f"{name}, {family}: {each.name}") for each in found]
    return figures
