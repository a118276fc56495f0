"""The device protocol by POST /v1/device. musterctl plays the device, through a relay."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import Api, Certificate, Device, free_port, run, wait_until
from test_durability import stalled_control_thread


def post(port, datagram, headers=None):
    connection = port.connect()
    try:
        connection.request("POST", "/v1/device", datagram, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


@contextmanager
def udp_socket():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        yield udp, f"127.0.0.1:{udp.getsockname()[1]}"


@contextmanager
def relay(port):
    """Gives a UDP address whose datagrams go on by HTTP."""
    def carry():
        while (received := udp.recvfrom(2000))[0]:
            udp.sendto(post(port, received[0])[1], received[1])

    with udp_socket() as (udp, address):
        thread = threading.Thread(target=carry)
        thread.start()
        try:
            yield address
        finally:
            udp.sendto(b"", udp.getsockname())
            thread.join()


@pytest.fixture
def port():
    return Api(f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_device_serves_by_http_and_by_udp_in_turn(musterd, port, mode):
    server = musterd(mode=mode, listen_http=port.address)
    server.api.open("a", demand=2, payload="v7", public_constraint={"ram": 4})

    with relay(port) as address:
        first, second = Device(address, 1, {"ram": 8}), Device(address, 2, {"ram": 8})
        assigned = first.join()
        assert assigned["payload"] == "v7"
        assert server.device(1).report(assigned["lease"])["reply"] == "ok"
        lease = second.accept(server.device(2, ram=8).offer()["ticket"])["lease"]
        assert second.report(lease)["reply"] == "ok"

    assert server.api.round("a")["state"] == "done"
    assert server.api.stats()["workers"][1]["sent"] >= 4


def test_keys_are_checked_and_tls_is_spoken(musterd, port, tmp_path):
    certificate, fleet_key = Certificate(tmp_path / "devices"), tmp_path / "fleet.key"
    run("musterctl", "key", "new", fleet_key)
    key = run("musterctl", "key", "device", "--fleet-key", fleet_key, "--id", 1).stdout.strip()
    server = musterd(listen_http=port.address, listen_http_tls=certificate.config,
                     auth={"fleet_key": str(fleet_key)})
    server.api.open("a", demand=2)
    server.reload()

    with relay(Api(port.address, tls=certificate.trust())) as address:
        assert Device(address, 2, {}).checkin()["reply"] == "refused"
        assert Device(address, 1, {}).join("--key", key)["reply"] == "assign"


def test_the_port_takes_nothing_but_datagrams(musterd, port):
    server = musterd(listen_http=port.address)

    assert [post(port, body)[0] for body in (b"", b"junk", bytes(1232), bytes(1233))] == [
        204, 204, 204, 413]
    assert post(port, b"[" + b"{}," * (8 * 1024 * 1024 // 3))[0] == 413
    assert post(port, b"junk", {"Origin": "null"})[0] == 403
    assert port.request("GET", "/v1/device").status == 405
    assert port.request("GET", "/v1/jobs").status == 404
    assert server.api.stats()["dropped"]["malformed"] == 3
    server.configure(listen_http=None)
    assert "listen_http: only a restart" in server.api.request("POST", "/v1/reload").json["error"]


def test_a_request_that_is_not_decided_ends_in_silence_and_may_be_repeated(musterd, port):
    server = musterd(listen_http=port.address)
    server.api.open("a", demand=1)
    lease = server.device(1).take_seat()["lease"]
    with udp_socket() as (udp, address):
        server.ctl(*Device(address, 1, {}).arguments("report", "--lease", lease, "--timeout", 0.1),
                   status=1)
        report = udp.recv(2000)

    with stalled_control_thread(server):
        assert post(port, report) == (204, b"")

    wait_until(lambda: server.api.stats()["dropped"]["send_failed"] == 1, "the late answer")
    with ThreadPoolExecutor(16) as pool:
        assert {status for status, _ in pool.map(post, [port] * 200, [report] * 200)} == {200}
    assert server.api.round("a")["reported"] == 1
