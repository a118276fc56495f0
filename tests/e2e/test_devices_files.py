"""Devices files and traces as they come, in each program that reads them."""

import csv
import json
import re
import signal
import uuid
from pathlib import Path
from typing import Any

import pytest

from harness import run, run_json, wait_until
from harness.link import logged

Rows = list[list[str]]

CATALOGUE = [
    ["Model", "RAM (TotalMem)", "Storage", "SDK", "ABIs", "Screen", "cpu_f", "Price (EUR)"],
    ["Alpha", "3072-4096MB", "4GB", "29;30", "arm64-v8a;x86", "1,080x2,400", "8", "199"],
    ["3310", "2048MB", "64", "28", "armeabi-v7a", "720x1,280", "2", "59"],
    ["Gamma", "4GB", "512 MB", "30", "arm64-v8a", "1,440x3,200", "9", "1,299"],
]

FAULTY = [
    ["ram", "sdk", "android_os", "app", "abis", "photos", "firmware", "sample_ms", "screen"],
    ["4GB", "29;30", "8.1.0", "3,10", "x86", "1,234", "r2.1", "0.5 s", "1,080x2,400"],
    ["3072-4096MB", "28", "9,5", "Android 13", "", "many", "2.2", "0", "720"],
    ["512 MB", "30", "10.5", "new", ";".join(f"abi{i}" for i in range(33)), "7", "3", "20", ""],
    ["4GB", "29, 31", "11", "3.9", "x86", "7", "3", "20", ""],
]
FAULTY_TYPES = ["ram", "sdk", "android_os", {"name": "app", "type": "version"},
                {"name": "abis", "type": "tags"}]

TYPED = [
    ["model", "app", "country", "abis", "os", "apps"],
    ["a", "3.1", "DE", "x86", "8.10", "maps;mail"],
    ["b", "3.10", "na", "arm64-v8a;x86", "8.10", "Mail"],
    ["c", "3.10", "Côte d'Ivoire", "riscv64, x86", "8.10.2", "maps, mail"],
    ["d", "3.10", "US", "x86", "8.10", "mail"],
    ["e", "3.10", "DE", "arm64-v8a", "8.10", "mail"],
    ["f", "3.10", "DE", "x86", "8.9", "mail"],
    ["g", "3.10", "DE", "x86", "8.10", "maps"],
    ["h", "N/A", "", "", "", ""],
]
TYPES = [{"name": "app", "type": "version"}, {"name": "country", "type": "text"},
         {"name": "abis", "type": "tags"}]
PUBLIC = '@app:[3.10 +inf] @country:{DE | NA | "côte d\'ivoire"} @abis:{x86}'
PRIVATE = "@os:[v8.10 +inf] @apps:{mail}"


def save(path: Path, rows: Rows, separator: str = ",") -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


def save_json(path: Path, content: Any) -> Path:
    path.write_text(json.dumps(content))
    return path


def apply_fixes(rows: Rows, message: str) -> Rows:
    """Does what each line says. Where it gives a choice, it does what needs no knowledge."""
    fixed = [list(row) for row in rows]
    for line in message.splitlines():
        if "has faults" in line:
            continue
        fault = re.search(r"\.csv:(\d+): (\w+): \".*?[\".] [^;]*; (.*)", line)
        assert fault, line
        column, fix = rows[0].index(fault[2]), fault[3]
        cell = rows[int(fault[1]) - 1][column]
        for row in (row for row in fixed[1:] if row[column] == cell):
            if "remove the row" in fix:
                fixed.remove(row)
            elif "leave it empty" in fix:
                row[column] = ""
            elif kept := re.match(r"keep (\d+)", fix):
                row[column] = ";".join(cell.split(";")[:int(kept[1])])
            else:
                row[column] = fix.split('"')[1]
    return fixed


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_unused_columns_are_labels(tmp_path: Path, separator: str) -> None:
    jobs = save_json(tmp_path / "jobs.json", {"demand": 5, "public_constraint": {"cpu_f": 8}})
    process = run("muster-sim", "--jobs", jobs, "--rate", 5, "--json",
                  "--devices", save(tmp_path / "f.csv", CATALOGUE, separator))
    assert json.loads(process.stdout)[0]["jobs"][0]["share"] == pytest.approx(2 / 3)
    assert process.stderr == ""


def test_a_default_attribute_is_used_only_if_a_job_names_it(tmp_path: Path) -> None:
    flags = ("--rate", 5, "--devices", save(tmp_path / "f.csv", [["ram"], ["4GB"], ["8"]]))
    plain = save_json(tmp_path / "plain.json", {"demand": 1})
    picky = save_json(tmp_path / "picky.json", {"demand": 1, "public_constraint": {"ram": 4}})
    assert "ram is not all numbers" in run("muster-sim", "--jobs", plain, *flags).stderr
    assert "has a unit" in run("muster-sim", "--jobs", picky, *flags, status=2).stderr
    assert "has a unit" in run("muster-sim", "--jobs", plain, "--attributes", "ram", *flags,
                               status=2).stderr


@pytest.mark.parametrize("separator", [",", ";"])
def test_faults_are_listed_at_once_and_each_fix_works(tmp_path: Path, separator: str) -> None:
    jobs = save_json(tmp_path / "jobs.json", {
        "demand": 1, "private_constraint": "@photos:[1 +inf] @firmware:[v2 v3]"})
    flags = ("--jobs", jobs, "--rate", 5, "--devices", tmp_path / "f.csv",
             "--config", save_json(tmp_path / "musterd.json", {"attributes": FAULTY_TYPES}))
    save(tmp_path / "f.csv", FAULTY, separator)
    message = run("muster-sim", *flags, status=2).stderr
    assert 'f.csv:2: ram: "4GB" has a unit; write "4" if the column is in GB (and in 1 more row)' \
        in message
    fixed = apply_fixes(FAULTY, message)
    assert [row[:4] + row[5:] for row in fixed[1:]] == [
        ["4", "30", "8,1", "3.10", "1234", "2.1", "500", "1,080x2,400"],
        ["3", "28", "9,5", "13", "", "2.2", "", "720"],
        ["0.5", "30", "10,5", "", "7", "3", "20", ""],
        ["4", "31", "11", "3.9", "7", "3", "20", ""]]
    save(tmp_path / "f.csv", fixed, separator)
    assert run("muster-sim", *flags).stderr == ""


@pytest.mark.parametrize("cell", ["29;30", "8.1.0", "DE"])
def test_the_type_that_a_fault_suggests_takes_the_column(tmp_path: Path, cell: str) -> None:
    flags = ("--jobs", save_json(tmp_path / "jobs.json", {"demand": 1}), "--rate", 5,
             "--devices", save(tmp_path / "f.csv", [["model", "x"], ["a", cell]]))
    message = run("muster-sim", *flags, "--attributes", "x", status=2).stderr
    [kind] = re.findall(r"give the attribute the type (\w+)", message)
    run("muster-sim", *flags, "--attributes", f"x:{kind}")


def test_a_column_full_of_faults_hides_no_other(tmp_path: Path) -> None:
    rows = [["ram", "cpu_f"], *([f"{1000 + i}MB", "1"] for i in range(10000)), ["lots", "fast"]]
    lines = run("muster-sim", "--jobs", save_json(tmp_path / "jobs.json", {"demand": 1}),
                "--rate", 5, "--attributes", "ram,cpu_f",
                "--devices", save(tmp_path / "f.csv", rows), status=2).stderr.splitlines()
    assert len(lines) == 54
    assert "(and in 9949 more rows)" in lines[-3]
    assert '"lots"' in lines[-2] and '"fast"' in lines[-1]


@pytest.mark.parametrize("constraint", ["public_constraint", "private_constraint"])
def test_a_column_that_a_job_needs_is_missed_by_name(tmp_path: Path, constraint: str) -> None:
    jobs = save_json(tmp_path / "jobs.json", {"demand": 1, constraint: {"ram": 4}})
    message = run("muster-sim", "--jobs", jobs, "--rate", 5,
                  "--devices", save(tmp_path / "f.csv", CATALOGUE), status=2).stderr
    assert re.search(r'would never finish.* has no column ram, but .*"ram_\(totalmem\)"', message)


@pytest.mark.parametrize("mode", ["flood", "fleet"])
def test_the_generator_checks_the_columns_that_its_server_lists(
        musterd: Any, tmp_path: Path, mode: str) -> None:
    server = musterd(attributes=FAULTY_TYPES, pacing={"wanted": "50ms", "idle": "100ms"})
    flags = ("--devices", save(tmp_path / "f.csv", FAULTY), "--count", 4)
    refused = server.gen(mode, *flags, "--duration", "1m").wait(2)
    assert refused.stdout == ""
    assert set(re.findall(r"\.csv:\d+: (\w+):", refused.stderr)) == {
        "ram", "sdk", "android_os", "app", "abis", *(["sample_ms"] if mode == "fleet" else [])}
    save(tmp_path / "f.csv", apply_fixes(FAULTY, refused.stderr))
    generator = server.gen(mode, *flags, "--duration", "1m",
                           *(["--rate", 200] if mode == "flood" else []))
    wait_until(lambda: server.api.stats()["live_devices"] == 4, "the devices")
    server.api.open("job", demand=1, private_constraint={"photos": 1})
    if mode == "fleet":
        assert 'f.csv:3: photos: "many" is not a number' in generator.wait(2).stderr


def test_the_generator_warns_of_a_file_with_no_listed_column(server: Any, tmp_path: Path) -> None:
    devices = save(tmp_path / "f.csv", [["cpu_f ram"], ["8 4"]])
    fleet = server.gen("fleet", "--devices", devices, "--count", 1)
    wait_until(lambda: server.api.stats()["live_devices"] == 1, "the device")
    fleet.signal(signal.SIGINT)
    assert "has none of the server's attributes" in fleet.wait(0).stderr


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_the_generator_plays_typed_columns(musterd: Any, tmp_path: Path, mode: str) -> None:
    server = musterd(attributes=TYPES, mode=mode, pacing={"wanted": "50ms", "idle": "100ms"})
    server.api.open("job", demand=4, public_constraint=PUBLIC, private_constraint=PRIVATE)
    server.gen("fleet", "--devices", save(tmp_path / "f.csv", TYPED), "--count", 16,
               "--work", "1ms", "--log", tmp_path / "log")
    wait_until(lambda: len(logged(tmp_path / "log", "reported")) == 4, "the reports")
    assert {seat["device"] for seat in server.api.seats("job")} == {
        str(uuid.UUID(int=number)) for number in (2, 3, 10, 11)}


def test_a_flood_sends_typed_columns(musterd: Any, tmp_path: Path) -> None:
    server = musterd(attributes=TYPES)
    server.gen("flood", "--devices", save(tmp_path / "f.csv", TYPED), "--count", 8, "--rate", 200,
               "--duration", "1m")
    wait_until(lambda: server.api.stats()["live_devices"] == 8, "the devices")
    assert server.ctl_json("supply", PUBLIC)["devices"] == 4


@pytest.mark.parametrize("mode", ["online", "offline"])
@pytest.mark.parametrize("source", ["--config", "--attributes"])
def test_the_simulator_plays_typed_columns(tmp_path: Path, mode: str, source: str) -> None:
    trace = [["time", "stay", *TYPED[0]],
             *([str(time + 1), "0", *TYPED[1 + time % 8]] for time in range(16))]
    jobs = save_json(tmp_path / "jobs.json", {
        "demand": 3, "work": 0, "public_constraint": PUBLIC, "private_constraint": PRIVATE})
    types = save_json(tmp_path / "musterd.json", {"attributes": TYPES}) if source == "--config" \
        else "app:version, country:text,abis:tags"
    [result] = run_json("muster-sim", "--jobs", jobs, "--trace", save(tmp_path / "f.csv", trace),
                        "--mode", mode, source, types)
    assert (result["jobs"][0]["jct"], result["jobs"][0]["share"]) == (10, 0.5)


def test_the_synthetic_fleet_has_typed_columns(tmp_path: Path) -> None:
    jobs = save_json(tmp_path / "jobs.json", {"demand": 3, "public_constraint": PUBLIC})
    [result] = run_json("muster-sim", "--jobs", jobs, "--rate", 50,
                        "--attributes", "app:version,country:text,abis:tags")
    assert result["jobs"][0]["share"] == pytest.approx(3 / 5 * 1 / 7 * 1 / 3, abs=0.003)


def replay(folder: Path, rows: Rows, status: int = 0) -> Any:
    """Each of three jobs takes one device, so their times are the arrivals'."""
    jobs = save_json(folder / "jobs.json", [{"demand": 1, "work": 0}] * 3)
    return run("muster-sim", "--jobs", jobs, "--trace", save(folder / "f.csv", rows), "--json",
               status=status)


@pytest.mark.parametrize("times, expected", [
    (["70", "10", "11.5"], [10, 11.5, 70]),
    (["1798588860", "1798588800", "1798588801.5"], [0, 1.5, 60]),
    (["1798588860000", "1798588800000", "1798588801500"], [0, 1.5, 60]),
    (["1798588860000000", "1798588800000000", "1798588801500000"], [0, 1.5, 60]),
    (["1798588860000000000", "1798588800000000000", "1798588801500000000"], [0, 1.5, 60]),
    (["2026-12-30T01:01:00+01:00", "2026-12-30T00:00:00Z", "1798588801.5"], [0, 1.5, 60]),
    (["2026-12-30 00:01:00 UTC", "2026-12-29 19:00:00-05", "20261230T000001.5Z"], [0, 1.5, 60]),
    (["2026-12-30 00:01", "2026-12-30", "2026-12-30T00:00:01,500"], [0, 1.5, 60]),
])
def test_a_trace_has_seconds_unix_times_or_dates(
        tmp_path: Path, times: list[str], expected: list[float]) -> None:
    [result] = json.loads(replay(tmp_path, [["time", "stay"], *([t, "0"] for t in times)]).stdout)
    assert [job["jct"] for job in result["jobs"]] == expected


@pytest.mark.parametrize("usual, odd", [
    ("2026-12-30T00:00:00Z", ["12/30/2026 10:00", "1970-01-01T00:00:00Z", "2026-12-30", "0", ""]),
    ("2026-12-30 00:00:00", ["2026-02-30 00:00:00", "2026-12-30T00:00:00Z", "20261230103000"]),
    ("5", ["1798588800", "soon", "1e300"]),
])
def test_a_traces_faults_are_listed_at_once_and_each_fix_works(
        tmp_path: Path, usual: str, odd: list[str]) -> None:
    rows = [["time", "stay", "copies"], *([time, "0", "1"] for time in odd),
            [usual, "2 min", "1"], [usual, "-1", "1"], [usual, "1", "some"], [usual, "0", "1"],
            [usual, "0", "1"]]
    message = replay(tmp_path, rows, status=2).stderr
    fixed = apply_fixes(rows, message)
    assert fixed[1:] == [[usual, "120", "1"], [usual, "0", "1"], [usual, "0", "1"]]
    replay(tmp_path, fixed)
