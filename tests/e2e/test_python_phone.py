"""The Python device with a name service and a clock of the test's own."""

import socket
import time

import pytest

from harness import PATIENCE, wait_until
from harness.package import muster
from harness.relay import Relay
from harness.scheduling import QUICK

HOUR = 3600


@pytest.fixture
def server(musterd):
    server = musterd(**QUICK)
    server.api.open("job", demand=1, exec_timeout=600)
    return server


class Names:
    """Stands in for the name service. `address` is that of "fleet", or None while it is down."""

    def __init__(self):
        self.address = None
        self.asked = 0
        self._real = socket.getaddrinfo

    def __call__(self, host, port, *others, **options):
        if host == "fleet":
            self.asked += 1
            if self.address is None:
                raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
            host, port = self.address.split(":")
        return self._real(host, port, *others, **options)


@pytest.fixture
def names(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", names := Names())
    return names


@pytest.fixture
def suspend(monkeypatch):
    """Moves CLOCK_BOOTTIME alone, as a suspend does."""
    slept, real = [], time.clock_gettime
    monkeypatch.setattr(time, "clock_gettime", lambda clock: real(clock) + (
        sum(slept) if clock == time.CLOCK_BOOTTIME else 0))
    return slept.append


def test_it_starts_before_dns_and_follows_a_server_that_moves(server, names):
    device = muster.Device("fleet", id=7)

    def says_why():
        asked = names.asked
        with pytest.raises(TimeoutError) as raised:
            device.join(0.5)
        assert names.asked - asked <= 5
        return "fleet:7420: [Errno -3] Temporary failure" in str(raised.value)

    wait_until(says_why)
    with Relay(server.address) as former:
        names.address = former.address
        task = device.join(PATIENCE)
    names.address = server.address
    assert task.report()


def test_it_keeps_its_server_while_dns_is_down(server, names):
    with Relay(server.address) as relay:
        names.address = relay.address
        task = muster.Device("fleet", id=7).join(PATIENCE)
        names.address, asked = None, names.asked
        relay.requests = lambda each: [each] if names.asked > asked else []
        assert task.report(timeout=PATIENCE)


def test_an_hour_asleep_counts(server, suspend, monkeypatch):
    # So that only the sleep can make a PING due.
    monkeypatch.setattr(muster._task, "PING_PERIOD_MAX", HOUR / 2)
    task = muster.Device(server.address, id=7).join(PATIENCE)
    assert task.time_left > 500
    server.api.delete("/v1/jobs/job/rounds/1")
    suspend(HOUR)
    assert task.time_left == 0
    assert wait_until(lambda: task.lost) == "round_closed"
