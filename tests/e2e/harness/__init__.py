"""Runs the real programs for the end-to-end tests. conftest.py turns these into fixtures."""

from .api import Api, Response
from .certificate import Certificate
from .device import Device
from .programs import DATA, ROOT, Process, program, run, run_json
from .server import Server, free_port
from .waiting import LONG, PATIENCE, wait_until

__all__ = [
    "DATA", "LONG", "PATIENCE", "ROOT", "Api", "Certificate", "Device", "Process", "Response",
    "Server", "free_port", "program", "run", "run_json", "wait_until",
]
