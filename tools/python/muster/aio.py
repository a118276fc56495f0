"""The classes of `muster` for asyncio. Each object belongs to one event loop at a time."""

from ._client import Client, Job
from ._device import Device
from ._round import Round
from ._task import Task

__all__ = ["Client", "Device", "Job", "Round", "Task"]
