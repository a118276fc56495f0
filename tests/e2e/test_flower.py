"""muster.flower against the real Flower, whose programs must lie beside this Python's."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from itertools import combinations
from pathlib import Path
from uuid import UUID

import pytest

from harness import PATIENCE, ROOT, free_port, wait_until
from harness.package import FOLDER, muster
from harness.scheduling import QUICK

# Or Flower would call its makers.
os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
pytest.importorskip("flwr", reason="Flower is not installed; docs/development.md says how to")

import muster.flower  # noqa: E402
from flwr.app import Error, Message, RecordDict  # noqa: E402

PROJECT = """
[project]
name = "shared"
version = "1.0.0"

[tool.flwr.app]
publisher = "test"
components = {serverapp = "server_app:server", clientapp = "client_app:client"}
config = {name = ""}
"""

# A node adds its `step` to each weight, and notes what it was sent.
CLIENT_APP = """
import json, time
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

client = ClientApp()

def work(message, context):
    [weights] = message.content["arrays"].to_numpy_ndarrays()
    step, began = context.node_config["step"], time.time()
    time.sleep(0.5)
    with open(context.node_config["notes"], "a") as notes:
        print(json.dumps({
            "job": context.run_config["name"], "round": message.content["config"]["server-round"],
            "kind": message.metadata.message_type, "node": context.node_id, "step": step,
            "weight": weights[0], "began": began, "ended": time.time()}), file=notes)
    content = {"metrics": MetricRecord({"num-examples": 1})}
    if message.metadata.message_type == "train":
        content["arrays"] = ArrayRecord([weights + step])
    return Message(RecordDict(content), reply_to=message)

client.train()(work)
client.evaluate()(work)
"""


@pytest.fixture
def server(musterd):
    return musterd(**QUICK)


@pytest.fixture
def spawn(server, tmp_path):
    """Starts one of Flower's programs in a process group, which ends with the test."""
    def end(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def start(name, *command):
        home, log = tmp_path / name, tmp_path / f"{name}.log"
        home.mkdir(exist_ok=True)
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=output, start_new_session=True,
                cwd=home, env=os.environ | {
                    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
                    "PYTHONPATH": str(FOLDER), "FLWR_HOME": str(home),
                    "MUSTER_API": server.api.address, "MUSTER_SERVER": server.address})
        cleanup.callback(lambda: print(name, log.read_text()))
        cleanup.callback(end, process)
        return process

    with ExitStack() as cleanup:
        yield start


def test_two_runs_of_fedavg_share_one_fleet(server, spawn, tmp_path):
    fleet, control, apps = (f"127.0.0.1:{free_port()}" for _ in range(3))
    notes, app = tmp_path / "notes", tmp_path / "app"
    app.mkdir()
    (app / "pyproject.toml").write_text(PROJECT)
    (app / "client_app.py").write_text(CLIENT_APP)
    (app / "server_app.py").write_text(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/flower.md").read_text(), re.DOTALL)[0])

    spawn("link", "flower-superlink", "--insecure", "--fleet-api-address", fleet,
          "--control-api-address", control, "--serverappio-api-address", apps)
    wait_until(lambda: "Fleet API" in (tmp_path / "link.log").read_text(), "the SuperLink")
    # Three nodes can serve, and each job wants two.
    for step, ram in (1, 8), (2, 8), (4, 8), (1000, 2):
        spawn(f"node-{step}", sys.executable, "-m", "muster.flower", "--attr", f"ram={ram}", "--",
              "flower-supernode", "--insecure", "--superlink", fleet,
              "--clientappio-api-address", f"127.0.0.1:{free_port()}",
              "--node-config", f'step={step} notes="{notes}"')
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.toml").write_text(
            f'[superlink]\ndefault = "test"\n[superlink.test]\naddress = "{control}"\n'
            "insecure = true\n")
    runs = [spawn(name, "flwr", "run", app, "--run-config", f'name="{name}"', "--stream")
            for name in "ab"]
    assert [run.wait(20 * PATIENCE) for run in runs] == [0, 0]

    done = [json.loads(line) for line in notes.read_text().splitlines()]
    assert len(done) == 16 and all(each["step"] < 1000 for each in done)
    for name in "ab":
        assert server.api.job(name)["rounds_done"] == 4
        weight = 0
        for number, phase in enumerate([(1, "train"), (1, "evaluate"), (2, "train"),
                                        (2, "evaluate")], 1):
            tasks = [each for each in done
                     if (each["job"], each["round"], each["kind"]) == (name, *phase)]
            assert server.api.round(name, number)["state"] == "done"
            assert {each["node"] for each in tasks} == \
                {UUID(seat["device"]).int for seat in server.api.seats(name, number)}
            assert [each["weight"] for each in tasks] == [weight] * 2
            weight += sum(each["step"] for each in tasks) / 2 if phase[1] == "train" else 0
    for one, other in combinations(done, 2):
        assert one["node"] != other["node"] or one["ended"] < other["began"] \
            or other["ended"] < one["began"]


class Link:
    """In place of Flower's grid. `nodes` says how each answers: "reply", "error" or "never"."""

    def __init__(self, nodes):
        self.nodes = nodes
        self.messages = []

    def get_node_ids(self):
        return list(self.nodes)

    def push_messages(self, messages):
        for message in messages:
            self.messages.append(message)
            message.metadata.__dict__["_message_id"] = str(len(self.messages))
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, ids):
        asked = [self.messages[int(id) - 1] for id in ids]
        return [Message(RecordDict() if how == "reply" else Error(1), reply_to=message)
                for message in asked
                if (how := self.nodes[message.metadata.dst_node_id]) != "never"]


@pytest.fixture
def check_in(server):
    """Has the nodes of these ids check in, until the test ends."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def start(*ids):
        for id in ids:
            device = muster.aio.Device(server.address, id=id, runtimes=["flower"])
            asyncio.run_coroutine_threadsafe(muster.flower.serve(device), loop)

    async def stop():
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    yield start
    asyncio.run_coroutine_threadsafe(stop(), loop).result(PATIENCE)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()


def grid_of(server, nodes, **keys):
    return muster.flower.Grid(Link(nodes), muster.Client(server.api.address), name="job",
                              **{"patience": PATIENCE} | keys)


def exchange(grid, timeout=None):
    messages = [Message(RecordDict(), node, "train") for node in grid.get_node_ids()]
    replies = grid.send_and_receive(messages, timeout=timeout)
    return {reply.metadata.src_node_id: reply.has_error() for reply in replies}


def test_an_error_and_a_silence_end_the_round_without_counting(server, check_in):
    check_in(1, 2, 3)
    grid = grid_of(server, {1: "reply", 2: "error", 3: "never"}, demand=3)
    assert exchange(grid, timeout=0.2) == {1: False, 2: True}
    round = server.api.round("job")
    assert (round["state"], round["confirmed"]) == ("ended", 1)


def test_over_selection_leaves_the_straggler(server, check_in):
    check_in(1, 2, 3)
    grid = grid_of(server, {1: "reply", 2: "never", 3: "reply"}, demand=2, over_selection=1.5)
    assert exchange(grid) == {1: False, 3: False}
    assert server.api.round("job")["state"] == "done"


def test_a_quorum_is_enough_after_the_sched_timeout(server, check_in):
    check_in(1)
    with grid_of(server, {1: "reply"}, demand=2, quorum=0.5, sched_timeout=1) as grid:
        assert grid.get_node_ids() == [1]


def test_a_device_that_flower_lacks_is_replaced(server, check_in, caplog):
    check_in(1, 9)
    grid = grid_of(server, {1: "reply", 2: "reply"}, demand=2)
    waiting = threading.Thread(target=lambda: (wait_until(lambda: "no node 9" in caplog.text),
                                               check_in(2)))
    waiting.start()
    assert exchange(grid) == {1: False, 2: False}
    waiting.join()


def test_a_run_takes_over_from_one_that_was_killed(server, check_in):
    check_in(1)
    assert grid_of(server, {1: "reply"}, demand=1, heartbeat_timeout=4).get_node_ids() == [1]
    assert exchange(grid_of(server, {1: "reply"}, demand=1, heartbeat_timeout=4)) == {1: False}
    assert [server.api.round("job", number)["state"] for number in (1, 2)] == ["ended", "done"]


def test_misuse_is_named(server):
    with pytest.raises(ValueError, match="sets confirm itself"):
        grid_of(server, {}, demand=1, confirm="device")
    grid = grid_of(server, {1: "reply"}, demand=1, patience=0)
    with pytest.raises(muster.Error, match="node 1 has no seat"):
        grid.send_and_receive([Message(RecordDict(), 1, "train")])
    with pytest.raises(TimeoutError, match="job explain job"):
        grid.get_node_ids()
    assert server.api.round("job")["state"] == "ended"
