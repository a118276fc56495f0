"""Python tools for muster. `python3 -m muster.plot` draws the results of muster-sim."""

__version__ = "0.1.0"
