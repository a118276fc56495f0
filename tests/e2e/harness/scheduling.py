"""What the tests of scheduling share: quick settings, fleets, and ways to watch rounds."""

import time
from itertools import count
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from .programs import BUILD, Process
from .server import Server
from .waiting import wait_until

MODES = ["online", "offline"]

# Nothing lapses by itself, so a slow machine changes no outcome.
QUICK: dict[str, Any] = {
    "tick": "20ms", "pacing": {"wanted": "50ms", "idle": "100ms"},
    "hold_timeout": "10m", "offer_ttl": "1m", "waiting_room": {"capacity": 65536, "ttl": "10m"},
}

_seeds = count(1)


def puppet(name: str = "punch", **options: object) -> dict[str, object]:
    """An item of `policies` that loads tests/sched/core/puppet.c: punch, judy or dated."""
    return {"load": str(BUILD / "tests/sched/core" / f"{name}.so"), **options}


def devices_file(path: Path, rows: Sequence[Mapping[str, float]]) -> Path:
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    path.write_text("\n".join(lines) + "\n")
    return path


def add_devices(server: Server, number: int, work: str = "1h", **attributes: float) -> Process:
    """Starts so many new devices, all alike."""
    seed = next(_seeds)
    path = devices_file(server.folder / f"fleet-{seed}.csv", [attributes or {"ram": 1}])
    return server.gen("fleet", "--devices", path, "--count", number, "--seed", seed,
                      "--work", work, "--duration", "5m")


def await_fleet(server: Server, number: int) -> None:
    wait_until(lambda: server.api.stats()["live_devices"] == number, f"{number} live devices")


def in_use(server: Server, job: str) -> int:
    shown = server.api.round(job)
    return int(shown["binding"] + shown["held"] + shown["running"])


def await_round(server: Server, job: str, **expected: object) -> None:
    """Until the job's first round shows these values."""
    wait_until(lambda: expected.items() <= server.api.round(job).items(), f"{job}: {expected}")


def assert_stays(measure: Callable[[], object], expected: object) -> None:
    """For some fifteen ticks, in which every free device checks in again."""
    for _ in range(10):
        assert measure() == expected
        time.sleep(0.03)


def causes(server: Server, job: str) -> dict[str, str]:
    """Why `musterctl job explain` says that it waits."""
    return {reason["cause"]: reason["text"]
            for reason in server.ctl_json("job", "explain", job)["reasons"]}


TYPED_ATTRIBUTES = ["ram", {"name": "country", "type": "text"}, {"name": "app", "type": "version"},
                    {"name": "abis", "type": "tags"}]


def check_typed_jobs(owner: Server, entrance: Server) -> None:
    """Jobs go to `owner`, and devices to `entrance`. Both have TYPED_ATTRIBUTES."""
    countries = " | ".join([f"C{number}" for number in range(59)] + ['"Côte d\'Ivoire"'])
    conditions = {"recent": "@app:[8.10 +inf]",
                  "places": f"@country:{{{countries}}} | @abis:{{x86 | x86_64 | riscv64}}"}
    ids = {name: owner.api.open(name, demand=9, public_constraint=condition)["id"]
           for name, condition in conditions.items()}
    unfit = entrance.device(99, app="8.9", country="C59", abis="arm64-v8a,mips")
    fit = [("recent", {"app": "8.10"}), ("recent", {"app": "8.10.2"}),
           ("places", {"app": "8.9", "country": "c58"}), ("places", {"country": "CÔTE D'IVOIRE"}),
           ("places", {"country": "C59", "abis": "arm64-v8a,X86"})]
    for number, (name, attributes) in enumerate(fit, 1):
        assert unfit.checkin()["reply"] == "wait"
        assert entrance.device(number, **attributes).join()["job"] == ids[name]
    assert unfit.checkin()["reply"] == "wait"
    assert [owner.api.round(name)["running"] for name in ids] == [2, 3]
