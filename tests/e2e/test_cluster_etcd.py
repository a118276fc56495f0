"""What a cluster asks of etcd, and moving its state there and back."""

import os
import re
import shutil
import signal

from harness import PATIENCE, Certificate, Server, free_port, run, wait_until
from harness.cluster import Member, await_leader, settled
from harness.scheduling import QUICK


def test_the_state_moves_to_etcd_and_back(musterd, keys):
    server = musterd(**QUICK)
    alone = dict(server.config)
    server.api.submit("job", demand=3)
    server.api.put("/v1/jobs/job/rounds/1", {"payloads": ["a", "b", "c"]})
    server.ctl("key", "revoke", 9)
    leases = [server.device(number, ram=1).join()["lease"] for number in (1, 2)]
    before = server.api.seats("job"), server.api.get("/v1/jobs/job/key")

    def musterd_says(*flags, status=0):
        process = run("musterd", "-c", server.config_path, *flags, status=status)
        return process.stdout + process.stderr

    server.configure(cluster=keys)
    assert "in use" in musterd_says("--move-to", "etcd", status=1)
    server.stop()
    assert "--move-to etcd" in musterd_says(status=1)
    assert "10 records" in musterd_says("--move-to", "etcd")
    server.start()
    other = musterd(**QUICK, cluster=keys | {"node": "other"})
    assert (other.api.seats("job"), other.api.get("/v1/jobs/job/key")) == before
    assert settled(lambda: other.device(1).report(leases[0], "--result", "42"))["reply"] == "ok"
    server.stop()
    await_leader([other])
    assert "stop all its nodes" in musterd_says("--move-to", "sqlite", status=1)
    other.stop()
    musterd_says("--move-to", "sqlite")
    assert "has jobs of its own" in musterd_says("--move-to", "sqlite", status=1)

    server.config = alone
    server.configure()
    assert "cluster" in musterd_says("--move-to", "etcd", status=2)
    server.start()
    seats = server.api.seats("job")
    assert [(seat["state"], seat["payload"], seat["result"]) for seat in seats] == [
        ("reported", "a", "42"), ("running", "b", None), ("free", "c", None)]
    assert server.device(2).report(leases[1])["reply"] == "ok"
    assert server.device(9, ram=1).checkin()["reply"] == "refused"


def test_etcd_may_ask_for_tls_and_a_password(musterd, tmp_path, request):
    certificate = Certificate(tmp_path / "etcd")
    plain = f"http://127.0.0.1:{free_port()}"
    secure = f"https://127.0.0.1:{free_port()}"
    member = Member(tmp_path, endpoint=f"{plain},{secure}", secure=False, flags=[
        "--cert-file", certificate.path, "--key-file", certificate.key, "--bcrypt-cost", 4,
        "--auth-token-ttl", 1])
    request.addfinalizer(member.kill)
    member.await_ready().endpoint = plain
    for path, body in (("user/add", {"name": "root", "password": "open sesame"}),
                       ("role/add", {"name": "root"}),
                       ("user/grant", {"user": "root", "role": "root"}), ("enable", {})):
        member.ask(f"auth/{path}", body)
    password = tmp_path / "password"
    password.touch(0o600)
    keys = {"etcd": secure, "etcd_tls": {"ca": str(certificate.path)}, "etcd_user": "root",
            "etcd_password": str(password)}

    def refusal(**changes):
        server = Server(tmp_path / "refused", {"cluster": keys | changes})
        process = server.spawn("musterd", "-c", server.config_path)
        request.addfinalizer(server.close)
        return wait_until(lambda: process.stderr, "its complaint")

    password.write_text("a wrong one\n")
    assert re.fullmatch(r"musterd: .*invalid user ID or password\n", refusal())
    password.write_text("open sesame\r\n")
    assert "certificate" in refusal(etcd_tls={"ca": str(Certificate(tmp_path / "other").path)})
    node = musterd(cluster=keys)
    node.api.open("job", demand=1)
    # A restart of etcd forgets every token.
    member.kill()
    member.start()
    assert node.device(1, ram=1).join("--timeout", PATIENCE)["reply"] == "assign"

    if os.geteuid() == 0:
        dropped = Server(tmp_path / "dropped", {
            "cluster": keys | {"etcd": plain, "etcd_tls": {}, "name": "dropped"},
            "user": "nobody", "state": f"/tmp/{tmp_path.name}-{os.getpid()}"})
        request.addfinalizer(lambda: shutil.rmtree(dropped.state, ignore_errors=True))
        request.addfinalizer(dropped.close)
        process = dropped.spawn("musterd", "-c", dropped.config_path)
        wait_until(lambda: "ready: " in process.stderr, "its start")
        assert "a reload will bring no new password" in process.stderr


def test_etcd_may_ask_for_a_client_certificate(musterd, tmp_path, request):
    certificate = Certificate(tmp_path / "etcd")
    member = Member(tmp_path, endpoint=f"https://127.0.0.1:{free_port()}", secure=False, flags=[
        "--cert-file", certificate.path, "--key-file", certificate.key, "--client-cert-auth",
        "--trusted-ca-file", certificate.path])
    request.addfinalizer(member.kill)
    keys = {"etcd": member.await_ready().endpoint, "etcd_tls": {"ca": str(certificate.path)}}
    nameless = Server(tmp_path / "nameless", {"cluster": keys})
    request.addfinalizer(nameless.close)
    process = nameless.spawn("musterd", "-c", nameless.config_path)
    wait_until(lambda: "waiting for etcd" in process.stderr, "its warning")
    keys["etcd_tls"] |= certificate.config
    musterd(cluster=keys).api.open("job", demand=1)

    tmp_path.chmod(0o700)
    dropped = Server(tmp_path / "dropped", {"cluster": keys, "user": "nobody",
                                            "state": f"/tmp/{tmp_path.name}-{os.getpid()}"})
    request.addfinalizer(lambda: shutil.rmtree(dropped.state, ignore_errors=True))
    if os.geteuid() == 0:
        assert "etcd_tls: " in run("musterd", "-c", dropped.config_path, status=2).stderr


def test_a_node_waits_for_etcd_and_can_be_stopped_meanwhile(tmp_path):
    server = Server(tmp_path, {"cluster": {"etcd": f"http://127.0.0.1:{free_port()}"}})
    run("musterd", "-c", server.config_path, "--check")
    process = server.spawn("musterd", "-c", server.config_path)
    wait_until(lambda: "waiting for etcd" in process.stderr, "its warning")
    process.signal(signal.SIGTERM)
    process.wait()
