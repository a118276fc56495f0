"""muster-sim takes jobs with percent, series and failures to an end, or says why it cannot."""

import json
from pathlib import Path
from typing import Any

import pytest

from harness import run

pytestmark = pytest.mark.parametrize("mode", ["online", "offline"])


def simulate(folder: Path, mode: str, jobs: Any, *flags: object,
             status: int = 0) -> tuple[Any, str]:
    (folder / "jobs.json").write_text(json.dumps(jobs))
    process = run("muster-sim", "--jobs", folder / "jobs.json", "--mode", mode, "--json", *flags,
                  status=status)
    return json.loads(process.stdout)[0], process.stderr


def steady_fleet(folder: Path, devices: int) -> tuple[str, Path]:
    (folder / "trace.csv").write_text(f"time,stay,copies\n0,600,{devices}\n")
    return "--trace", folder / "trace.csv"


def test_a_tenth_of_the_fleet_takes_ten_times_the_arrivals(tmp_path: Path, mode: str) -> None:
    result, _ = simulate(tmp_path, mode, {"demand": 400, "work": 0, "percent": 10}, "--rate", 5)
    assert result["jobs"][0]["share"] == 0.1
    assert result["arrivals"] == pytest.approx(4000, rel=0.2)


def test_a_series_uses_each_device_as_often_as_it_may(tmp_path: Path, mode: str) -> None:
    job = {"name": "train", "demand": 5, "work": 1, "max_participation": 2}
    fleet = steady_fleet(tmp_path, 5)
    result, _ = simulate(tmp_path, mode, job | {"rounds": 2}, *fleet)
    assert result["jobs"][0]["seats_taken"] == 10
    _, said = simulate(tmp_path, mode, job | {"rounds": 3}, *fleet, status=1)
    assert "train did 2 of its 3 rounds" in said and "the series train only 2 times" in said


def test_quotas_hold(tmp_path: Path, mode: str) -> None:
    config = tmp_path / "musterd.yaml"
    config.write_text("tenants: {lab: {max_leases: 2, max_priority: 5}}")
    job = {"demand": 10, "work": 10, "exec_timeout": 100}
    jobs = [job | {"name": "held", "tenant": "lab"}, job | {"name": "free"}]
    flags = *steady_fleet(tmp_path, 30), "--config", config
    held, free = simulate(tmp_path, mode, jobs, *flags)[0]["jobs"]
    assert 50 <= held["jct"] < 60 and free["jct"] < 20

    (tmp_path / "jobs.json").write_text(json.dumps(jobs[0] | {"priority": 6}))
    assert "max_priority is 5" in run("muster-sim", "--jobs", tmp_path / "jobs.json", *flags,
                                      status=2).stderr


def test_each_stuck_job_gets_its_own_reason(tmp_path: Path, mode: str) -> None:
    jobs = [{"name": "train", "demand": 5, "work": 1, "rounds": 2, "min_separation": 1},
            {"name": "test", "demand": 1, "arrival": 200, "exclude": ["train"]}]
    _, said = simulate(tmp_path, mode, jobs, *steady_fleet(tmp_path, 5), status=1)
    train, test = said.splitlines()
    assert "train did 1 of its 2 rounds" in train and "sits out 1 round" in train
    assert "test did 0 of its 1 rounds" in test and "a series that it excludes: train" in test


def test_a_run_ends_when_only_paused_jobs_are_left(tmp_path: Path, mode: str) -> None:
    jobs = [{"name": "broken", "demand": 50, "rounds": 99, "max_failures": 3},
            {"name": "held", "demand": 1, "paused": True},
            {"name": "later", "demand": 1, "arrival": 100, "max_attempts": 50}]
    result, said = simulate(tmp_path, mode, jobs, "--rate", 5, "--failure", 0.5, status=1)
    assert [job["jct"] is not None for job in result["jobs"]] == [False, False, True]
    assert result["arrivals"] < 1000
    assert "broken did 0 of its 99 rounds before it was paused" in said
    assert "max_failures is 3" in said and "held did 0 of its 1 rounds" in said


def test_skip_failed_finishes_rounds_that_would_fail(tmp_path: Path, mode: str) -> None:
    job = {"demand": 20, "rounds": 2, "work": 1, "max_attempts": 1}
    flags = (*steady_fleet(tmp_path, 40), "--failure", 0.7)
    result, _ = simulate(tmp_path, mode, job | {"skip_failed": True}, *flags)
    assert result["jobs"][0]["jct"] is not None
    _, said = simulate(tmp_path, mode, job, *flags, status=1)
    assert "of its rounds failed" in said
