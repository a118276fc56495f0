"""Holds what a fleet was told, by the logs of `muster-gen fleet`, to what its server has stored."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from .server import Server
from .waiting import wait_until

# Seats and reports come all the time, so a fault meets some that are under way.
STEADY_JOB = {"name": "steady", "demand": 30000, "concurrency": 60, "reuse": True, "auto": True,
              "total_round": 1}


def fleet_events(*logs: Path) -> list[Any]:
    return [json.loads(line) for log in logs if log.exists()
            for line in log.read_text().split("\n")[:-1]]


def await_reports(log: Path, count: int = 5) -> None:
    """Of seats that this fleet takes only from now on."""
    start = len(fleet_events(log))

    def served() -> int:
        told = Counter(json.dumps(event | {"event": None}) for event in fleet_events(log)[start:])
        return sum(times > 1 for times in told.values())

    wait_until(lambda: served() >= count, f"new seats and reports in {log.name}")


def stored_events(node: Server) -> Counter[tuple[Any, ...]]:
    events: Counter[tuple[Any, ...]] = Counter()
    for job in node.ctl_json("job", "list")["jobs"]:
        for number in range(1, job["rounds_done"] + (job["state"] != "finished") + 1):
            for seat in node.ctl_json("round", "seats", job["name"], "--round", number)["seats"]:
                if job["state"] != "finished" and seat["state"] == "free" and not seat["attempt"]:
                    continue
                # No device drops out, so a second attempt at a seat would be a lost lease.
                assert (seat["state"], seat["attempt"]) == ("reported", 1), (job["name"], seat)
                events.update((event, job["id"], number, seat["seat"], 1, seat["device"])
                              for event in ("assign", "reported"))
    return events


def audit_fleet(node: Server, *logs: Path) -> None:
    """Pauses the steady job and lets the others finish. Then each seat and report that a device
    was told of must be stored, once and for that device, and no other."""
    wait_until(lambda: node.ctl("job", "pause", "steady", status=None).returncode == 0, "the pause")
    wait_until(lambda: all(job["state"] == "finished" or job["name"] == "steady"
                           for job in node.ctl_json("job", "list")["jobs"]), "every job")
    wait_until(lambda: all(seat["state"] in ("free", "reported") for seat in node.ctl_json(
        "round", "seats", "steady", "--round", 1)["seats"]), "the steady job's last reports")
    stored = stored_events(node)

    def told() -> Counter[tuple[Any, ...]]:
        return Counter(tuple(event[key] for key in (
            "event", "job", "round", "seat", "attempt", "device")) for event in fleet_events(*logs))

    wait_until(lambda: told() >= stored, "the last reports' answers")
    assert told() == stored
    print(f"audited {stored.total() // 2} seats")
