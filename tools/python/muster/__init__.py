"""muster for devices and for the owners of jobs.

`muster.aio` has the same classes for asyncio. `python3 -m muster.plot` draws muster-sim's results.
`muster.flower` lets Flower's jobs share a fleet.
"""

from . import aio
from ._blocking import Client, Device, Job, Round, Task
from ._errors import ApiError, Error, InvalidProof, JobWarning, Refused, TaskLost
from ._keys import Claim, device_key, verify
from ._round import Seat

__version__ = "0.1.0"

__all__ = [
    "ApiError", "Claim", "Client", "Device", "Error", "InvalidProof", "Job", "JobWarning",
    "Refused", "Round", "Seat", "Task", "TaskLost", "aio", "device_key", "verify",
]
