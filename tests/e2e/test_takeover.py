"""musterd --takeover: the successor gets the ports and the state, or else nothing changes."""

import json
import os
import select
import shutil
import signal
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from harness import LONG, PATIENCE, Api, Certificate, Device, Server, free_port, run, wait_until
from harness.cluster import await_leader, encoded, standing
from harness.link import Link, logged
from harness.network import ADDRESSES, SERVER_IPV4, linked_hosts
from harness.programs import BUILD
from harness.scheduling import MODES, QUICK
from test_device_http import relay as udp_to_http
from test_durability import full_disk
from test_outages import is_waiting

# Its store has one migration more.
LATER_BUILD = BUILD / "tests"

IN_A_ROW = 50 if LONG else 3


def stored(server, query):
    with closing(sqlite3.connect(f"file:{server.state}/muster.db?mode=ro", uri=True)) as database:
        return database.execute(query).fetchone()[0]


def store_format(server):
    return stored(server, "PRAGMA user_version")


def assert_serves(server, name):
    """It decides, stores and answers."""
    server.api.open(name, demand=1)
    device = server.device(server.api.job(name)["id"] + 1000)
    assert device.report(device.join()["lease"])["reply"] == "ok"
    assert server.api.round(name)["state"] == "done"
    assert server.process.returncode is None


class Fleet:
    """Busy devices, whose datagrams are counted on their way. muster-gen's own counts would take a
    late reply for a lost one."""

    def __init__(self, server):
        self._server = server
        self._log = server.folder / "fleet.log"
        self._unanswered = 0
        self._is_over = False
        self._entrance = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._entrance.bind(("127.0.0.1", 0))
        self._exits = {}
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()
        server.api.submit("job", demand=20, total_round=1000000, auto=True, exec_timeout="1h")
        self._process = server.spawn(
            "muster-gen", "fleet", "--server", f"127.0.0.1:{self._entrance.getsockname()[1]}",
            "--count", 200, "--queues", 16, "--work", "30ms", "--duration", "30m",
            "--log", self._log, "--json")

    def close(self):
        self._is_over = True
        self._thread.join()
        for each in self._entrance, *self._exits.values():
            each.close()

    def _carry(self):
        host, port = self._server.address.split(":")
        senders = {}
        while not self._is_over:
            for source in select.select([self._entrance, *senders], [], [], 0.05)[0]:
                datagram, sender = source.recvfrom(2048)
                if source is not self._entrance:
                    self._entrance.sendto(datagram, senders[source])
                    self._unanswered -= 1
                    continue
                if sender not in self._exits:
                    self._exits[sender] = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
                    senders[self._exits[sender]] = sender
                self._unanswered += 1
                self._exits[sender].sendto(datagram, (host, int(port)))

    def await_reports(self):
        before = len(logged(self._log, "reported"))
        wait_until(lambda: len(logged(self._log, "reported")) >= before + 10, "more reports")

    def assert_nothing_lost(self):
        """What the devices were told is what the server has, and each seat was given once."""
        server, log = self._server, self._log
        server.api.patch("/v1/jobs/job", {"paused": True})
        wait_until(lambda: server.api.stats()["leases"] == 0 and
                   len(logged(log, "reported")) >= len(logged(log, "assign")), "the last reports")
        self._process.signal(signal.SIGINT)
        print(self._process.json())
        wait_until(lambda: self._unanswered == 0, "a reply to every request")

        def place(event):
            return event["round"], event["seat"], event["attempt"], event["device"]

        told = sorted(map(place, logged(log, "reported")))
        assert sorted(map(place, logged(log, "assign"))) == told
        kept = [(number, seat["seat"], seat["attempt"], seat["device"])
                for number in range(1, told[-1][0] + 1) for seat in server.api.seats("job", number)
                if seat["state"] == "reported"]
        assert kept == told and all(attempt == kept[0][2] for _, _, attempt, _ in kept)


@pytest.fixture
def start_fleet(request):
    def start(server):
        fleet = Fleet(server)
        request.addfinalizer(fleet.close)
        return fleet

    return start


@contextmanager
def asked_all_along(server):
    """No connection to the API is refused or reset, and a 503 says to ask again at once."""
    def ask():
        while not is_over.wait(0.005):
            response = server.api.request("GET", "/v1/jobs/job")
            assert (response.status, response.headers["Retry-After"]) in [(200, None), (503, "0")]

    is_over = threading.Event()
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        try:
            yield
        finally:
            is_over.set()
        asking.result()


@pytest.mark.parametrize("mode", MODES)
def test_takeovers_in_a_row_lose_nothing_and_answer_every_request(musterd, start_fleet, mode):
    server = musterd(**QUICK, mode=mode, dataplane={"workers": 2})
    fleet = start_fleet(server)

    with asked_all_along(server):
        for number in range(IN_A_ROW):
            fleet.await_reports()
            server.configure(dataplane={"workers": [1, 3, 2][number % 3]})
            server.take_over()
    fleet.await_reports()

    fleet.assert_nothing_lost()


def test_a_takeover_migrates_the_store_and_keeps_tickets_leases_and_a_drain(musterd):
    server = musterd(**QUICK)
    server.api.open("job", demand=2)
    holder, invited = server.device(1), server.device(2)
    seat, ticket = holder.take_seat(), invited.offer()["ticket"]
    server.api.put("/v1/drain")
    former = store_format(server)

    server.build = LATER_BUILD
    server.take_over()

    assert store_format(server) == former + 1
    assert server.api.request("GET", "/healthz").status == 503
    server.api.delete("/v1/drain")
    assert server.api.request("GET", "/healthz").status == 200
    assert holder.ping(seat["lease"])["proof"] == seat["proof"]
    assert invited.accept(ticket)["reply"] == "assign"
    assert f"pid {server.process.pid} " in run("musterd", "-c", server.config_path, status=1).stderr
    # The way back is closed, and trying it does no harm.
    server.build = BUILD
    assert "a newer muster wrote this file" in server.successor().wait(1).stderr
    assert holder.report(seat["lease"])["reply"] == "ok"


def test_a_broken_configuration_changes_nothing(musterd):
    server = musterd(**QUICK)
    server.api.submit("big", demand=1, public_constraint={"ram": 4})
    good, former = dict(server.config), store_format(server)
    server.build = LATER_BUILD

    with socket.create_server(("127.0.0.1", 0)) as taken:
        for change, complaint, reads_store in [
            ({"tick": "soon"}, "tick", False),
            ({"api": f"127.0.0.1:{taken.getsockname()[1]}"}, "in use", False),
            ({"listen": server.address.replace("127.0.0.1", "0.0.0.0"), "auth": "none"},
             "only a restart", False),
            ({"cluster": {"etcd": [f"http://127.0.0.1:{free_port()}"]}}, "--move-to", False),
            ({"attributes": ["colour"]}, "ram", True),
        ]:
            server.config = dict(good)
            server.configure(**change)
            failed = server.successor().wait(None)
            assert failed.returncode in (1, 2) and complaint in failed.stderr
            assert reads_store or "handing over" not in server.log

    assert_serves(server, "job")
    assert store_format(server) == former
    server.config = good
    server.configure()
    server.take_over()
    assert_serves(server, "later")


class Relay:
    """Stands in for a server's socket, and keeps back the first message of one step."""

    def __init__(self, server, step):
        self.has_come = threading.Event()
        self._may_pass = threading.Event()
        self._step = step
        self._path = server.state / "takeover"
        self._real = self._path.rename(server.state / "real")
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._folder = os.open(server.state, os.O_PATH)
        self._listener.bind(f"/proc/self/fd/{self._folder}/takeover")
        self._listener.listen()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.let_pass()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join(PATIENCE)
        self._listener.close()
        self._step_aside()
        os.close(self._folder)

    def let_pass(self):
        self._may_pass.set()

    def _step_aside(self):
        with suppress(FileNotFoundError):
            self._real.replace(self._path)

    def _serve(self):
        with suppress(OSError), self._listener.accept()[0] as successor, \
                socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
            self._step_aside()
            server.connect(f"/proc/self/fd/{self._folder}/takeover")
            self._carry({successor: server, server: successor})

    def _carry(self, other_end):
        while True:
            source = select.select(other_end, [], [])[0][0]
            message, descriptors, _, _ = socket.recv_fds(source, 16384, 253)
            if not message:
                return
            try:
                if json.loads(message)["step"] == self._step:
                    self.has_come.set()
                    self._may_pass.wait(PATIENCE)
                    if self._step is None:
                        return
                socket.send_fds(other_end[source], [message], descriptors)
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)

    def drop(self):
        """Closes both connections, and passes nothing more."""
        self._step = None
        self.let_pass()


@contextmanager
def held_at(server, step, *flags):
    """Yields a successor that has got so far, and the relay."""
    with Relay(server, step) as relay:
        successor = server.successor(*flags)
        wait_until(lambda: relay.has_come.is_set() or successor.returncode is not None, step)
        yield successor, relay


def failures(server):
    return server.log.count("serving on, since")


STEPS = ["hello", "welcome", "pause", "paused", "ready", "go"]


def test_a_successor_killed_at_any_step_leaves_the_server_and_its_store(musterd, start_fleet):
    server = musterd(**QUICK)
    fleet = start_fleet(server)
    former = store_format(server)
    server.build = LATER_BUILD

    for number, step in enumerate(STEPS, 1):
        with held_at(server, step) as (successor, _):
            assert successor.returncode is None, successor.stderr
            successor.kill()
        wait_until(lambda: failures(server) == number, "the server to serve on")
        fleet.await_reports()
        assert store_format(server) == former

    fleet.assert_nothing_lost()


@pytest.mark.parametrize("step", STEPS if LONG else ["ready"])
def test_a_successor_that_hangs_is_ended_and_the_server_serves_on(musterd, step):
    server = musterd(**QUICK)
    former = store_format(server)
    server.build = LATER_BUILD

    # On a loaded machine, its time may be up before it has got that far.
    for timeout in 0.3, 1, 4, 16:
        with held_at(server, step, "--timeout", timeout) as (successor, relay):
            successor.signal(signal.SIGSTOP)
            relay.let_pass()
            if successor.wait(None).returncode == -signal.SIGKILL and relay.has_come.is_set():
                break
    assert successor.returncode == -signal.SIGKILL

    wait_until(lambda: failures(server), "the server to serve on")
    assert_serves(server, "job")
    assert store_format(server) == former


def test_a_successor_that_is_told_to_stop_takes_nothing_over(server):
    with held_at(server, "go") as (successor, relay):
        successor.signal(signal.SIGTERM)
        relay.let_pass()
        assert "told to stop" in successor.wait(1).stderr
    assert_serves(server, "job")


def test_a_server_does_not_serve_on_from_memory_once_its_successor_has_committed(server):
    server.build = LATER_BUILD
    with held_at(server, "serving") as (successor, relay):
        successor.kill()
        relay.drop()
    server.await_exit(1)
    assert "ended just after it took the store" in server.log
    server.start()


def test_while_it_is_paused_a_server_answers_all_and_decides_nothing(musterd):
    server = musterd(**QUICK)
    server.api.open("job", demand=3)
    holder, invited = server.device(1), server.device(2)
    lease, ticket = holder.take_seat()["lease"], invited.offer()["ticket"]
    waiter = server.spawn("musterctl", "--api", server.api.address, "round", "wait", "job")
    wait_until(lambda: is_waiting(waiter), "the wait to begin")
    former = server.process

    with held_at(server, "ready") as (successor, relay), ThreadPoolExecutor() as pool:
        submitting = pool.submit(server.ctl, "job", "show", "job")
        assert server.device(3).checkin()["reply"] == "offer"
        assert invited.accept(ticket)["reply"] == "wait"
        assert holder.report(lease)["reply"] == "wait"
        # The successor may have given it by the time that such an answer arrives.
        assert server.device(4).ping(lease)["reply"] == "wait"
        assert server.api.request("GET", "/healthz").status == 200
        assert "muster_" in server.api.request("GET", "/metrics").text
        assert "another takeover is under way" in server.successor().wait(1).stderr
        assert not submitting.done()
        server.configure(mode="offline")
        former.signal(signal.SIGHUP)
        relay.let_pass()
        server.await_successor(successor)
        submitting.result()

    wait_until(lambda: server.api.stats()["mode"] == "offline", "the reload")
    server.reload(mode="online")
    assert server.device(4).ping(lease)["reply"] == "gone"
    assert holder.report(lease)["reply"] == "ok"
    assert invited.report(invited.accept(ticket)["lease"])["reply"] == "ok"
    server.device(3).report(server.device(3).join()["lease"])
    waiter.wait()


@pytest.mark.parametrize("step", ["hello", "pause"])
def test_a_reload_that_the_successor_has_missed_is_not_undone(server, step):
    with held_at(server, step) as (successor, relay):
        server.configure(mode="offline")
        server.reload()
        relay.let_pass()
        server.await_successor(successor)

    wait_until(lambda: server.api.stats()["mode"] == "offline", "the reload")


def test_a_server_that_cannot_commit_does_not_hand_over(server):
    server.api.submit("first", demand=1)
    with full_disk(server):
        assert "cannot commit" in server.successor().wait(1).stderr
    wait_until(lambda: server.api.request("GET", "/healthz").status == 200, "the recovery")
    assert_serves(server, "job")


def test_addresses_come_and_go_and_a_chosen_port_stays(musterd):
    http = f"127.0.0.1:{free_port()}"
    server = musterd(api="127.0.0.1:0", listen_http=http)
    api = server.log.split("API at http://")[1].split(",")[0]
    first, server.address = server.address, f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    server.configure(listen=server.address)

    server.take_over()

    server.api.address = api
    assert_serves(server, "job")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", int(first.split(":")[1])))
    with udp_to_http(Api(http)) as server.address:
        assert_serves(server, "over-http")


def test_with_no_server_it_is_a_start_and_with_one_that_cannot_hand_over_an_error(musterd,
                                                                                  tmp_path):
    server = musterd(state=str(tmp_path / ("long" * 40)))
    server.take_over()
    server.kill()
    server.take_over()
    assert "no server is running" in server.log
    # As with release 0.1.0, which has the lock and no socket.
    (server.state / "takeover").unlink()
    assert "cannot hand over" in server.successor().wait(1).stderr
    assert_serves(server, "job")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_successor_becomes_the_same_user_or_is_refused(request, tmp_path):
    folder = Path(f"/tmp/muster-takeover-{os.getpid()}")
    request.addfinalizer(lambda: shutil.rmtree(folder))
    server = Server(folder, {"user": "nobody"})
    request.addfinalizer(server.close)
    server.start()
    server.configure(dataplane={"workers": 2})

    server.take_over()

    assert_serves(server, "job")
    assert {path.owner() for path in server.state.iterdir()} == {"nobody"}
    assert (server.state / "takeover").stat().st_mode & 0o077 == 0
    assert "Uid:\t65534\t65534\t65534" in Path(f"/proc/{server.process.pid}/status").read_text()
    private = Certificate(tmp_path / "private")
    tmp_path.chmod(0o700)
    server.configure(cluster={"etcd": f"https://127.0.0.1:{free_port()}",
                              "etcd_tls": {"ca": str(private.path)}})
    assert "etcd_tls: " in server.successor().wait(2).stderr
    assert "serving on" not in server.log
    del server.config["user"], server.config["cluster"]
    server.configure()
    assert "another user" in server.successor().wait(1).stderr


def test_the_successor_becomes_systemds_main_process_and_feeds_its_watchdog(musterd):
    def hear(words):
        """Returns the next such message, and who sent it."""
        while True:
            message, control, _, _ = systemd.recvmsg(4096, 64)
            assert b"STOPPING" not in message
            if words in message.decode():
                return message.decode(), int.from_bytes(control[0][2][:4], "little")

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0muster-takeover-{os.getpid()}")
        systemd.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        systemd.settimeout(PATIENCE)
        server = musterd(prefix=["env", f"NOTIFY_SOCKET=@muster-takeover-{os.getpid()}",
                                 "WATCHDOG_USEC=800000"])
        former = hear("READY=1")[1]
        # As ExecReload runs it, with neither variable. The output stays open in the background.
        command = ["sh", "-c", f'exec "$@" >>{server.folder}/log 2>&1', "sh"]
        starter = server.spawn("musterd", "-c", server.config_path, "--takeover", "--detach",
                               prefix=command)
        # musterd blocks once a few messages lie unread.
        message, sender = hear("MAINPID=")
        starter.wait()
        successor = int((server.state / "lock").read_text().split()[1])
        try:
            assert (message.split()[0], sender) == (f"MAINPID={successor}", former)
            assert hear("READY=1")[1] == hear("WATCHDOG=1")[1] == successor
            systemd.close()
            server.await_exit(0)
            server.configure(tick="soon")
            run("musterd", "-c", server.config_path, "--takeover", "--detach", status=2)
        finally:
            with open(os.pidfd_open(successor)) as ending:
                os.kill(successor, signal.SIGTERM)
                assert select.select([ending], [], [], PATIENCE)[0]
    assert (server.folder / "log").read_text().endswith("stopping\n")


@pytest.mark.parametrize("arguments, complaint", [
    ("--takeover --check", "not both"),
    ("--detach", "needs --takeover"),
    ("--timeout 5s", "needs --takeover"),
    ("--takeover --timeout soon", "--timeout"),
    ("--takeover --timeout 0", "--timeout"),
])
def test_a_misused_flag_is_named(tmp_path, arguments, complaint):
    assert complaint in run("musterd", *arguments.split(), cwd=tmp_path, status=2).stderr


def test_a_dpdk_port_is_opened_once_the_former_server_has_exited(musterd):
    link = Link(musterd, "memif", **QUICK)
    link.server.api.open("job", demand=5)
    link.server.take_over()
    link.gen("fleet", "--count", 5, "--work", "1ms", "--duration", "5m")
    wait_until(lambda: link.server.api.round("job")["state"] == "done", "the round")


def test_on_a_shared_card_requests_go_through_the_kernel_meanwhile(request, musterd):
    near, far = linked_hosts(request, queues=2)
    far.run(f"ip address add {SERVER_IPV4}/24 dev server")
    server = musterd(**QUICK, prefix=far.prefix, listen=list(ADDRESSES.values())[0], auth="none",
                     dataplane={"interface": "server"})
    server.gen("fleet", "--count", 100, "--duration", "5m", prefix=near.prefix)

    def await_traffic(counter):
        before = server.ctl_json("stats")[counter]
        wait_until(lambda: server.ctl_json("stats")[counter] > before, counter)

    await_traffic("xdp_received")
    with held_at(server, "go") as (successor, _):
        assert "xdp" not in far.run("ip link show server")
        assert Device(server.address, 1, {}, near.prefix).checkin()["reply"] == "wait"
        successor.kill()
    wait_until(lambda: "through the kernel, and not XDP" in server.log, "the warning")
    await_traffic("received")
    for _ in range(2):
        server.take_over()
        await_traffic("xdp_received")


def test_a_follower_and_a_leader_are_taken_over_under_load(musterd, start_fleet, keys):
    nodes = [musterd(**QUICK, cluster=keys | {"node": name, "election_ttl": "10m",
                                              "link": f"127.0.0.1:{free_port()}"})
             for name in "ab"]
    leader = await_leader(nodes)
    [follower] = set(nodes) - {leader}
    fleet = start_fleet(follower)
    term = standing(leader)["term"]

    with held_at(leader, "go") as (successor, _):
        successor.kill()
    follower.take_over()
    fleet.await_reports()
    assert standing(leader)["term"] == term
    # Its lease in etcd would last for minutes, so only a hand-over lets another lead.
    for _ in range(10 if LONG else 1):
        await_leader(nodes).take_over()
        fleet.await_reports()
    assert standing(await_leader(nodes))["term"] > term

    fleet.assert_nothing_lost()
    wait_until(lambda: [node["state"] for node in standing(leader)["nodes"]] == ["serving"] * 2)


def test_a_successor_that_does_not_serve_yet_stands_in_no_election(musterd, etcd, keys):
    """It could take no turn as the leader, and has no API for a reload to act on."""
    node = musterd(**QUICK, cluster=keys | {"election_ttl": "2s"})
    await_leader([node])
    leader = {"key": encoded(f"/muster/{keys['name']}/leader")}

    with held_at(node, "pause") as (successor, _):
        node.process.signal(signal.SIGSTOP)
        try:
            etcd.ask("kv/deleterange", leader)
            time.sleep(2)
            assert "kvs" not in etcd.ask("kv/range", leader)
        finally:
            successor.kill()
            node.process.signal(signal.SIGCONT)
    await_leader([node])
    assert "beside another of that name" in node.log


def test_a_node_is_not_taken_over_by_one_that_could_not_lead(musterd, keys):
    node = musterd(**QUICK, cluster=keys, attributes=["ram"])
    node.api.open("job", demand=1, public_constraint="@ram:[4 8]")
    node.configure(attributes=["cpu"])

    assert "cannot serve the job job" in node.successor().wait(1).stderr
    node.device(1, ram=4).join()

    node.stop()
    node.start()
    wait_until(lambda: "cannot serve the job job" in node.api.request("GET", "/healthz").text,
               "the cause")
