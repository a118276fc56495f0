"""The node's side of muster.flower, which needs no Flower: a shell stands in for the SuperNode."""

import os
import subprocess
import sys
from uuid import UUID

import pytest

from harness import PATIENCE, wait_until
from harness.package import FOLDER
from harness.scheduling import QUICK

NODE = 2**64 - 7
MAIN = [sys.executable, "-c", "from muster._flower_node import main; raise SystemExit(main())"]
SUPERNODE = ["--", "sh", "-c", f"echo 'INFO : SuperNode ID: {NODE}' >&2; read line; exit 3"]


@pytest.fixture
def server(musterd):
    return musterd(**QUICK)


@pytest.fixture
def start(server, request):
    def start(*arguments):
        node = subprocess.Popen(
            [*MAIN, "--server", server.address, *arguments], text=True, stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(FOLDER)})
        request.addfinalizer(node.kill)
        return node

    return start


def await_seat(server, name, number=1):
    return wait_until(lambda: [UUID(seat["device"]).int for seat in server.api.seats(name, number)
                               if seat["state"] == "running"])


def test_it_holds_one_seat_after_another_while_its_supernode_runs(server, start):
    server.api.open("job", demand=1, runtime="flower", endpoint="flower", confirm="owner",
                    heartbeat_timeout=8, public_constraint={"ram": 4})
    node = start("--attr", "ram=8", *SUPERNODE)
    assert await_seat(server, "job") == [NODE]
    server.api.put("/v1/jobs/job/rounds/1/seats/0", {})
    server.api.put("/v1/jobs/job/rounds/2")
    assert await_seat(server, "job", 2) == [NODE]
    assert "SuperNode ID" in node.communicate("\n", PATIENCE)[0] and node.returncode == 3
    assert server.api.stats()["leaves"] > 0


def test_it_gives_back_the_seat_of_another_kind_of_job(server, start):
    server.api.open("other", demand=1)
    node = start("--node-id", "7")
    assert "not Flower's" in node.stderr.readline()
    node.terminate()
    assert node.wait(PATIENCE) == 0 and server.api.seats("other")[0]["state"] == "free"


def test_a_refusal_stops_it_and_its_supernode(server, start):
    server.ctl("key", "revoke", NODE)
    node = start(*SUPERNODE)
    assert node.wait(PATIENCE) == 1 and "revoked" in node.stderr.read()
