"""musterctl trace record, its replay by muster-sim, and whether that replay tells the truth."""

import csv
import shlex
import signal
import time
from pathlib import Path
from typing import Any, Callable

import pytest
import yaml

from harness import Process, Server, run_json, wait_until

Musterd = Callable[..., Server]

TYPED = {"app": "version", "country": "text", "abis": "tags"}
BRISK = {"tick": "20ms", "pacing": {"wanted": "20ms", "idle": "100ms"}}


def write_csv(path: Path, rows: list[dict[str, float]]) -> Path:
    with path.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def start_fleet(server: Server, rows: list[dict[str, float]], *flags: object) -> Process:
    devices = write_csv(server.folder / "fleet.csv", rows)
    fleet = server.gen("fleet", "--devices", devices, "--count", len(rows), "--duration", "2m",
                       *flags)
    wait_until(lambda: server.api.stats()["live_devices"] == len(rows), "the fleet")
    return fleet


def completion_time(server: Server, name: str) -> float:
    return float(wait_until(lambda: server.api.job(name)["completion_time"], f"{name} to finish"))


def completion_times(stack: Any) -> dict[str, float]:
    return {job["name"]: job["jct"] for job in stack["jobs"]}


class Recording:
    """Has begun when it is made. stop() gives it `summary`, `rows` and `jobs`."""

    def __init__(self, server: Server) -> None:
        self.folder = server.folder / "my trace"
        self.process = server.spawn("musterctl", "trace", "record", self.folder, "--json",
                                    "--api", server.api.address)
        wait_until(lambda: "Recording" in self.process.stderr, "the recording to begin")

    def stop(self, how: int = signal.SIGINT) -> "Recording":
        self.process.signal(how)
        return self.wait()

    def wait(self, status: int = 0) -> "Recording":
        self.summary = self.process.json(status)
        with (self.folder / "devices.csv").open() as file:
            self.rows = [{key: cell if key in TYPED else float(cell)
                          for key, cell in row.items() if cell}
                         for row in csv.DictReader(file)]
        jobs = yaml.safe_load((self.folder / "jobs.yaml").read_text()) or []
        self.jobs = {job.pop("name"): job for job in jobs}
        return self

    def replay(self, status: int | None = 0) -> Any:
        [stack] = run_json(*shlex.split(self.summary["command"]), status=status)
        return stack


def test_a_recording_has_the_fleet_the_jobs_and_the_settings(musterd: Musterd) -> None:
    server = musterd(attributes=["ram", "battery"], mode="offline",
                     policies=[{"name": "irs", "scope": "round"}, "gang"], **BRISK)
    start_fleet(server, [{"ram": 2, "sample_ms": 30}, {"ram": 8.1, "sample_ms": 10}] * 10,
                "--work", "200ms")
    recording = Recording(server)
    server.api.submit("all", demand=20, total_round=6, auto=True, payload="a secret")
    server.api.submit("big", demand=4, total_round=2, auto=True, gang_size=2,
                      public_constraint="@ram:[8.1 +inf]")
    completion_time(server, "all")
    completion_time(server, "big")
    # Leaves the replay some room, should it take longer.
    time.sleep(1)
    recording.stop()

    elapsed = recording.summary["elapsed"]
    assert recording.summary["warnings"] == []
    assert sorted(row["ram"] for row in recording.rows) == [2] * 10 + [8.1] * 10
    for row in recording.rows:
        assert row["time"] <= 0 and row["copies"] == 1 and "battery" not in row
        assert row["time"] + row["stay"] == pytest.approx(elapsed, abs=0.002)
    slow, fast = ([row["sample_ms"] for row in recording.rows if row["ram"] == ram]
                  for ram in (2, 8.1))
    assert min(slow) > max(fast)

    assert 0 <= recording.jobs["all"].pop("arrival") <= recording.jobs["big"]["arrival"] < elapsed
    assert 0.1 < recording.jobs["all"].pop("work") < 0.5
    assert recording.jobs["all"] == {"demand": 20, "total_round": 6}
    assert recording.jobs["big"]["gang_size"] == 2

    stack = recording.replay()
    assert stack["policies"] == "irs:scope=round,gang"
    assert {job["name"]: job["share"] for job in stack["jobs"]} == {"all": 1, "big": 0.5}
    assert stack["mean_jct"] > 0


def test_versions_and_the_texts_that_jobs_name_are_recorded(musterd: Musterd) -> None:
    server = musterd(attributes=[{"name": name, "type": kind} for name, kind in TYPED.items()],
                     **BRISK)
    rows: Any = [{"app": "3.10", "country": '=a, "b"', "abis": "x86;mips"},
                 {"app": "3.1", "country": "de", "abis": "x86"},
                 {"app": "3.10.1", "country": "US", "abis": "x86"},
                 {"app": "4.0", "country": "DE", "abis": "mips"}]
    start_fleet(server, rows, "--work", "1ms")
    server.api.submit("earlier", demand=1, series="old")
    server.api.submit("train", demand=1, series="new")
    recording = Recording(server)
    server.api.put("/v1/jobs/train/rounds/1")
    server.api.submit("job", demand=1, auto=True, exclude=["old"], total_round=1,
                      public_constraint={"app": "3.10", "country": ["DE", '=a, "b"'],
                                         "abis": ["x86"]})
    server.api.submit("test", demand=1, auto=True, exclude=["old", "new"], total_round=1)
    completion_time(server, "job")
    recording.stop()

    assert sorted((row["app"], row.get("country"), row.get("abis")) for row in recording.rows) == [
        ("3.1", "DE", "x86"), ("3.10", ' =a, "b"', "x86"), ("3.10.1", None, "x86"),
        ("4", "DE", None)]
    assert [job.get("exclude") for job in recording.jobs.values()] == [None, None, ["new"]]
    assert "only their hashes" in recording.summary["warnings"][-1]
    assert [job["share"] for job in recording.replay(status=None)["jobs"]] == [1, 0.25, 1]


def test_jobs_are_saved_with_what_was_left_of_them(server: Server) -> None:
    def end_rounds(name: str, *numbers: int) -> None:
        for number in numbers:
            server.api.put(f"/v1/jobs/{name}/rounds/{number}")
            server.api.delete(f"/v1/jobs/{name}/rounds/{number}")

    server.api.open("half", demand=5, total_round=1)
    for device in (server.device(1, ram=4), server.device(2, ram=4)):
        device.report(device.take_seat()["lease"])
    for name, rounds in (("over", 2), ("midway", 7), ("endless", None), ("quitter", 9)):
        server.api.submit(name, demand=3, total_round=rounds)
        end_rounds(name, 1, 2)
    server.api.submit("dormant", demand=3, total_round=2)

    recording = Recording(server)
    end_rounds("midway", 3)
    end_rounds("endless", 3, 4)
    server.api.put("/v1/jobs/endless/rounds/5")
    end_rounds("quitter", 3, 4)
    server.api.delete("/v1/jobs/quitter")
    recording.stop(signal.SIGTERM)

    assert recording.jobs["half"].pop("work") > 0
    assert recording.jobs == {
        "half": {"arrival": 0, "demand": 3, "total_round": 1},
        "midway": {"arrival": 0, "demand": 3, "total_round": 5},
        "endless": {"arrival": 0, "demand": 3, "rounds": 3},
        "quitter": {"arrival": 0, "demand": 3, "total_round": 7, "rounds": 2},
    }
    assert "no task was reported: midway, endless, quitter" in recording.process.stderr
    # Two devices cannot fill these rounds.
    assert [job["rounds"] for job in recording.replay(status=1)["jobs"]] == [1, 5, 3, 2]


def test_what_cannot_be_replayed_is_named(server: Server) -> None:
    server.device(1, ram=4).checkin()
    server.api.open("huge", demand=1, public_constraint="@ram:[64 +inf]")
    server.api.open("shy", demand=2, private_constraint={"dataset_size": 100})
    server.api.open("wasm", demand=1, runtime="wasm")
    said = server.ctl("trace", "record", "out", "--duration", "200ms")
    assert "no recorded device fits: huge\n" in said.stderr
    assert "private_constraint, which only devices can check: shy\n" in said.stderr
    assert "every device had the runtime: wasm\n" in said.stderr
    assert said.stdout.startswith("Saved 1 arrival and 2 jobs from ")
    [stack] = run_json(*said.stdout.splitlines()[-1].split(), cwd=server.folder, status=1)
    assert list(completion_times(stack)) == ["shy", "wasm"] and stack["mean_jct"] is None


def test_an_absence_parts_two_arrivals_but_a_long_task_does_not(musterd: Musterd) -> None:
    server = musterd(waiting_room={"ttl": "2s"})
    server.api.open("long", demand=1, public_constraint={"ram": 8})
    idler, worker = server.device(1, ram=1), server.device(2, ram=8)
    recording = Recording(server)
    idler.checkin()
    lease = worker.take_seat()["lease"]
    wait_until(lambda: server.api.stats()["live_devices"] == 0, "both to fall silent")
    worker.checkin()
    worker.report(lease)
    idler.checkin()
    wait_until(lambda: server.api.stats()["live_devices"] == 2, "both to be back")
    recording.stop()

    first, second = (row for row in recording.rows if row["ram"] == 1)
    [whole] = (row for row in recording.rows if row["ram"] == 8)
    assert first["stay"] == 0 and 0 <= first["time"] < second["time"] - 2
    assert whole["stay"] > 2


def test_a_large_fleet_is_sampled_and_weighted(server: Server) -> None:
    devices = write_csv(server.folder / "fleet.csv", [{"ram": 2}] * 3 + [{"ram": 8}])
    recording = Recording(server)
    server.gen("fleet", "--devices", devices, "--count", 40000, "--duration", "2m")
    wait_until(lambda: server.api.stats()["live_devices"] > 39000, "the fleet")
    assert len(server.api.get("/v1/trace")["devices"]) < 1200
    recording.stop()

    assert 16000 < len(recording.rows) == recording.summary["arrivals"] <= 20480
    assert sum(row["copies"] for row in recording.rows) == pytest.approx(40000, rel=0.05)
    assert (sum(row["copies"] for row in recording.rows if row["ram"] == 8)
            == pytest.approx(10000, rel=0.08))
    assert "no job to replay" in recording.process.stderr


@pytest.mark.parametrize("mishap, cause", [
    (lambda server, recording: (server.kill(), recording.signal(signal.SIGINT)), "127.0.0.1"),
    (lambda server, _: server.reload(attributes=["ram", "disk"]), "attributes changed"),
])
def test_a_recording_that_is_cut_short_keeps_what_it_has(
        musterd: Musterd, mishap: Callable[[Server, Process], object], cause: str) -> None:
    server = musterd(waiting_room={"ttl": "4s"})
    start_fleet(server, [{"ram": 4}] * 3)
    server.api.open("job", demand=100)
    recording = Recording(server)
    mishap(server, recording.process)
    recording.wait(status=1)
    assert "ended early" in recording.process.stderr and cause in recording.process.stderr
    assert [row["ram"] for row in recording.rows] == [4] * 3 and list(recording.jobs) == ["job"]


@pytest.mark.parametrize("name", ["devices.csv", "jobs.yaml", "musterd.yaml"])
def test_no_file_is_overwritten(server: Server, tmp_path: Path, name: str) -> None:
    mine = tmp_path / "out" / name
    mine.parent.mkdir()
    mine.write_text("mine")
    assert f"{mine} exists" in server.ctl("trace", "record", mine.parent, status=2).stderr
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "mine"


def test_a_recording_that_cannot_be_made_leaves_nothing(musterd: Musterd) -> None:
    server = musterd()

    def refusal(status: int, *arguments: object) -> str:
        said = server.ctl("trace", "record", *arguments, status=status).stderr
        assert not (server.folder / "out").exists()
        return said

    assert "FOLDER is missing" in refusal(2)
    assert "--duration" in refusal(2, "out", "--duration", "soon")
    assert "--duration must be above 0" in refusal(2, "out", "--duration", 0)
    assert "No such file" in refusal(2, "out/deeper")
    assert "Not a directory" in refusal(2, "musterd.yaml")
    assert "no device checked in" in refusal(1, "out", "--duration", "50ms")
    server.reload(attributes=["ram", "stay"])
    assert 'an attribute named "stay"' in refusal(1, "out")
    server.stop()
    assert "cannot connect" in refusal(1, "out")


# Tasks are long beside a commit or a scheduling delay, and every job spends much of its time behind
# another, so the completion times come from the policy and hold on a loaded machine.
WORK = 1.5
FLEET = [{"ram": 8 if number % 2 else 2, "sample_ms": 85 + number // 2} for number in range(60)]
JOBS: list[dict[str, Any]] = [
    {"name": "farm", "arrival": 0, "demand": 360, "total_round": 1, "reuse": True},
    {"name": "rare", "arrival": 0.7, "demand": 135, "total_round": 1, "reuse": True,
     "public_constraint": "@ram:[8 +inf]"},
    {"name": "rounds", "arrival": 0.7, "demand": 30, "total_round": 4,
     "public_constraint": "@ram:[0 4]"},
]


def run_for_real(servers: list[Server]) -> list[dict[str, float]]:
    start = time.monotonic()
    for job in JOBS:
        time.sleep(max(start + job["arrival"] - time.monotonic(), 0))
        for server in servers:
            server.api.submit(auto=True, **{key: job[key] for key in job if key != "arrival"})
    return [{job["name"]: completion_time(server, job["name"]) for job in JOBS}
            for server in servers]


def simulate(server: Server) -> dict[str, float]:
    trace = write_csv(server.folder / "trace.csv",
                      [{"time": -1, "stay": 600, **row} for row in FLEET])
    jobs = server.folder / "jobs.yaml"
    jobs.write_text(yaml.safe_dump([{"work": WORK, **job} for job in JOBS]))
    [stack] = run_json("muster-sim", "--trace", trace, "--jobs", jobs,
                       "--config", server.config_path)
    return completion_times(stack)


def test_the_simulator_tells_the_truth(musterd: Musterd) -> None:
    """From the workload itself, and from its recording. The servers run side by side."""
    servers = [musterd(mode=mode, policies=[policy], **BRISK)
               for mode, policy in (("online", "srsf"), ("offline", "srsf"), ("online", "fifo"))]
    for server in servers:
        start_fleet(server, FLEET, "--work", WORK)
    recordings = [Recording(server) for server in servers]
    truths = run_for_real(servers)
    time.sleep(WORK)
    for recording in recordings:
        recording.stop()

    for server, recording, truth in zip(servers, recordings, truths):
        simulated, replayed = simulate(server), completion_times(recording.replay())
        print(server.config["mode"], server.config["policies"], truth, simulated, replayed)
        assert simulated == pytest.approx(truth, rel=0.1)
        assert replayed == pytest.approx(truth, rel=0.1)
    assert truths[2]["rare"] > 1.5 * truths[0]["rare"], "the policy should matter"
