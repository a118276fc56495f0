"""Bad requests and datagrams get an error or a counter, and change nothing."""

import random
import socket

import pytest

from harness import Server, wait_until

ROUND = "/v1/jobs/a/rounds/1"

REFUSALS = [
    ("GET", "/", None, 404, "no route"),
    ("GET", "/v1/jobs/", None, 404, "no route"),
    ("POST", "/v1/device", b"x", 404, "no route"),
    ("GET", "/v1/jobs/b", None, 404, 'no job "b"'),
    ("GET", "/v1/jobs/a%2Fkey", None, 404, 'no job "a/key"'),
    ("GET", "/v1/jobs/b/key", None, 404, "no job"),
    ("GET", "/v1/jobs/b/explain", None, 404, "no job"),
    ("GET", "/v1/jobs/b/rounds", None, 404, "no job"),
    ("DELETE", "/v1/jobs/b", None, 404, "no job"),
    ("PUT", "/v1/jobs/b/rounds/1", None, 404, "no job"),
    ("GET", "/v1/jobs/a/rounds/2?wait=closed", None, 404, "no round 2"),
    ("DELETE", "/v1/jobs/a/rounds/2", None, 404, "no round 2"),
    ("GET", f"{ROUND}/seats/3", None, 404, "no seat 3"),
    ("PUT", f"{ROUND}/seats/3", None, 404, "seat"),
    ("PUT", f"{ROUND}/seats/0", None, 409, "seat"),
    ("PUT", "/v1/jobs/a/rounds/9", None, 409, "round"),
    ("PUT", "/v1/plan", {"scores": {}}, 409, "external"),
    ("DELETE", "/v1/jobs/a%00b", None, 400, "percent-encoded"),
    ("GET", "/v1/jobs/%ff", None, 400, "UTF-8"),
    ("GET", "/v1/jobs/a/rounds/0", None, 400, "from 1"),
    ("DELETE", "/v1/jobs/a/rounds/4294967297", None, 400, "whole number"),
    ("GET", f"{ROUND}/seats/-1", None, 400, "whole number"),
    ("GET", "/v1/jobs?limt=1", None, 400, 'did you mean "limit"'),
    ("DELETE", "/v1/jobs/a?dry_run", None, 400, "dry_run"),
    ("GET", "/v1/jobs?limit=0", None, 400, "limit"),
    ("GET", "/v1/jobs?limit=10001", None, 400, "10000"),
    ("GET", "/v1/jobs?from=1&from=2", None, 400, "twice"),
    ("GET", "/v1/jobs?state=actve", None, 400, 'did you mean "active"'),
    ("GET", f"{ROUND}/changes?after=7", None, 400, "cursor"),
    ("GET", "/v1/jobs/a/rounds/2/changes", None, 404, "no round 2"),
    ("GET", f"{ROUND}?wait=done", None, 400, "filled or closed"),
    ("GET", f"{ROUND}?wait=closed&timeout=soon", None, 400, "timeout"),
    ("GET", f"{ROUND}?wait=closed&timeout=25h", None, 400, "24h"),
    ("GET", f"{ROUND}?timeout=1", None, 400, "wait="),
    ("GET", "/v1/supply?condition=@ram:[4", None, 400, "column"),
    ("GET", "/v1/supply?condition=@rom:[4+8]", None, 400, "rom"),
    ("POST", "/v1/jobs", None, 400, "empty"),
    ("POST", "/v1/jobs", b'{"name": "b",\n "demand": }', 400, "line 2, column 12"),
    ("POST", "/v1/jobs", b'{"name": "b", "demand": 1, "demand": 2}', 400, "duplicate"),
    ("POST", "/v1/jobs", b'{"name": "\xff"}', 400, "column"),
    ("POST", "/v1/jobs", b"[" * 4000, 400, "depth"),
    ("POST", "/v1/jobs", b"[" * 100000, 413, "4096 keys and values"),
    ("POST", "/v1/jobs", [{"name": "b", "demand": 1}], 400, "one JSON object"),
    ("POST", "/v1/jobs", {"name": "b", "demnad": 1}, 400, "demand"),
    ("POST", "/v1/jobs", {"name": '"><x>,=1+1', "demand": 1}, 400, "name"),
    ("POST", "/v1/jobs", {"name": "b", "demand": 1, "public_constraint": {"rom": 1}}, 400, "rom"),
    ("POST", "/v1/jobs", b" " * (8 * 1024 * 1024 + 1), 413, "at most"),
    ("PATCH", ROUND, b" " * 5000, 413, "at most"),
    ("PATCH", ROUND, None, 400, "nothing to change"),
    ("PATCH", ROUND, {"demand": 9, "seal": True}, 400, "sealed"),
    ("PATCH", ROUND, {"demand": 9, "sealed": False}, 400, "sealed"),
    ("PATCH", ROUND, {"demand": 9, "sealed": "yes"}, 400, "true or false"),
    *[("PATCH", ROUND, {"demand": demand, "sealed": True}, 400, "demand")
      for demand in (0, -1, 1.5, "9", 2 ** 32 + 1, 1e300)],
    ("PUT", f"{ROUND}/seats/0", {"attempt": 0}, 400, "attempt"),
    ("PUT", f"{ROUND}/seats/0", {"failed": 1}, 400, "failed"),
    ("DELETE", ROUND, {"force": True}, 400, "force"),
]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("musterd"), {})
    try:
        server.start()
        server.api.open("a", demand=3)
        yield server
    finally:
        server.close()


def state_of(server):
    jobs = server.api.get("/v1/jobs")["jobs"]
    return [(job["name"], job["state"], job["round"]["demand"], job["round"]["sealed"],
             job["round"]["running"]) for job in jobs]


@pytest.fixture
def server(shared):
    """One server for all of these tests, since none may change it."""
    yield shared
    assert state_of(shared) == [("a", "active", 3, False, 0)]


@pytest.mark.parametrize("method, path, body, status, cause", REFUSALS,
                         ids=[f"{row[0]} {row[1]} {row[4]}" for row in REFUSALS])
def test_refusal(server, method, path, body, status, cause):
    response = server.api.request(method, path, body)

    assert response.status == status, response.text
    assert list(response.json) == ["error"]
    assert cause in response.json["error"]


def test_a_wrong_method_is_told_the_right_ones(server):
    response = server.api.request("POST", ROUND)

    assert (response.status, response.headers["Allow"]) == (405, "GET, HEAD, PUT, PATCH, DELETE")


@pytest.mark.parametrize("headers", [
    {"Origin": "http://example.org"}, {"Origin": "null"}, {"Host": "example.org:7421"},
    {"Host": "127.0.0.1.example.org"}, {"Host": "localhost.example.org"},
    {"Sec-Fetch-Site": "cross-site"}])
def test_web_pages_are_refused(server, headers):
    assert server.api.request("DELETE", "/v1/jobs/a", headers=headers).status == 403


@pytest.mark.parametrize("kind, status", [
    ("text/plain", 415), ("application/x-www-form-urlencoded", 415), ("", 415),
    ("multipart/form-data; boundary=application/json", 415),
    ("application/json", 200), ("Application/JSON ; charset=utf-8", 200)])
def test_a_body_must_not_claim_to_be_other_than_json(server, kind, status):
    job = {"name": "a", "demand": 3}

    assert server.api.request("POST", "/v1/jobs", job, {"Content-Type": kind}).status == status


@pytest.mark.parametrize("host", ["localhost:9", "LOCALHOST", "[::1]:7421", "127.0.0.2"])
def test_any_name_of_loopback_is_ours(server, host):
    assert server.api.request("GET", "/healthz", headers={"Host": host}).status == 200


def test_a_chunked_body_is_capped_too(server):
    connection = server.api.connect()
    connection.request("PATCH", ROUND, iter([b" " * 1000] * 10 + [b'{"demand": 9}']))

    assert connection.getresponse().status == 413


def test_a_client_that_asks_first_is_spared_the_upload(server):
    headers = {"Expect": "100-continue", "Content-Length": str(1 << 30)}

    assert server.api.request("POST", "/v1/jobs", headers=headers).status == 413


def test_what_is_not_http_is_turned_away(server):
    connection = server.api.connect()
    connection.send(b"\x16\x03\x01 not http at all\r\n\r\n")

    assert not connection.sock.recv(4096).startswith(b"HTTP/1.1 2")


def test_malformed_datagrams_are_counted(server):
    chance = random.Random(1)
    host, port = server.address.split(":")
    checkin = b"\xb5\x01\x01\x00"
    batches = {
        "malformed": [b"", b"\xb5", checkin, checkin + b"\xff" * 2 + bytes(60),
                      *(b"\0" + chance.randbytes(size) for size in range(0, 1200, 50))],
        "reply": [b"\xb5\x01\x82" + bytes(61)],
        "oversize": [checkin + bytes(1300)],
    }

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for batch in batches.values():
            for datagram in batch:
                sender.sendto(datagram, (host, int(port)))
    wait_until(lambda: sum(server.api.stats()["dropped"].values())
               >= sum(map(len, batches.values())))

    stats = server.api.stats()
    assert {reason: count for reason, count in stats["dropped"].items() if count} == {
        reason: len(batch) for reason, batch in batches.items()}
    assert (stats["checkins"], stats["sent"]) == (0, 0)
