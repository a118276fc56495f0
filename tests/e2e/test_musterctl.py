"""musterctl against a real musterd: what it prints, and how it exits."""

import json
import re
from pathlib import Path
from typing import Any, Callable

import pytest

from harness import Server, free_port, run, run_json, wait_until

Musterd = Callable[..., Server]


def write(server: Server, text: str, name: str = "jobs.yaml") -> str:
    (server.folder / name).write_text(text)
    return name


def rows(text: str) -> list[dict[str, str]]:
    """A table's rows, by its headings."""
    headings, *cells = (re.split(r"\s{2,}", line.strip()) for line in text.splitlines())
    return [dict(zip(headings, row, strict=True)) for row in cells]


def record(text: str) -> dict[str, str]:
    """The outermost keys and their values."""
    return dict(re.findall(r"^(\w+) +(.*)$", text, re.MULTILINE))


def names(server: Server) -> list[str]:
    return [job["name"] for job in server.ctl_json("job", "list")["jobs"]]


def test_help_at_every_level() -> None:
    overview = run("musterctl", "--help").stdout
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", overview, re.MULTILINE)
    assert {"job submit", "round confirm", "supply", "device"} <= set(commands)
    for command in [*commands, "job", "round"]:
        assert f"musterctl {command}" in run("musterctl", *command.split(), "--help").stdout
    assert run("musterctl", "help").stdout == overview
    assert run("musterctl", status=2).stderr == overview
    assert re.fullmatch(r"musterctl \d+\.\d+\.\d+\n", run("musterctl", "--version").stdout)


@pytest.mark.parametrize("words, message", [
    ("jobs", 'did you mean "job"?'),
    ("job lsit", 'did you mean "list"?'),
    ("submit a.yaml", 'did you mean "musterctl job submit FILE..."?'),
    ("job show", "JOB is missing"),
    ("job show a b", '"b" is one word too many'),
    ("job show ../plan", "cannot be a name"),
    ("job list --jsno", 'did you mean "--json"?'),
    ("job list --demand 3", "takes no --demand"),
    ("job submit absent.yaml", "absent.yaml: No such file"),
    ("round open a --demand", "--demand needs a value"),
    ("round open a --demand 0", '--demand: "0" is not a whole number'),
    ("round resize a", "--demand is missing"),
    ("round show a --round 0", "--round: "),
    ("round wait a --until done", "expected filled or closed"),
    ("round wait a --timeout soon", '--timeout: "soon" is not a time'),
    ("round confirm a x", 'SEAT: "x" is not a number'),
    ("supply @ram:[4 8]", "put the whole condition in quotes"),
    ("supply @ram:4", "CONDITION: column 6: "),
    ("stats --api 7421", '--api: "7421" is not HOST:PORT'),
    ("key new fleet.key --number 256", "1 to 255"),
    ("key device --id 1", "--fleet-key"),
    ("key revoke seven", "not a device id"),
    ("stats --token \"secret\"", "--token: a token has only"),
    ("stats --api 127.0.0.1:1 --cacert x.pem", "https://127.0.0.1:1"),
    ("top --interval 0", "100ms to 1h"),
])
def test_wrong_usage_is_named_before_anything_is_sent(words: str, message: str) -> None:
    nobody = {"MUSTER_API": f"127.0.0.1:{free_port()}"}
    result = run("musterctl", *words.split(), status=2, env=nobody)
    assert message in result.stderr
    assert result.stdout == ""


def test_no_server() -> None:
    address = f"127.0.0.1:{free_port()}"
    result = run("musterctl", "--api", address, "job", "list", "--json", status=1)
    assert f"cannot connect to {address}" in result.stderr
    assert result.stdout == ""


def test_check_needs_no_server(tmp_path: Path) -> None:
    path = tmp_path / "windows.yaml"
    path.write_text("Demand: '5'\r\nquorum: 0.8\r\ndeadline: 2m\r\n", encoding="utf-16")
    [job] = run_json("musterctl", "job", "submit", "--check", path)["jobs"]
    assert (job["name"], job["demand"], job["quorum"], job["deadline"]) == ("windows", 5, 0.8, 120)


def test_submit_list_show_and_finish(server: Server) -> None:
    assert server.ctl("job", "list").stdout == "There are no jobs.\n"
    files = [write(server, "demand: 100\nover_selection: 1.1\nauto: true\n", "a.yaml"),
             write(server, '{"demand": 2, "total_round": 3, "deadline": 90}', "b.json")]
    for new in ("yes", "no"):
        table, hint = server.ctl("job", "submit", *files).stdout.split("\n\n")
        assert [(row["JOB"], row["NEW"]) for row in rows(table)] == [("a", new), ("b", new)]
        assert hint.endswith("musterctl round open b\n")
    assert "Expected wait" not in server.ctl("job", "explain", "b").stdout
    listed = rows(server.ctl("job", "list").stdout)
    assert [(row["JOB"], row["STATE"]) for row in listed] == [("a", "active"), ("b", "idle")]
    assert server.ctl_json("round", "show", "a")["seats"] == 110
    assert record(server.ctl("job", "show", "b").stdout)["deadline"] == "1m30s"
    assert server.ctl_json("job", "show", "b")["total_round"] == 3
    key = server.api.get("/v1/jobs/b/key")["key"]
    assert server.ctl("job", "key", "b").stdout == key + "\n"
    assert "a is finished" in server.ctl("job", "finish", "a").stdout
    assert server.api.round("a")["state"] == "ended"
    assert '"c"' in server.ctl("job", "show", "c", status=1).stderr


@pytest.mark.parametrize("fault, message", [
    ("priorty: 1", 'jobs.yaml:4: unknown key "priorty"; did you mean "priority"?'),
    ("public_constraint: {rma: 4}",
     'jobs.yaml:4: public_constraint: unknown public attribute "rma"; did you mean "ram"?'),
])
def test_one_wrong_job_keeps_all_from_being_sent(server: Server, fault: str, message: str) -> None:
    file = write(server, f"- {{name: a, demand: 1}}\n- name: b\n  demand: 1\n  {fault}\n")
    assert message in server.ctl("job", "submit", file, status=2).stderr
    assert names(server) == []


def test_a_conflict_says_how_far_submitting_got(server: Server) -> None:
    server.api.submit("b", demand=9)
    file = write(server, "".join(f"- {{name: {name}, demand: 1}}\n" for name in "abc"))
    result = server.ctl("job", "submit", file, status=1)
    assert "stopped after 1 of 3 jobs" in result.stderr
    assert "jobs.yaml:2: " in result.stderr
    assert names(server) == ["b", "a"]


def test_training_keys_make_no_gangs(server: Server) -> None:
    file = write(server, "demand: 50\nover_selection: 1.3\nbatch_size: 20\nlr: 0.1\n", "fl.yml")
    refusal = server.ctl("job", "submit", file, status=2).stderr
    assert "--ignore-unknown" in refusal
    assert "did you mean" not in refusal
    result = server.ctl("job", "submit", "--ignore-unknown", "--json", file)
    assert 'warning: fl.yml:3: ignoring the unknown key "batch_size"' in result.stderr
    assert json.loads(result.stdout)["jobs"][0]["gang_size"] == 1
    assert server.ctl_json("round", "open", "fl")["seats"] == 65


def test_a_payload_cannot_reach_the_terminal_raw(server: Server) -> None:
    payload = "a\n\x1b[2J\x9b\u202e\U0001f600"
    job = {"name": "a", "demand": 1, "payload": payload}
    server.ctl("job", "submit", write(server, json.dumps(job)))
    shown = record(server.ctl("job", "show", "a").stdout)
    assert shown["payload"] == "a\\n\\x1b[2J\\u009b\\u202e\U0001f600"
    for words in (["show", "a"], ["list"]):
        assert server.ctl("job", *words, "--json").stdout.isascii()
    assert server.ctl_json("job", "show", "a")["payload"] == payload


def test_a_round_from_opening_to_end(server: Server) -> None:
    def act(*words: object) -> tuple[Any, ...]:
        shown = server.ctl_json("round", words[0], "a", *words[1:])
        return shown["number"], shown["state"], shown["demand"], shown["sealed"]

    server.api.submit("a", demand=2)
    assert "musterctl round open a" in server.ctl("round", "show", "a", status=1).stderr
    assert act("open") == act("open") == (1, "open", 2, False)
    assert act("resize", "--demand", 3) == (1, "open", 3, False)
    server.device(1).take_seat()
    assert act("seal") == (1, "open", 3, True)
    assert act("end")[:2] == (1, "ended")
    server.ctl("round", "resize", "a", "--demand", 4, status=1)
    assert act("open", "--round", 1)[:2] == (1, "ended")
    assert act("open", "--demand=5") == (2, "open", 5, False)
    assert act("show", "--round", 1)[:2] == (1, "ended")
    listed = rows(server.ctl("round", "list", "a").stdout)
    assert [(row["ROUND"], row["STATE"]) for row in listed] == [("1", "ended"), ("2", "open")]


def test_waiting_for_a_round(server: Server) -> None:
    server.api.open("a", demand=1)
    late = server.ctl("round", "wait", "a", "--until", "filled", "--timeout", "50ms", status=1)
    assert "is not filled yet" in late.stderr
    waiter = server.spawn("musterctl", "--api", server.api.address, "round", "wait", "a", "--json")
    device = server.device(1)
    lease = device.take_seat()["lease"]
    assert server.ctl_json("round", "wait", "a", "--until", "filled")["running"] == 1
    assert waiter.returncode is None
    device.report(lease)
    assert waiter.json()["state"] == "done"


def test_waiting_for_a_round_that_fails(server: Server) -> None:
    server.api.open("a", demand=1, sched_timeout="50ms")
    result = server.ctl("round", "wait", "a", status=1)
    assert result.stdout.startswith("Round 1 has failed (sched_timeout)")


def test_confirming_seats(server: Server) -> None:
    server.api.open("a", demand=1, confirm="owner")
    first, second = server.device(1), server.device(2)
    first.take_seat()
    server.ctl("round", "confirm", "a", 0, "--failed")
    assigned = second.take_seat()
    second.report(assigned["lease"])
    [seat] = rows(server.ctl("round", "seats", "a").stdout)
    assert (seat["DEVICE"], seat["ATTEMPT"]) == (second.id, "2")
    server.ctl("round", "confirm", "a", 0, "--attempt", 1, status=1)
    assert server.api.round("a")["state"] == "open"
    server.ctl("round", "confirm", "a", 0, "--attempt", 2)
    assert server.api.round("a")["state"] == "done"


def test_every_page_is_fetched(server: Server) -> None:
    server.api.open("a", demand=12_345)
    assert server.api.get("/v1/jobs/a/rounds/1/seats")["next"] is not None
    listed = server.ctl_json("round", "seats", "a")
    assert [seat["seat"] for seat in listed["seats"]] == list(range(12_345))
    assert listed["next"] is None


def test_the_plan_and_its_groups(musterd: Musterd) -> None:
    server = musterd(mode="offline", policies=["irs"])
    assert "No round is open." in server.ctl("plan").stdout
    server.api.open("large", demand=9, public_constraint={"ram": 4})
    server.api.open("small", demand=1, public_constraint={"ram": 4})
    wait_until(lambda: ["small", "large"] in [
        group["names"] for group in server.api.get("/v1/plan")["groups"]
        if group["condition"] != "*"], "a tick to group the jobs")
    heading, jobs, groups = server.ctl("plan").stdout.split("\n\n")
    assert record(heading)["mode"] == "offline"
    assert {row["JOB"]: row["FREE"] for row in rows(jobs)} == {"small": "1", "large": "9"}
    assert {"GROUP": "@ram:[4 +inf]", "JOBS": "small, large"} in rows(groups)


def test_supply_explain_and_stats(server: Server) -> None:
    server.api.open("a", demand=1, public_constraint={"ram": 64})
    assert "No device has checked in" in server.ctl("supply", "*").stdout
    for number, ram in enumerate([2, 8, 8, 8]):
        server.device(number + 1, ram=ram).checkin()
    wait_until(lambda: server.ctl_json("supply", "*")["sample"] == 4, "the sample")
    assert "75% of the fleet" in server.ctl("supply", "@ram:[4 +inf]").stdout
    assert server.ctl_json("supply", "-@ram:[4 +inf]")["share"] == pytest.approx(0.25, abs=0.01)
    assert '"rma"' in server.ctl("supply", "@rma:[4 8]", status=2).stderr
    explanation = server.ctl("job", "explain", "a").stdout
    assert explanation.startswith("a is waiting for devices.\n")
    assert "@ram:[64 +inf]" in explanation
    assert record(server.ctl("stats").stdout)["checkins"] == str(server.api.stats()["checkins"])
    assert re.search(r"^  opened +\d+$", server.ctl("stats").stdout, re.MULTILINE)
