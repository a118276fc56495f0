"""The daemon as its operator meets it: flags, the state folder, signals and reloads."""

import os
import re
import signal
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness import Api, Process, Server, run, run_json, wait_until
from harness.link import Link
from harness.programs import sanitizer_flags


def test_help_version_and_wrong_usage():
    assert "--check" in run("musterd", "--help").stdout
    assert re.fullmatch(r"musterd \d+\.\d+\.\d+\n", run("musterd", "--version").stdout)
    assert "--help" in run("musterd", "--frobnicate", status=2).stderr
    assert "-c FILE" in run("musterd", "muster.yaml", status=2).stderr


def test_check_takes_no_port_and_no_state(server, tmp_path):
    assert "ok" in run("musterd", "--check", "-c", server.config_path).stdout

    empty = tmp_path / "empty"
    empty.mkdir()
    run("musterd", "--check", cwd=empty)
    assert not any(empty.iterdir())


@pytest.mark.parametrize("flags", [["--check"], []])
@pytest.mark.parametrize("text, cause", [
    ("tick: 1s\nmode: sideways\n", r"bad\.yaml:2.*mode"),
    ("tick: 1s\npolicies: [fastest]\n", r"bad\.yaml:2.*fastest"),
    ("policies: [{load: missing.so}]\n", r"missing\.so"),
    ("dataplane: {cpus: [1000]}\n", r"bad\.yaml.*cpus.*1000"),
])
def test_bad_settings_are_refused_before_any_state_is_made(tmp_path, flags, text, cause):
    (tmp_path / "bad.yaml").write_text(text)

    refusal = run("musterd", "-c", "bad.yaml", *flags, status=2, cwd=tmp_path).stderr

    assert re.search(cause, refusal), refusal
    assert [path.name for path in tmp_path.iterdir()] == ["bad.yaml"]


def address_space_limit(gibibytes):
    if sanitizer_flags():
        pytest.skip("a sanitizer needs terabytes of addresses")
    return ["prlimit", f"--as={gibibytes << 30}"]


@pytest.mark.parametrize("driver, mode", [("socket", "offline"), ("memif", "online")])
def test_it_serves_under_a_limit_on_its_address_space(musterd, driver, mode):
    link = Link(musterd, driver, prefix=address_space_limit(2), mode=mode)
    link.server.api.open("job", demand=10)
    link.gen("fleet", "--count", 20, "--work", "1ms")

    assert link.server.api.get("/v1/jobs/job/rounds/1?wait=closed")["state"] == "done"


def test_what_does_not_fit_the_address_space_names_its_setting_and_the_limit(tmp_path):
    (tmp_path / "large.yaml").write_text("{mode: offline, waiting_room: {capacity: 100000000}}")

    refusal = run("musterd", "-c", "large.yaml", status=1, cwd=tmp_path,
                  prefix=address_space_limit(8)).stderr

    assert "waiting_room.capacity" in refusal and "ulimit -v" in refusal


def test_with_no_file_it_serves_on_the_defaults(tmp_path):
    """In a network namespace of its own, where the default ports are free."""
    isolate = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolate, "true"]).returncode != 0:
        pytest.skip("cannot make a network namespace")
    daemon = Process("musterd", cwd=tmp_path,
                     prefix=[*isolate, "sh", "-c", 'ip link set lo up && exec "$0"'])
    inside = ["nsenter", f"--target={daemon.pid}", "--user", "--net", "--preserve-credentials"]
    try:
        wait_until(lambda: "ready: " in daemon.stderr)
        assert run_json("musterctl", "device", "checkin", "--id", 1, prefix=inside)["retry_after"]
        assert run_json("musterctl", "stats", prefix=inside)["checkins"] >= 1
        assert "-c FILE" in run("musterctl", "reload", status=1, prefix=inside).stderr
    finally:
        daemon.signal(signal.SIGTERM)
        daemon.wait()
    assert (tmp_path / "muster-state" / "muster.db").exists()


def test_the_log_tells_which_port_was_chosen(musterd):
    server = musterd(api="127.0.0.1:0")

    address = re.search(r"API at http://(\S+),", server.log)[1]

    assert Api(address).get("/healthz") == {"status": "ok"}


@pytest.mark.parametrize("spare", [1, 0])
def test_other_threads_keep_off_the_workers_cpus_if_there_is_another(musterd, spare):
    allowed = sorted(os.sched_getaffinity(0))
    if not spare < len(allowed) <= 64:
        pytest.skip("needs a CPU to spare, and no more CPUs than there may be workers")
    server = musterd(dataplane={"cpus": allowed[spare:]})

    def places():
        tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
        return [((task / "comm").read_text().strip(), os.sched_getaffinity(int(task.name)))
                for task in tasks]

    pinned = {f"worker-{index}": {cpu} for index, cpu in enumerate(allowed[spare:])}
    wait_until(lambda: pinned.keys() <= dict(places()).keys(), "the workers' names")
    for name, cpus in places():
        assert cpus == pinned.get(name, set(allowed[:spare] or allowed)), name


def test_a_second_server_on_the_same_state_names_the_first(server):
    refusal = run("musterd", "-c", server.config_path, status=1).stderr

    assert f"pid {server.process.pid} " in refusal and str(server.state) in refusal
    assert server.api.submit("a", demand=1)["name"] == "a"


@pytest.mark.parametrize("key", ["api", "listen"])
def test_a_port_in_use_is_named(server, tmp_path, key):
    second = Server(tmp_path / "second", {key: server.config[key]})

    refusal = run("musterd", "-c", second.config_path, status=1).stderr

    assert server.config[key] in refusal and "in use" in refusal


@pytest.mark.parametrize("exists", [False, True])
def test_the_state_is_private(musterd, tmp_path, exists):
    state = tmp_path / "state"
    if exists:
        state.mkdir(0o755)

    musterd(state=str(state))

    modes = {path.name: stat.S_IMODE(path.stat().st_mode)
             for path in [state, *state.iterdir()] if not path.is_symlink()}
    assert modes == {"state": 0o700, "lock": 0o600, "muster.db": 0o600, "muster.db-wal": 0o600,
                     "muster.db-shm": 0o600, "takeover": 0o600, "commits": 0o600}


def test_state_from_a_newer_release_is_refused(server):
    server.stop()
    with closing(sqlite3.connect(server.state / "muster.db")) as database:
        database.execute("PRAGMA user_version = 1000")

    assert "newer" in run("musterd", "-c", server.config_path, status=1).stderr


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_either_signal_has_it_close_its_store(server, how):
    log = server.state / "muster.db-wal"
    assert log.exists()

    server.stop(how)

    assert not log.exists()


def test_a_reload_is_live_when_it_returns(musterd):
    server = musterd(policies=["fifo"], tick="10s")
    first = server.api.open("first", demand=5)
    urgent = server.api.open("urgent", demand=5, priority=9)
    holder = server.device(1)
    assigned = holder.take_seat()
    assert assigned["job"] == first["id"]

    server.reload(policies=["priority"])

    assert server.device(2).checkin()["offers"][0]["job"] == urgent["id"]
    assert holder.ping(assigned["lease"])["reply"] == "assign"


def test_sighup_reloads(server):
    server.configure(mode="sideways")
    server.process.signal(signal.SIGHUP)
    wait_until(lambda: "not reloaded" in server.log)

    server.configure(mode="offline")
    server.process.signal(signal.SIGHUP)
    wait_until(lambda: server.api.stats()["mode"] == "offline")


@pytest.mark.parametrize("change, status, cause", [
    ({"tick": "soon"}, 400, "tick"),
    ({"policies": ["fastest"]}, 400, r"yaml:\d+: policies.*fastest"),
    ({"dataplane": {"workers": 2}}, 409, "restart"),
    ({"api": "127.0.0.1:1"}, 409, "restart"),
    ({"attributes": ["cpu_f"]}, 409, "ram"),
])
def test_a_bad_reload_leaves_the_old_settings_serving(server, change, status, cause):
    server.api.open("a", demand=1, public_constraint={"ram": 4})
    server.configure(mode="offline", **change)

    response = server.api.request("POST", "/v1/reload")

    assert response.status == status and re.search(cause, response.json["error"]), response.text
    assert "musterd.yaml" in response.json["error"]
    assert server.api.stats()["mode"] == "online"
    assert server.device(1, ram=8).take_seat()["reply"] == "assign"


@pytest.mark.parametrize("by_restart", [False, True])
def test_no_device_is_misread_when_the_attribute_list_changes(musterd, by_restart):
    server = musterd(attributes=["cpu_f", "ram"], offer_ttl="5m")
    server.api.open("a", demand=5, public_constraint={"ram": 8})
    holder, offered = server.device(1, cpu_f=1, ram=8), server.device(2, cpu_f=1, ram=8)
    lease = holder.take_seat()["lease"]
    ticket = offered.offer()["ticket"]

    server.configure(attributes=["ram", "battery", "cpu_f"])
    if by_restart:
        server.crash_and_restart()
    else:
        server.reload()

    assert server.api.stats()["attributes"] == ["ram", "battery", "cpu_f"]
    assert server.device(3, cpu_f=8, ram=1).checkin()["reply"] == "wait"
    assert server.device(4, cpu_f=1, ram=8).take_seat()["reply"] == "assign"
    assert offered.accept(ticket)["reply"] == "assign"
    assert holder.report(lease)["reply"] == "ok"


def test_a_start_that_cannot_serve_a_stored_job_loses_nothing(server):
    server.api.open("ring", demand=2, gang_size=2)
    lease = server.device(1).take_seat()["lease"]
    server.stop()

    server.configure(policies=["fifo"])
    refusal = run("musterd", "-c", server.config_path, status=1).stderr

    assert "ring" in refusal and "gang" in refusal
    server.configure(policies=["gang"])
    server.start()
    assert server.device(1).ping(lease)["reply"] == "hold"


def test_a_damaged_database_is_named_and_left_as_it_is(server):
    server.stop()
    database = server.state / "muster.db"
    database.write_bytes(b"not a database\n" * 1000)

    assert str(database) in run("musterd", "-c", server.config_path, status=1).stderr
    assert database.read_bytes() == b"not a database\n" * 1000


def test_what_a_user_typed_cannot_forge_a_line_of_the_log(server):
    server.configure(mode="x\nforged\x1b[2J")

    assert server.api.request("POST", "/v1/reload").status == 400

    wait_until(lambda: "forged" in server.log)
    assert all(re.match(r"[\d-]+T[\d:.]+Z \w+: [^\x1b]*$", line)
               for line in server.log.splitlines())
