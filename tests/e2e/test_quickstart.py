"""tools/quickstart and tools/bench/run, on the build under test."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import DATA, ROOT, wait_until
from harness.programs import BUILD, plain_build_only

sys.path.insert(0, str(ROOT / "tools"))

from bench import capture, main as bench_main  # noqa: E402
from bench.capture import Framing  # noqa: E402
from bench.conditions import Devices  # noqa: E402
from bench.measure import Bench  # noqa: E402
from bench.scenarios import replay  # noqa: E402
from bench.traffic import Sample, online_figures  # noqa: E402
from launch.build import MUSTERD  # noqa: E402
from launch.command import Failure  # noqa: E402

SMALL = ["--count", "50000"]


class Tool:
    """A run with a temporary folder of its own, which it must leave empty."""

    def __init__(self, folder, name, *arguments, stderr=subprocess.PIPE):
        self.scratch = folder / "scratch"
        self.scratch.mkdir(exist_ok=True)
        self.process = subprocess.Popen(
            [sys.executable, ROOT / "tools" / name, *arguments], text=True, cwd=self.scratch,
            env=os.environ | {"MUSTER_BUILD": str(BUILD), "TMPDIR": str(self.scratch)},
            stdout=subprocess.PIPE, stderr=stderr)

    def children(self):
        pid = self.process.pid
        return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]

    def wait(self, *statuses):
        try:
            self.stdout, self.stderr = self.process.communicate(timeout=240)
        finally:
            self.process.kill()
        assert self.process.returncode in statuses, self.stderr
        assert "Traceback" not in (self.stderr or "")
        assert list(self.scratch.iterdir()) == []
        return self


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def jobs_file(folder, *jobs):
    (folder / "jobs.json").write_text(json.dumps(jobs))
    return folder / "jobs.json"


def start_endless_run(folder):
    jobs = jobs_file(folder, {"name": "never", "demand": 1, "public_constraint": {"ram": 999}})
    tool = Tool(folder, "quickstart", "--jobs", jobs, *SMALL)
    assert any("jobs 0/1" in line for line in tool.process.stderr)
    assert len(tool.children()) == 2
    return tool


@pytest.mark.parametrize("flags, mode, devices", [
    ([], "online", 1_000_000), (["--mode", "offline", *SMALL], "offline", 50_000)])
def test_the_synthetic_fleet_finishes_the_example_jobs(tmp_path, flags, mode, devices):
    results = json.loads(Tool(tmp_path, "quickstart", "--json", *flags).wait(0).stdout)
    assert (results["finished"], results["mode"], results["devices"]) == (True, mode, devices)
    assert len(results["jobs"]) == 5
    for job in results["jobs"]:
        assert job["rounds_done"] == job["total_round"]
        assert job["devices"] > 0 and job["completion_time"] > 0


@pytest.mark.skipif(not DATA.exists(), reason=f"{DATA} is absent")
def test_real_devices_finish_real_jobs(tmp_path):
    tool = Tool(tmp_path, "quickstart", "--devices", DATA / "devices.csv",
                "--jobs", DATA / "jobs.yaml", *SMALL).wait(0)
    assert len(re.findall(r"^profile-\d +3/3 +[\d,]+ +[\d.]+ s$", tool.stdout, re.M)) == 10
    assert re.search(r"a second.*\nlatency +p50 .*\ndrops +\d", tool.stdout)


def test_a_catalogue_with_typed_columns_and_labels_is_played(tmp_path):
    (tmp_path / "catalogue.csv").write_text(
        'app,abis,memory,screen\n3.10,arm64-v8a;x86,3072-4096MB,"1,080x2,400"\n3.9,x86,4GB,720\n')
    jobs = jobs_file(tmp_path, {"name": "job", "demand": 5,
                                "public_constraint": {"app": "3.10", "abis": ["x86"]}})
    tool = Tool(tmp_path, "quickstart", "--devices", tmp_path / "catalogue.csv", "--jobs", jobs,
                "--attributes", "app:version,abis:tags", *SMALL).wait(0)
    assert re.search(r"^job +1/1 +5 ", tool.stdout, re.M)


def test_jobs_without_auto_or_an_end_are_driven_under_a_live_line(tmp_path):
    jobs = jobs_file(tmp_path, {"name": "manual", "demand": 5, "total_round": 2},
                     {"name": "endless", "demand": 5})
    screen, terminal = pty.openpty()
    tool = Tool(tmp_path, "quickstart", "--jobs", jobs, *SMALL, stderr=terminal).wait(0)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert re.match(rb"(\r[^\n]* check-ins [^\n]*\x1b\[K)+$", shown.read(65536))
    assert re.search(r"^manual +2/2 +10 .*\nendless +1/1 +5 ", tool.stdout, re.M)


def test_a_job_that_cannot_finish_is_a_failure_with_its_reason(tmp_path):
    jobs = jobs_file(tmp_path, {"name": "huge", "demand": 1, "public_constraint": {"ram": 999}})
    tool = Tool(tmp_path, "quickstart", "--jobs", jobs, "--patience", "1", *SMALL).wait(1)
    assert re.search(r"^huge +0/1 +0 +unfinished$", tool.stdout, re.M)
    assert re.search(r"huge did not finish.*ram", tool.stderr)


@pytest.mark.parametrize("flag, text, complaint", [
    ("--devices", "ram,cpu_f\n4,8\n4,8,9\n", "input:3"),
    ("--devices", "ram,cpu_f\n4GB,8\n4,fast\n", 'input:3: cpu_f: "fast"'),
    ("--jobs", "name: job\ndemnad: 3\n", "input:2"),
    ("--jobs", "name: job\ndemand: 3\npublic_constraint: {gpu: 1}\n", "gpu"),
    ("--jobs", "name: job\ndemand: 3\nconfirm: owner\n", "confirm"),
    ("--mode", "", "invalid choice"),
])
def test_bad_input_is_explained(tmp_path, flag, text, complaint):
    (tmp_path / "input").write_text(text)
    tool = Tool(tmp_path, "quickstart", flag, tmp_path / "input", *SMALL)
    assert complaint in tool.wait(2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing_behind(tmp_path, number):
    tool = start_endless_run(tmp_path)
    children = tool.children()
    tool.process.send_signal(number)
    tool.wait(128 + number)
    assert not any(map(is_running, children))


def test_a_killed_run_takes_its_programs_along(tmp_path):
    tool = start_endless_run(tmp_path)
    children = tool.children()
    tool.process.kill()
    tool.process.communicate()
    wait_until(lambda: not any(map(is_running, children)), "musterd and muster-gen to end")


@pytest.mark.parametrize("index, name", enumerate(["musterd", "muster-gen"]))
def test_a_program_that_dies_is_a_failure(tmp_path, index, name):
    tool = start_endless_run(tmp_path)
    os.kill(tool.children()[index], signal.SIGKILL)
    assert f"{name} was killed" in tool.wait(1).stderr


def flood(rate, offers=0):
    return Sample({"rate": rate, "size": 80, "busy": 0.5, "answered": 200,
                   "replies": {"offer": offers}})


@pytest.mark.parametrize("target, verdict, status", [(0.25, "met", 0), (0.3, "MISSED", 1)])
def test_a_benchmark_sets_each_figure_beside_its_baseline(monkeypatch, capsys, target, verdict,
                                                          status):
    """The pairs' ratios are 0.1, 0.25 and 0.9. That of the medians would be 0.5, and pass both."""
    figures = online_figures([flood(100, 120), flood(500, 180), flood(900, 190)],
                             [flood(1000), flood(2000), flood(1000)], at_least=target)
    scenario = SimpleNamespace(PROGRAMS=[], run=lambda bench: figures)
    monkeypatch.setattr(bench_main, "find_scenarios", lambda: {"known": scenario})
    monkeypatch.setattr(bench_main, "build", lambda *programs: None)
    monkeypatch.setattr(sys, "argv", ["run", "known"])

    assert bench_main.main() == status
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert rows[1:4] == ["musterd on memif 500 check-ins/s 100 to 900",
                         "testpmd 5tswap 1,000 frames/s 1,000 to 2,000",
                         f"musterd / testpmd 0.250 0.100 to 0.900 at least {target} {verdict}"]
    assert "check-ins that drew an offer 90.0 % 60.0 to 95.0 at least 50 met" in rows


def test_a_benchmarks_runs_take_turns_and_keep_their_own_results(tmp_path):
    turns = count(1)
    bench = Bench(tmp_path, pairs=3, seconds=1, leases=0, jobs=0, parts=[], baseline=None)
    first, second = bench.interleave(lambda: next(turns), lambda: -next(turns))
    assert (first, second) == ([1, 4, 5], [-2, -3, -6])


@plain_build_only
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the benchmarks need two cores")
def test_a_benchmark_loads_musterd_and_its_baseline(tmp_path):
    """Its workload is drawn so that nine devices in ten fit a job. A busy machine misses the
    target, with status 1."""
    tool = Tool(tmp_path, "bench/run", "online", "--json", "--pairs", "1", "--seconds", "0.3")
    listed = json.loads(tool.wait(0, 1).stdout)["scenarios"]["online"]
    figures = {figure["name"]: figure["value"] for figure in listed}
    assert figures["musterd on memif"] > 0 and figures["testpmd 5tswap"] > 0
    assert 85 < figures["check-ins that drew an offer"] < 95


@plain_build_only
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the benchmarks need two cores")
def test_replay_fails_unless_each_frame_draws_the_reply_that_is_due(tmp_path, monkeypatch):
    bench = Bench(tmp_path, pairs=1, seconds=0.2, leases=0, jobs=0, parts=[], baseline=None)
    rows = [[float(row % 4)] for row in range(replay.FRAMES)]
    load = replay.Load("quarter", Devices(["ram"], rows), ["@ram:[3 +inf]"], 0.25)

    def rate(load):
        return replay.Replay(bench, load, Framing(vlan=True, rare_share=0.1)).musterd_rate(MUSTERD)

    assert rate(load) > 0
    with pytest.raises(Failure, match="should draw OFFER"):
        rate(replace(load, offered_share=0.3))
    monkeypatch.setattr(capture, "checksum", lambda data: b"no")
    with pytest.raises(Failure, match="'checksum': [1-9]"):
        rate(load)


def test_an_unknown_scenario_is_refused(tmp_path):
    assert "choose from" in Tool(tmp_path, "bench/run", "onlin").wait(2).stderr
