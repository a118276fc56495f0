"""A memif peer may leave at any moment. DPDK then unmaps the rings, even under a busy poller."""

import signal

import pytest

from harness import wait_until
from harness.link import Link

DEPARTURES = 6


def await_traffic(link, *processes):
    start = link.server.api.stats()["checkins"]

    def flowing():
        for process in processes:
            assert process.returncode is None, process.stderr
        return link.server.api.stats()["checkins"] > start + 5000

    wait_until(flowing, "check-ins")


@pytest.mark.parametrize("workers", [1, 3])
def test_musterd_outlives_generators_that_leave_in_full_flood(musterd, workers):
    link = Link(musterd, "memif", workers)
    for departure in range(DEPARTURES):
        flood = link.gen("flood", "--duration", 60, "--rate", "1e9")
        await_traffic(link, flood)
        flood.signal(signal.SIGKILL if departure % 2 == 0 else signal.SIGTERM)
        flood.wait(status=None)
    assert link.gen("flood", "--duration", "0.1s").json()["answered"] > 0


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
