"""A Flower node's side: it holds seats for a SuperNode, whose node id is its device id."""

import argparse
import asyncio
import contextlib
import logging
import os
import re
import signal
import sys
from pathlib import Path
from typing import Callable, NoReturn, Sequence

from ._device import Device
from ._errors import Error
from ._task import FAREWELL, Task
from ._waiting import sleep, stop

# The runtime that Flower's jobs ask for, and the endpoint by which a node knows them.
NAME = "flower"

OTHER_JOB_PAUSE = 5.0

# A SuperNode tells its id only to its log.
ID_LINE = re.compile(rb"SuperNode ID: (\d+)")
LINE_MAX = 1 << 24

log = logging.getLogger("muster")


async def _hold(task: Task) -> None:
    """The work comes through Flower, and the ServerApp says when it is done."""
    try:
        if task.endpoint == NAME:
            await task._await_end()
    finally:
        with contextlib.suppress(TimeoutError):
            await task.leave(FAREWELL)


async def serve(device: Device) -> NoReturn:
    """Takes one Flower job's seat after another, until it is cancelled. Raises Refused.

    The device's id must be the node's id in Flower, and its runtimes must have "flower".
    """
    while True:
        task = await device.join()
        await _hold(task)
        if task.endpoint != NAME:
            log.warning("job %d is not Flower's; give it a runtime that this node lacks", task.job)
            await sleep(OTHER_JOB_PAUSE)


async def _pass_on_log(lines: asyncio.StreamReader, node_id: "asyncio.Future[int]") -> None:
    async for line in lines:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()
        if not node_id.done() and (match := ID_LINE.search(line)):
            node_id.set_result(int(match[1]))


async def _supervise(command: Sequence[str], make_device: Callable[[int], Device]) -> int:
    """Checks in for as long as the SuperNode runs, and returns its exit status."""
    node = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT, limit=LINE_MAX)
    assert node.stdout is not None
    node_id: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    async def check_in() -> None:
        await serve(make_device(await node_id))

    reading = asyncio.create_task(_pass_on_log(node.stdout, node_id))
    serving, ending = asyncio.create_task(check_in()), asyncio.create_task(node.wait())
    try:
        await asyncio.wait([serving, ending], return_when=asyncio.FIRST_COMPLETED)
        if serving.done():
            serving.result()
        await reading
        return ending.result()
    finally:
        await stop(serving)
        if node.returncode is None:
            node.terminate()
        await ending


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, as in ram=8, and not {text!r}")
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m muster.flower",
                                     description="Checks in with muster for a Flower SuperNode.")
    parser.add_argument("--server", default=os.environ.get("MUSTER_SERVER", "127.0.0.1:7420"),
                        help="HOST:PORT, or several with commas; by default $MUSTER_SERVER")
    for flag, kind in ("--attr", "public"), ("--private", "private"):
        parser.add_argument(flag, type=_pair, action="append", default=[], metavar="NAME=VALUE",
                            help=f"a {kind} attribute; repeatable")
    parser.add_argument("--key", type=Path, metavar="FILE", help="holds the key of the node's id")
    parser.add_argument("--encrypt", action="store_true", help="encrypt requests and replies")
    parser.add_argument("--node-id", type=int, metavar="N",
                        help="of a SuperNode that runs already, in place of a command")
    parser.add_argument("command", nargs="*", help="after --, the SuperNode's command line")
    return parser


async def _run(options: argparse.Namespace, make_device: Callable[[int], Device]) -> int:
    task = asyncio.current_task()
    assert task is not None
    with contextlib.suppress(NotImplementedError):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    if options.command:
        return await _supervise(options.command, make_device)
    await serve(make_device(options.node_id))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if bool(options.command) == (options.node_id is not None):
        parser.error("give either --node-id or, after --, the SuperNode's command")

    def make_device(node_id: int) -> Device:
        key = None if options.key is None else options.key.read_text()
        return Device(options.server.split(","), id=node_id, public=dict(options.attr),
                      private=dict(options.private), runtimes=[NAME], key=key,
                      encrypt=options.encrypt)

    try:
        # So that a bad flag is found before a SuperNode starts.
        make_device(0)
        return asyncio.run(_run(options, make_device))
    except (KeyboardInterrupt, asyncio.CancelledError):
        return 0
    except (Error, OSError, ValueError) as error:
        print(f"muster.flower: {error}", file=sys.stderr)
        return 1
