"""Following a round's seats as they change."""

import json
from concurrent.futures import ThreadPoolExecutor

CHANGES = "/v1/jobs/a/rounds/1/changes"


def states(changes):
    return [(seat["seat"], seat["attempt"], seat["state"]) for seat in changes["seats"]]


def test_each_change_wakes_the_owner_and_comes_once(server):
    server.api.open("a", demand=2)
    first, second = server.device(1), server.device(2)
    changes = server.api.get(f"{CHANGES}?timeout=0")
    assert states(changes) == []

    def after(action):
        nonlocal changes
        with ThreadPoolExecutor() as pool:
            path = f"{CHANGES}?after={changes['cursor']}"
            waiter = pool.submit(server.api.get, path)
            assert server.api.get(f"{path}&timeout=50ms")["seats"] == []
            assert not waiter.done()
            result = action()
            changes = waiter.result()
        return result

    lease = after(first.take_seat)["lease"]
    assert states(changes) == [(0, 1, "running")] and changes["seats"][0]["device"] == first.id
    after(lambda: first.report(lease))
    assert states(changes) == [(0, 1, "reported")]
    lease = after(second.take_seat)["lease"]
    after(lambda: second.report(lease, "--failed"))
    assert states(changes) == [(1, 1, "free")]
    after(lambda: server.api.delete("/v1/jobs/a"))
    assert (states(changes), changes["round"]["state"], changes["more"]) == ([], "ended", False)


def test_pages_and_a_restart_skip_nothing(server):
    server.api.open("a", demand=5)
    leases = [server.device(number).take_seat()["lease"] for number in (1, 2, 3)]
    first = server.api.get(f"{CHANGES}?limit=2")
    second = server.api.get(f"{CHANGES}?limit=2&after={first['cursor']}")
    assert (len(first["seats"]), first["more"]) == (2, True)
    assert (len(second["seats"]), second["more"]) == (1, False)
    server.device(1).report(leases[0])

    server.crash_and_restart()

    for page in (first, second):
        assert states(server.api.get(f"{CHANGES}?after={page['cursor']}")) == [
            (0, 1, "reported"), (1, 1, "running"), (2, 1, "running")]


def test_a_follower_ends_with_what_the_round_has(musterd):
    server = musterd(pacing={"wanted": "50ms"})
    server.api.open("a", demand=3000, exec_timeout="1s")
    follower = server.spawn("musterctl", "round", "follow", "a", "--json",
                            "--api", server.api.address)

    server.gen("fleet", "--count", 6000, "--work", "20ms", "--dropout", 0.05, "--duration", "1m")

    seen = {seat["seat"]: seat for seat in map(json.loads, follower.wait().stdout.splitlines())}
    assert seen == {seat["seat"]: seat for seat in server.api.seats("a")}
    assert server.ctl("round", "follow", "a").stdout.splitlines()[-1].startswith("Round 1 is done")
