"""How a command ends: its exit status, and signals turned into an orderly unwinding."""

import signal
import sys
from typing import Callable, NoReturn

EXIT_FAILURE = 1
EXIT_USAGE = 2

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Failure(Exception):
    """Ends the command with a message for its user."""

    def __init__(self, message: str, status: int = EXIT_FAILURE) -> None:
        super().__init__(message)
        self.status = status


def unwind(number: int, _frame: object) -> NoReturn:
    # A second Ctrl-C must not cut the cleaning up short.
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise Failure("interrupted", 128 + number)


def run_command(name: str, main: Callable[[], int]) -> NoReturn:
    for number in STOP_SIGNALS:
        signal.signal(number, unwind)
    try:
        sys.exit(main())
    except Failure as failure:
        print(f"{name}: {failure}", file=sys.stderr)
        sys.exit(failure.status)
