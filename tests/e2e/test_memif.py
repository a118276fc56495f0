"""A memif peer may leave at any moment. DPDK then unmaps the rings, even under a busy poller."""

import os
import re
import select
import signal
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness import wait_until
from harness.link import Link

DEPARTURES = 4


class Relay:
    """Carries a link's control connection, so that it can be cut while both ends are busy.

    A peer that exits stops sending well before its connection closes, which rarely hits the race.
    """

    def __init__(self, link):
        self._server = "\0" + link.memif_socket
        link.memif_socket += "-relay"
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind("\0" + link.memif_socket)
        self._listener.listen()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut(self):
        self._client.shutdown(socket.SHUT_RDWR)

    def _serve(self):
        with suppress(OSError):
            while True:
                self._client, _ = self._listener.accept()
                with self._client, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
                    with suppress(OSError):
                        server.connect(self._server)
                        self._carry({self._client: server, server: self._client})

    @staticmethod
    def _carry(other_end):
        while True:
            source = select.select(other_end, [], [])[0][0]
            message, descriptors, _, _ = socket.recv_fds(source, 1024, 1)
            if not message:
                return
            socket.send_fds(other_end[source], [message], descriptors)
            for descriptor in descriptors:
                os.close(descriptor)


def await_traffic(link, *processes):
    start = link.server.api.stats()["checkins"]

    def flowing():
        for process in processes:
            assert process.returncode is None, process.stderr
        return link.server.api.stats()["checkins"] > start + 5000

    wait_until(flowing, "check-ins")


def test_both_ends_outlive_a_disconnection_while_they_use_the_rings(musterd):
    link = Link(musterd, "memif")
    with Relay(link) as relay:
        for _ in range(2 * DEPARTURES):
            flood = link.gen("flood", "--duration", 600)
            await_traffic(link, flood)
            relay.cut()
            await_traffic(link, flood)
            flood.signal(signal.SIGTERM)
            assert flood.json()["answered"] > 0


def test_musterd_outlives_a_client_that_leaves_before_it_is_greeted(musterd):
    link = Link(musterd, "memif")
    link.server.process.signal(signal.SIGSTOP)
    os.waitpid(link.server.process.pid, os.WUNTRACED)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
        client.connect("\0" + link.memif_socket)
    link.server.process.signal(signal.SIGCONT)
    assert link.gen("flood", "--duration", "0.1s").json()["answered"] > 0


@pytest.mark.parametrize("workers", [1, 3])
def test_musterd_outlives_generators_that_leave_in_full_flood(musterd, workers):
    link = Link(musterd, "memif", workers)
    for departure in range(DEPARTURES):
        flood = link.gen("flood", "--duration", 60, "--rate", "1e9")
        await_traffic(link, flood)
        flood.signal(signal.SIGKILL if departure % 2 == 0 else signal.SIGTERM)
        flood.wait(status=None)
    assert link.gen("flood", "--duration", "0.1s").json()["answered"] > 0


@pytest.mark.parametrize("flags", [[], ["--skip-pauses"]])
def test_a_flood_counts_its_own_pause_unless_told_to_skip_it(musterd, flags):
    link = Link(musterd, "memif")
    started = time.monotonic()
    flood = link.gen("flood", "--duration", 600, "--rate", 20000, *flags)
    await_traffic(link, flood)
    flood.signal(signal.SIGSTOP)
    time.sleep(2)
    flood.signal(signal.SIGCONT)
    await_traffic(link, flood)
    flood.signal(signal.SIGTERM)
    seconds = flood.json()["seconds"]
    if flags:
        assert seconds < time.monotonic() - started - 1.9
    else:
        assert seconds > 2


def test_a_worker_goes_back_to_sleep_after_a_flood(musterd):
    link = Link(musterd, "memif")
    assert link.gen("flood", "--duration", "0.5s").json()["answered"] > 0
    (worker,) = (task for task in Path(f"/proc/{link.server.process.pid}/task").iterdir()
                 if (task / "comm").read_text() == "worker-0\n")

    def sleeps():
        return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)",
                             (worker / "status").read_text())[1])

    before = sleeps()
    wait_until(lambda: sleeps() > before + 100, "the worker to sleep")


def test_a_generator_outlives_servers_that_leave_in_full_flood(musterd):
    link = Link(musterd, "memif")
    flood = link.gen("flood", "--duration", 600, "--rate", "1e9")
    for departure in range(DEPARTURES):
        await_traffic(link, flood)
        link.server.kill() if departure % 2 == 0 else link.server.stop()
        link.server.start()
    await_traffic(link, flood)
    flood.signal(signal.SIGTERM)
    assert flood.json()["answered"] > 0


def test_a_fleet_that_starts_before_its_server_finishes_the_job(musterd):
    link = Link(musterd, "memif")
    link.server.api.submit("job", demand=50, total_round=1, auto=True)
    link.server.stop()
    link.gen("fleet", "--count", 500, "--work", "5ms")
    link.server.start()
    wait_until(lambda: link.server.api.job("job")["state"] == "finished", "the job")


def test_a_peer_may_bring_fewer_queues_than_there_are_workers(musterd):
    link = Link(musterd, "memif", 3)
    link.queues = 2
    assert link.gen("flood", "--duration", "0.3s").json()["answered"] > 0
    workers = link.server.api.stats()["workers"]
    assert [worker["received"] > 0 for worker in workers] == [True, True, False]
