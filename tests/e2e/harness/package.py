"""The checkout's Python package."""

import sys

from .programs import ROOT

FOLDER = ROOT / "tools/python"
sys.path.insert(0, str(FOLDER))

import muster  # noqa: E402

__all__ = ["FOLDER", "muster"]
