"""An urgent job takes the seats of a preemptible one. tests/sched/core/place has the rules."""

from pathlib import Path
from typing import Callable

import pytest

from harness import Server, wait_until
from harness.package import muster
from harness.scheduling import MODES, QUICK
from test_sim_limits import simulate

pytestmark = pytest.mark.parametrize("mode", MODES)


def test_a_device_changes_over_at_its_next_ping(musterd: Callable[..., Server], mode: str) -> None:
    server = musterd(**QUICK, mode=mode)
    server.api.open("batch", demand=1, exec_timeout="1h", heartbeat_timeout=4, max_attempts=1)
    server.ctl("job", "update", "batch", "preemptible=yes")
    device = muster.Device(server.address, id=1, public={"ram": 1})
    task = device.join(timeout=30)
    cursor = server.api.get("/v1/jobs/batch/rounds/1/changes?timeout=0")["cursor"]
    urgent = server.api.open("urgent", demand=1, priority=1)
    [seat] = server.api.get(f"/v1/jobs/batch/rounds/1/changes?after={cursor}")["seats"]
    assert (seat["state"], seat["reason"], seat["attempt"]) == ("free", "preempted", 0)
    assert "preempted" in server.ctl("round", "seats", "batch").stdout
    assert wait_until(lambda: task.lost, "the next ping") == "preempted"
    with device.join(timeout=30) as task:
        assert task.job == urgent["id"]
    with device.join(timeout=30) as task:
        assert (task.round, task.attempt) == (1, 1)
    assert server.api.round("batch")["state"] == "done"
    assert 'seat_events_total{event="preempted"} 1\n' in server.api.request("GET", "/metrics").text


@pytest.mark.parametrize("stay", [5, 600])
def test_the_simulators_devices_learn_of_it(tmp_path: Path, mode: str, stay: int) -> None:
    (tmp_path / "trace.csv").write_text(f"time,stay,copies\n0,{stay},10\n4000,600,10\n")
    batch = {"name": "batch", "demand": 10, "work": 3600, "exec_timeout": "1d"}
    urgent = {"name": "urgent", "demand": 4, "work": 1, "priority": 1, "arrival": 100}

    def time_of_urgent(preemptible: bool) -> float:
        result, _ = simulate(tmp_path, mode, [batch | {"preemptible": preemptible}, urgent],
                             "--trace", tmp_path / "trace.csv")
        return float(result["jobs"][1]["jct"])

    assert time_of_urgent(True) < 60 and time_of_urgent(False) > 1000
