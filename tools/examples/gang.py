#!/usr/bin/python3
"""Two gangs of four devices each work out pi. A member's rank says which slices are its own."""

from concurrent.futures import ThreadPoolExecutor

import muster
from local_server import local_server

GANG_SIZE = 4
DEVICES = 8

# Stands in for the job's own server, to which members would send their parts.
parts: dict[tuple[int, int], float] = {}


def run_device(server: str, number: int) -> None:
    # join() returns only once the whole gang has accepted.
    with muster.Device(server, id=number).join(timeout=60) as task:
        slices = int(task.payload)
        parts[task.gang, task.rank] = sum(4 / (1 + ((i + 0.5) / slices) ** 2) / slices
                                          for i in range(task.rank, slices, task.gang_size))


def main() -> None:
    with local_server() as server, muster.Client(server.api) as client, \
            ThreadPoolExecutor(DEVICES) as fleet:
        job = client.submit(name="pi", demand=DEVICES, gang_size=GANG_SIZE, payload="10000")
        round = job.open_round()
        devices = fleet.map(run_device, [server.devices] * DEVICES, range(DEVICES))
        for seat in round.reports(timeout=60):
            print(f"gang {seat.gang}, rank {seat.rank}: reported by {seat.device}")
        list(devices)  # raises what a device raised
    for gang in range(DEVICES // GANG_SIZE):
        print(f"gang {gang}: pi is {sum(parts[gang, rank] for rank in range(GANG_SIZE)):.6f}")


if __name__ == "__main__":
    main()
