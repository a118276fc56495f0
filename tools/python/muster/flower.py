"""Has an unchanged Flower strategy draw each round's nodes through muster. It needs Flower.

A ServerApp hands its strategy a Grid of this module. Each SuperNode runs under
`python3 -m muster.flower`, which checks in for it.
"""

import contextlib
import logging
import math
import sys
import time
from collections import Counter
from typing import Any, Iterable, Iterator

from flwr.app import Message
from flwr.serverapp import Grid as FlowerGrid

from ._blocking import Client, Round
from ._errors import ApiError, Error
from ._flower_node import NAME, main, serve
from ._round import Seat

__all__ = ["Grid", "serve"]

# Between two looks for replies or seats, in seconds. The pause doubles from one to the other.
PAUSE_LEAST = 0.05
PAUSE_MOST = 1.0

# Each asks for a round to go on without some of its seats, which a gang cannot.
PARTIAL_KEYS = {"over_selection", "quorum"}

log = logging.getLogger("muster")


def _job_keys(demand: int, given: dict[str, Any]) -> dict[str, Any]:
    own = {"runtime": NAME, "endpoint": NAME, "confirm": "owner", "auto": False, "reuse": False}
    if clash := sorted(own.keys() & given.keys()):
        raise ValueError(f"muster.flower sets {clash[0]} itself; leave it out")
    # A node learns that it is free at its next heartbeat. A strategy's own timeout is an hour.
    defaults: dict[str, Any] = {"heartbeat_timeout": "20s", "exec_timeout": "1h"}
    # Or two jobs could each hold some of the nodes, and wait for the other's.
    if not PARTIAL_KEYS & given.keys():
        defaults["gang_size"] = demand
    return defaults | given | own | {"demand": demand}


@contextlib.contextmanager
def _unless_over() -> Iterator[None]:
    """409 says that the seat or the round is over already."""
    try:
        yield
    except ApiError as error:
        if error.status != 409:
            raise


class Grid(FlowerGrid):
    """Wraps Flower's `grid`, and shows a strategy only the nodes that muster has given it.

    It submits the job `name`, with `demand` nodes a round and any other `keys` of a job file. A
    round opens when the strategy asks for nodes, and closes when their replies are in. `patience`
    is how many seconds to wait for nodes before TimeoutError.
    """

    def __init__(self, grid: FlowerGrid, client: Client, *, name: str, demand: int,
                 patience: float | None = None, **keys: Any) -> None:
        self.job = client.submit(name=name, **_job_keys(demand, keys))
        self._grid = grid
        self._patience = math.inf if patience is None else patience
        self._round: Round | None = None
        self._seats: dict[int, Seat] = {}  # by node
        self._awaited: dict[str, Seat] = {}  # by message
        self._owed: Counter[Seat] = Counter()  # how many of those each seat has
        self._failed: set[Seat] = set()
        # A run that was killed may have left one open.
        if (latest := self.job.info["round"]) and latest["state"] == "open":
            self._round = self.job.round(latest["number"])
            self.close()

    def __enter__(self) -> "Grid":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the nodes of an open round. The job stays, for later rounds and runs."""
        round, failed = self._round, self._failed
        self._round, self._failed = None, set()
        self._seats, self._awaited, self._owed = {}, {}, Counter()
        if round is None:
            return
        if failed:
            with _unless_over():
                round.seal()
        for seat in failed:
            with _unless_over():
                round.fail(seat)
        with _unless_over():
            round.end()

    def get_node_ids(self) -> list[int]:
        """Waits for a round's nodes. They stay the same once messages have gone to them."""
        until = time.monotonic() + self._patience
        while not self._awaited and not self._take_seats():
            if time.monotonic() >= until:
                self.close()
                raise TimeoutError(f"no nodes for {self.job.name} within {self._patience:g} s; "
                                   f"`musterctl job explain {self.job.name}` says why")
        return list(self._seats)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        messages = list(messages)
        nodes = [message.metadata.dst_node_id for message in messages]
        if strangers := [node for node in nodes if node not in self._seats]:
            raise Error(f"node {strangers[0]} has no seat in {self.job.name}; "
                        "call get_node_ids() before each exchange of messages")
        ids = list(self._grid.push_messages(messages)) if messages else []
        sent = {id: self._seats[node] for id, node in zip(ids, nodes) if id}
        self._awaited |= sent
        self._owed.update(sent.values())
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """A node is free once it has answered all its messages, and the last closes the round."""
        replies = list(self._grid.pull_messages(message_ids))
        for reply in replies:
            if (seat := self._awaited.pop(reply.metadata.reply_to_message_id, None)) is None:
                continue
            self._owed[seat] -= 1
            # Failed now, its seat would go to a node with nothing to do, or break up the gang.
            if reply.has_error():
                self._failed.add(seat)
            elif self._owed[seat] == 0 and seat not in self._failed:
                assert self._round is not None
                with _unless_over():
                    self._round.confirm(seat)
            if not self._awaited:
                self.close()
        return replies

    def send_and_receive(self, messages: Iterable[Message], *,
                         timeout: float | None = None) -> list[Message]:
        """It also stops waiting when muster closes the round, as at its `deadline`."""
        until = time.monotonic() + (math.inf if timeout is None else timeout)
        pause = PAUSE_LEAST
        replies: list[Message] = []
        with contextlib.closing(self):
            self.push_messages(messages)
            while self._awaited and self._round is not None:
                is_over = self._round.state != "open" or time.monotonic() >= until
                replies += self.pull_messages(list(self._awaited))
                if is_over or self._round is None:
                    break
                with contextlib.suppress(TimeoutError):
                    self._round.wait(timeout=min(pause, max(until - time.monotonic(), 0)))
                pause = min(2 * pause, PAUSE_MOST)
        return replies

    def set_run(self, run: Any) -> None:
        self._grid.set_run(run)

    @property
    def run(self) -> Any:
        return self._grid.run

    def create_message(self, *arguments: Any, **options: Any) -> Message:
        return self._grid.create_message(*arguments, **options)

    def _take_seats(self) -> bool:
        """Waits a little for the round to fill. Returns whether `_seats` are ready for use."""
        if self._round is None or self._round.state != "open":
            self._round = self.job.open_round()
        round = self._round
        with contextlib.suppress(TimeoutError):
            round.wait("filled", PAUSE_MOST)
        # A round that is open past its sched_timeout has its quorum.
        limit = self.job.info["sched_timeout"]
        has_quorum = limit is not None and round.info["age"] > limit + PAUSE_MOST
        if round.state != "open" or not (round.info["filled"] or has_quorum):
            return False

        seats = {seat.device.int: seat for seat in round.seats()
                 if seat.state == "running" and seat.device is not None}
        strangers = seats.keys() - set(self._grid.get_node_ids())
        for node in strangers:
            log.warning("%s: Flower has no node %d; its seat is filled again", self.job.name, node)
            with _unless_over():
                round.fail(seats[node])
        self._seats = seats
        if strangers or not seats:
            time.sleep(PAUSE_LEAST)
        return bool(seats) and not strangers


if __name__ == "__main__":
    sys.exit(main())
