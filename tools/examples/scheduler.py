#!/usr/bin/python3
"""A scheduler in Python, through the `external` policy: the earliest due date goes first.

Three jobs want the one device, and each has its due date as its payload. They finish in the order
of those dates, and not in the order in which they were submitted.
"""

import threading
from datetime import date

import muster
from local_server import local_server

DUE = {"report": "2031-03-01", "hotfix": "2031-01-01", "survey": "2031-02-01"}


def schedule(client: muster.Client) -> None:
    client.set_plan({job.name: -date.fromisoformat(job.info["payload"]).toordinal()
                     for job in client.jobs(state="active")})


def keep_scheduling(client: muster.Client, stop: threading.Event) -> None:
    """What the policy is told lapses after its `ttl`, and jobs come and go."""
    while not stop.wait(1):
        schedule(client)


def main() -> None:
    with local_server(policies=["external"]) as server, muster.Client(server.api) as client:
        for name, due in DUE.items():
            client.submit(name=name, payload=due, demand=1, total_round=1, auto=True)
        schedule(client)
        stop = threading.Event()
        scheduler = threading.Thread(target=keep_scheduling, args=(client, stop), daemon=True)
        scheduler.start()

        names = {job.id: job.name for job in client.jobs()}
        device = muster.Device(server.devices, id=1)
        for _ in DUE:
            with device.join(timeout=60) as task:
                print(f"{names[task.job]}, due {task.payload}")
        stop.set()
        scheduler.join()


if __name__ == "__main__":
    main()
