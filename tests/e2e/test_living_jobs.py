"""Jobs that change while they run: through the API, musterctl, Python and a cluster."""

import asyncio
import json

import pytest

from harness import PATIENCE, Api, run, wait_until
from harness.cluster import Member, await_leader
from harness.package import muster
from harness.scheduling import MODES, QUICK


def write(server, text):
    (server.folder / "jobs.yaml").write_text(text)
    return "jobs.yaml"


def causes(server, name):
    return [reason["cause"] for reason in server.api.get(f"/v1/jobs/{name}/explain")["reasons"]]


@pytest.mark.parametrize("mode", MODES)
def test_a_waiting_job_gets_a_higher_priority_and_a_new_model(musterd, mode):
    server = musterd(**QUICK | {"mode": mode, "policies": ["priority"]})
    server.api.open("other", demand=5)
    before = server.api.open("train", demand=5, payload="v1")
    server.api.delete("/v1/jobs/train/rounds/1")
    server.api.put("/v1/jobs/train/rounds/2")

    shown = server.ctl("job", "update", "train", "priority=5", 'payload={"url": "v2"}').stdout
    server.crash_and_restart()

    assert shown == 'train has changed:\n  payload: v1 -> {"url": "v2"}\n  priority: 0 -> 5\n'
    task = server.device(1).join()
    assert (task["job"], task["round"], task["payload"]) == (before["id"], 2, '{"url": "v2"}')
    after = server.api.job("train")
    assert (after["registered"], after["rounds_done"]) == (before["registered"], 1)


def test_update_reads_lists_maps_and_defaults(server):
    server.api.submit("a", demand=1, deadline=9, cooldown=9, endpoint="e")

    job = server.ctl_json("job", "update", "a", "percent=[10, 50]", "resources={ram: 2}",
                          "Deadline=", "cooldown=null", "endpoint=", "exec_timeout=1h", "demand=1")

    assert {key: change["to"] for key, change in job["changes"].items()} == {
        "percent": [10, 50], "resources": {"ram": 2}, "deadline": None, "cooldown": None,
        "endpoint": "", "exec_timeout": 3600}


def test_a_bad_update_names_its_cause_and_changes_nothing(server):
    server.api.submit("a", demand=1)
    for words, status, message in [
        ("priority", 2, "must be KEY=VALUE"), ("priorty=1", 2, 'did you mean "priority"'),
        ("weight=3", 2, "given twice"), ("WEIGHT=3", 2, "given twice"),
        ("percent=[1,", 2, "percent:"), ("demand=", 2, "demand: missing"),
        ("public_constraint=@colour:[1 2]", 2, "colour"),
        *[(f"{key}=2", 1, f"{key}: it cannot change")
          for key in ("name", "tenant", "series", "gang_size")],
    ]:
        assert message in server.ctl("job", "update", "a", "weight=2", words, status=status).stderr
    for path, body, status in [("a", {}, 400), ("a", None, 400), ("none", {"weight": 2}, 404),
                               ("a", {"gang_size": 2}, 409)]:
        assert server.api.request("PATCH", f"/v1/jobs/{path}", body).status == status
    assert server.api.request("DELETE", "/v1/jobs/a?purge=yes").status == 400
    assert (server.api.job("a")["weight"], server.api.job("a")["state"]) == (1, "idle")

    padded = b'{"weight": 2' + b" " * (8 * 2**20 - 13) + b"}"
    assert server.api.request("PATCH", "/v1/jobs/a", padded).json["weight"] == 2


def test_apply_submits_or_updates_and_lifts_no_pause_by_the_way(server):
    def apply(text):
        return server.ctl("job", "apply", write(server, text)).stdout

    first = "- {name: a, demand: 1, auto: true, percent: 1, public_constraint: {ram: 4}}\n"
    assert apply(first) == "a is new.\n"
    server.ctl("job", "pause", "a")
    assert apply(first + "- {name: b, demand: 1, auto: true}") == "a is unchanged.\nb is new.\n"
    assert " paused " in server.ctl("job", "list").stdout
    assert apply("{name: a, demand: 1, auto: true, deadline: 90, paused: no}") == (
        "a has changed:\n  public_constraint: @ram:[4 +inf] -> *\n  deadline: - -> 1m30s\n"
        "  percent: 1 -> 100\n  paused: yes -> no\n")
    [job] = server.ctl_json("job", "apply", "jobs.yaml")["jobs"]
    assert (job["created"], job["changes"]) == (False, {})


def test_a_tenant_applies_the_file_that_it_submitted(musterd, tmp_path):
    token = run("musterctl", "token", "new", tmp_path / "tokens", "tenant:ours").stdout.strip()
    server = musterd(auth={"api_tokens": str(tmp_path / "tokens")})
    for demand in 1, 2:
        server.ctl("job", "apply", "--token", token, write(server, f"demand: {demand}"))
    job = Api(server.api.address, token).job("jobs")
    assert (job["tenant"], job["demand"]) == ("ours", 2)


def test_max_failures_pauses_a_job_and_without_it_submitting_warns(musterd):
    server = musterd(**QUICK)
    risky = write(server, "{name: a, demand: 2, auto: true, max_attempts: 1}")
    for command in ["submit", "--check"], ["submit"], ["apply"]:
        assert "set max_failures" in server.ctl("job", *command, risky).stderr
    assert server.ctl("job", "update", "a", "max_failures=2").stderr == ""

    for number in 1, 2:
        server.device(number).report(server.device(number).join()["lease"], "--failed")
    wait_until(lambda: "the job a is paused: 2 devices have reported failure" in server.log)
    server.crash_and_restart()

    assert server.device(3).checkin()["reason"] == "no_work"
    assert causes(server, "a") == ["max_failures"]
    assert server.ctl_json("job", "resume", "a")["failures"] == 0
    assert server.device(3).join()["round"] == 3


def test_a_finished_jobs_file_says_how_to_run_it_again(server):
    file = write(server, "{name: a, demand: 1, auto: true}")
    [first] = server.ctl_json("job", "submit", file)["jobs"]
    server.ctl("job", "finish", "a")
    for command in "submit", "apply":
        said = server.ctl("job", command, file).stderr
        assert "a: it has finished" in said and "musterctl job delete a" in said
    assert "has finished" in server.ctl("job", "pause", "a", status=1).stderr

    server.ctl("job", "delete", "a")
    server.crash_and_restart()

    assert server.ctl_json("job", "list")["jobs"] == []
    assert server.api.stats()["jobs"] == {"idle": 0, "active": 0, "finished": 0}
    [second] = server.ctl_json("job", "submit", file)["jobs"]
    assert second["created"] and second["state"] == "active" and second["id"] != first["id"]


def test_a_waiter_sees_the_round_of_a_deleted_job_end(server):
    server.api.open("a", demand=1)
    waiter = server.api.connect()
    waiter.request("GET", "/v1/jobs/a/rounds/1?wait=closed")
    # The API's one thread has read that request by the time that it has answered two later ones.
    server.api.job("a")
    server.api.job("a")

    assert server.api.delete("/v1/jobs/a?purge=true")["state"] == "finished"

    assert json.load(waiter.getresponse())["state"] == "ended"
    waiter.close()


def test_python_changes_jobs(server):
    async def change():
        async with muster.aio.Client(server.api.address) as client:
            await (await client.job("a")).update(payload="b")

    with muster.Client(server.api.address) as client:
        job = client.apply(name="a", demand=1, auto=True, priority=3)
        job.pause()
        asyncio.run(change())
        assert server.api.job("a")["payload"] == "b"
        again = client.apply(name="a", demand=2, auto=True)
        assert [again.info[key] for key in ("id", "demand", "priority", "payload", "paused")] == [
            job.id, 2, 0, "", True]
        job.resume()
        with pytest.warns(muster.JobWarning, match="max_failures"):
            job.update(max_attempts=1, payload="c")
        with muster.Device(server.address, id=1).join(PATIENCE) as task:
            assert task.payload == "c"
        with pytest.raises(muster.ApiError, match="cannot change"):
            job.update(gang_size=2)
        job.delete()
        job.delete()
        assert client.jobs() == []


def test_every_node_follows_a_change_and_so_does_the_next_leader(musterd, tmp_path, request):
    etcd = Member(tmp_path)
    request.addfinalizer(etcd.kill)
    keys = {"etcd": etcd.await_ready().endpoint}
    nodes = [musterd(**QUICK, cluster=keys | {"node": name}) for name in "ab"]
    leader = await_leader(nodes)
    [follower] = [node for node in nodes if node is not leader]
    follower.api.open("a", demand=9, payload="v1")
    lease = follower.device(1).join()["lease"]

    follower.api.patch("/v1/jobs/a", {"payload": "v2", "private_constraint": {"n": 5}})
    for node in nodes:
        wait_until(lambda: node.device(2).offer()["constrained"], "the new constraint")
    assert follower.device(2).join("--private", "n=5")["payload"] == "v2"
    wait_until(lambda: follower.device(1).ping(lease).get("payload") == "v1", "the old lease")

    follower.ctl("job", "pause", "a")
    leader.stop()
    await_leader([follower])
    wait_until(lambda: follower.device(3).checkin().get("reason") == "no_work", "the pause")
    follower.api.patch("/v1/jobs/a", {"paused": False, "private_constraint": None})
    assert follower.device(3).join()["payload"] == "v2"
    wait_until(lambda: follower.device(1).ping(lease).get("payload") == "v1", "the old lease")
