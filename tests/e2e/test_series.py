"""Series through musterctl, the API and the Python client, on one server and in a cluster."""

import pytest

from harness import run, wait_until
from harness.cluster import Member, await_leader
from harness.package import muster


def is_offered(server, device):
    return server.ctl_json("device", "checkin", "--id", device, "--attr", "ram=1", "--stay",
                           0)["reply"] == "offer"


def serve(server, device):
    seat = server.ctl_json("device", "join", "--id", device, "--attr", "ram=1")
    server.ctl("device", "report", "--id", device, "--lease", seat["lease"])
    return seat


def numbers(participants):
    return [(int(each["device"].replace("-", ""), 16), each["count"]) for each in participants]


def test_a_series_outlives_its_jobs_and_a_restart_until_it_is_deleted(musterd):
    server = musterd(pacing={"wanted": "20ms"})
    server.api.open("first", demand=20, series="s", max_participation=1)
    for device in range(1, 19):
        serve(server, device)
    assert "finish them first" in server.ctl("series", "delete", "s", status=1).stderr
    server.ctl("job", "finish", "first")
    server.kill()
    server.start()

    server.api.open("second", demand=5, series="s", max_participation=1)
    wait_until(lambda: is_offered(server, 19), "an offer")
    assert not is_offered(server, 18)
    expected = [(device, 1) for device in range(1, 19)]
    assert numbers(server.ctl_json("job", "participants", "first")["participants"]) == expected
    page = server.api.get("/v1/series/s/participants?from=15&limit=2")
    assert (numbers(page["participants"]), page["next"]) == (expected[15:17], 17)
    series = server.ctl_json("series", "show", "s")
    assert (series["rounds"], series["participants"], series["in_use"]) == (2, 18, True)
    assert server.api.get("/v1/stats")["series_memory"] == series["memory"] > 0
    assert "has no series" in server.ctl("series", "show", "s", "--tenant", "t", status=1).stderr

    server.ctl("job", "finish", "second")
    server.ctl("series", "delete", "s")
    assert "has been deleted" in server.ctl("job", "participants", "first", status=1).stderr
    server.api.open("third", demand=5, series="s", max_participation=1)
    wait_until(lambda: is_offered(server, 18), "an offer")


def test_a_tenant_sees_only_its_own_series(musterd, tmp_path):
    tokens = tmp_path / "tokens"
    admin, ours, theirs = (run("musterctl", "token", "new", tokens, role).stdout.strip()
                           for role in ("admin", "tenant:ours", "tenant:theirs"))
    server = musterd(auth={"api_tokens": str(tokens)})
    with muster.Client(server.api.address, token=ours) as client:
        job = client.submit(name="a", demand=1, series="s", auto=True, total_round=1)
        serve(server, 7)
        assert numbers(job.participants()) == [(7, 1)]
        assert client.series("s")["tenant"] == "ours"
    with muster.Client(server.api.address, token=theirs) as client:
        for call in client.series, client.delete_series:
            with pytest.raises(muster.ApiError, match="has no series"):
                call("s", "ours")
    with muster.Client(server.api.address, token=admin) as client:
        client.delete_series("s", "ours")
        assert client.stats()["series"] == 0


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_every_node_knows_the_history_across_a_failover(musterd, tmp_path, request, mode):
    etcd = Member(tmp_path)
    request.addfinalizer(etcd.kill)
    etcd.await_ready()

    def start(name):
        return musterd(mode=mode, pacing={"wanted": "20ms"},
                       cluster={"etcd": etcd.endpoint, "node": name, "election_ttl": 2})

    def open_next(node, number):
        node.ctl("round", "end", "a")
        node.ctl("round", "open", "a")
        wait_until(lambda: is_offered(node, 99), f"round {number}")

    first = await_leader([start("first")])
    first.api.open("a", demand=5, max_participation=2, min_separation=1)
    serve(first, 1)
    open_next(first, 2)
    assert not is_offered(first, 1)

    late = start("late")
    wait_until(lambda: is_offered(late, 99), "the new node")
    assert not is_offered(late, 1)
    open_next(late, 3)
    wait_until(lambda: is_offered(late, 1), "the separation's end")
    serve(late, 1)
    serve(late, 2)

    first.kill()
    await_leader([late])
    open_next(late, 4)
    open_next(late, 5)
    wait_until(lambda: is_offered(late, 2), "the separation's end")
    assert not is_offered(late, 1)
    assert numbers(late.ctl_json("job", "participants", "a")["participants"]) == [(1, 2), (2, 1)]
