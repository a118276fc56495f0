"""Every route of the HTTP API."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT, wait_until

ROUND = "/v1/jobs/a/rounds/1"


def test_a_job_is_created_once(server):
    job = {"name": "a", "demand": 100, "over_selection": 1.1}
    first = server.api.request("POST", "/v1/jobs", job)
    again = server.api.request("POST", "/v1/jobs", job)
    other = server.api.request("POST", "/v1/jobs", job | {"demand": 3})

    assert (first.status, again.status, other.status) == (201, 200, 409)
    assert first.headers["Content-Type"] == "application/json"
    assert first.json["id"] == again.json["id"]
    shown = server.api.job("a")
    assert (shown["state"], shown["demand"], shown["rounds_done"]) == ("idle", 100, 0)
    assert {"score", "allocated_total"} <= set(shown)
    assert set(shown["estimate"]) == {
        "total_rounds", "total_demand", "remaining_demand", "remaining_time"}


def test_numbers_and_text_come_back_as_they_were_sent(server):
    server.api.submit("a", demand=1, quorum=0.8, payload='"><x>\n=1+1\u00e9')
    server.api.submit("b", demand=1, weight=0.1 + 0.2)

    assert '"quorum": 0.8,' in server.api.request("GET", "/v1/jobs/a").text
    assert server.api.job("a")["payload"] == '"><x>\n=1+1\u00e9'
    assert server.api.job("b")["weight"] == 0.1 + 0.2


def test_jobs_come_in_pages(server):
    names = [f"job-{number}" for number in range(5)]
    for name in names:
        server.api.submit(name, demand=1)

    whole = server.api.get("/v1/jobs")
    first = server.api.get("/v1/jobs?limit=3")
    second = server.api.get(f"/v1/jobs?limit=3&from={first['next']}")

    assert [job["name"] for job in whole["jobs"]] == names
    assert [job["name"] for job in first["jobs"] + second["jobs"]] == names
    assert whole["next"] is None and second["next"] is None


def test_jobs_can_be_listed_by_state(server):
    server.api.submit("idle", demand=1)
    server.api.open("active", demand=1)
    server.api.submit("finished", demand=1)
    server.api.delete("/v1/jobs/finished")

    for state in ("idle", "active", "finished"):
        assert [job["name"] for job in server.api.get(f"/v1/jobs?state={state}")["jobs"]] == [state]


def test_a_round_is_opened_resized_sealed_and_ended(server):
    api = server.api
    api.submit("a", demand=100, over_selection=1.1)

    assert [api.request("PUT", ROUND).status for _ in range(2)] == [201, 200]
    assert api.round("a")["seats"] == 110
    assert api.job("a")["state"] == "active"
    assert api.request("PUT", "/v1/jobs/a/rounds/2").status == 409
    assert api.patch(ROUND, {"demand": 10})["seats"] == 11
    changed = api.patch(ROUND, {"demand": 20, "sealed": True})
    assert (changed["demand"], changed["sealed"]) == (20, True)
    assert [api.delete(ROUND)["state"] for _ in range(2)] == ["ended", "ended"]
    assert api.request("PATCH", ROUND, {"demand": 5}).status == 409
    assert api.put("/v1/jobs/a/rounds/2", {"demand": 7})["demand"] == 7
    assert [(each["number"], each["state"]) for each in api.get("/v1/jobs/a/rounds")["rounds"]] == [
        (1, "ended"), (2, "open")]


def test_finishing_a_job_ends_its_round(server):
    server.api.open("a", demand=1)

    assert [server.api.delete("/v1/jobs/a")["state"] for _ in range(2)] == ["finished"] * 2
    assert server.api.round("a")["state"] == "ended"
    assert server.api.request("PUT", "/v1/jobs/a/rounds/2").status == 409


def test_seats_come_in_pages(server):
    server.api.open("a", demand=5)
    device = server.device(7)
    seat = device.take_seat()["seat"]

    first = server.api.get(f"{ROUND}/seats?limit=2")
    seats = server.api.seats("a")

    assert (first["seats"], first["next"]) == (seats[:2], 2)
    assert [each["seat"] for each in seats] == [0, 1, 2, 3, 4]
    assert {"seat", "attempt", "device", "state", "gang", "rank"} <= set(seats[seat])
    assert (seats[seat]["device"], seats[seat]["state"]) == (device.id, "running")
    assert server.api.get(f"{ROUND}/seats/{seat}") == seats[seat]


def test_waiting_on_a_round_blocks_nobody(server):
    server.api.open("a", demand=1)
    device = server.device(1)

    with ThreadPoolExecutor(20) as pool:
        filled = [pool.submit(server.api.get, f"{ROUND}?wait=filled") for _ in range(10)]
        closed = [pool.submit(server.api.get, f"{ROUND}?wait=closed") for _ in range(10)]
        assert server.api.get(f"{ROUND}?wait=filled&timeout=200ms")["running"] == 0
        assert not any(waiter.done() for waiter in filled + closed)

        lease = device.take_seat()["lease"]
        assert [waiter.result()["running"] for waiter in filled] == [1] * 10
        assert not any(waiter.done() for waiter in closed)

        device.report(lease)
        assert [waiter.result()["state"] for waiter in closed] == ["done"] * 10
    assert server.api.get(f"{ROUND}?wait=filled")["state"] == "done"


def test_a_waiter_that_leaves_is_let_go(server):
    server.api.open("a", demand=1)
    waiter = server.api.connect()
    waiter.request("GET", f"{ROUND}?wait=closed&timeout=1h")

    waiter.sock.shutdown(socket.SHUT_WR)

    while waiter.sock.recv(4096):
        pass
    waiter.close()
    assert server.api.round("a")["state"] == "open"


def test_a_waiter_is_told_when_the_server_stops(server):
    server.api.open("a", demand=1)
    waiter = server.api.connect()
    waiter.request("GET", f"{ROUND}?wait=closed")
    server.api.get(f"{ROUND}?wait=closed&timeout=0.1")

    server.stop()

    response = waiter.getresponse()
    assert (response.status, b"stopping" in response.read()) == (503, True)


def test_slow_clients_block_nobody(server):
    clients = [server.api.connect() for _ in range(60)]
    beginnings = [b"", b"GET /v1/jo", b"POST /v1/jobs HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"]
    for number, client in enumerate(clients):
        client.send(beginnings[number % 3])

    assert server.api.submit("a", demand=1)["name"] == "a"
    for client in clients:
        client.close()


def test_one_connection_serves_many_requests(server):
    connection = server.api.connect()
    for method, path, status in [("GET", "/healthz", 200), ("GET", "/v1/jobs/none", 404),
                                 ("HEAD", "/healthz", 200), ("GET", "/nowhere", 404)] * 3:
        connection.request(method, path)
        response = connection.getresponse()
        assert (response.status, response.read() == b"") == (status, method == "HEAD")
        assert not response.will_close


def test_supply_shows_a_check_in_at_once(server):
    server.device(1, ram=2).checkin()
    server.device(2, ram=8).checkin()

    assert server.api.get("/v1/supply?condition=@ram:[4+%2Binf]")["share"] == 0.5
    assert server.api.get("/v1/supply")["share"] == 1


def test_plan_and_explain_show_who_is_ahead(server):
    server.api.open("low", demand=1)
    server.api.open("high", demand=1, priority=5)
    server.device(1).checkin()

    assert [job["name"] for job in server.api.get("/v1/plan")["jobs"]] == ["high", "low"]
    assert server.api.get("/v1/jobs/low/explain")["ahead"] == ["high"]


def test_a_plan_can_be_put(musterd):
    server = musterd(policies=["external"])
    server.api.open("a", demand=1)
    second = server.api.open("b", demand=1)

    plan = server.api.put("/v1/plan", {"scores": {"a": 1, "b": 2}})

    assert [job["name"] for job in plan["jobs"]] == ["b", "a"]
    assert server.device(1).offer()["job"] == second["id"]
    assert server.api.request("PUT", "/v1/plan", {"scores": {"a": "high"}}).status == 400
    assert server.api.request("PUT", "/v1/plan", {"score": {}}).status == 400


def read_metrics(server):
    response = server.api.request("GET", "/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    typed = re.findall(r"^# TYPE (\w+) (?:counter|gauge)$", response.text, re.MULTILINE)
    typed += [name + part for part in ("_bucket", "_sum", "_count")
              for name in re.findall(r"^# TYPE (\w+) histogram$", response.text, re.MULTILINE)]
    samples = dict(line.split(" ") for line in response.text.splitlines() if line[0] != "#")
    assert sorted(typed) == sorted({sample.partition("{")[0] for sample in samples})
    return {name: float(value) for name, value in samples.items()}


def test_stats_and_metrics_count_what_happened(musterd):
    server = musterd(dataplane={"workers": 2})
    server.api.open("secret-name", demand=2)
    server.device(1).take_seat()

    wait_until(lambda: server.api.stats()["replies"]["assign"] >= 1)
    stats = server.api.stats()
    metrics = read_metrics(server)

    assert stats["checkins"] == sum(worker["checkins"] for worker in stats["workers"]) >= 1
    assert (stats["leases"], stats["waiting"], len(stats["workers"])) == (1, 0, 2)
    assert stats["commits"] >= 3 and stats["uptime"] > 0
    assert metrics["muster_checkins_total"] == stats["checkins"]
    assert metrics["muster_leases"] == metrics['muster_jobs{state="active"}'] == 1
    assert metrics['muster_dropped_packets_total{reason="malformed"}'] == 0
    assert metrics['muster_worker_polls_total{worker="1"}'] > 0
    assert metrics["muster_healthy"] == 1
    assert not any("secret-name" in name for name in metrics)
    assert server.api.get("/healthz") == {"status": "ok"}


def test_the_manual_names_every_key_and_metric(server):
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("api.md", "jobs.md"))
    server.api.open("a", demand=1)
    paths = ["/v1/jobs/a", "/v1/jobs/a/explain", "/v1/jobs/a/key", ROUND, f"{ROUND}/seats/0",
             "/v1/plan", "/v1/supply", "/v1/stats", "/healthz"]

    names = {key for path in paths for key in server.api.get(path)}
    metrics = server.api.request("GET", "/metrics").text
    names |= set(re.findall(r"# TYPE (?:muster_)?(\w+)", metrics))

    assert {name for name in names if not re.search(f'[`"]{name}[`"{{]', manual)} == set()
