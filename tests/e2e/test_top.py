"""`musterctl top` and its terminal."""

import os
import pty
import select
import signal
import subprocess
import termios
from contextlib import contextmanager

import pytest

from harness import PATIENCE, program, wait_until


@contextmanager
def top(server, **options):
    """Gives the process after its first frame, the keyboard, and a test of the terminal's modes."""
    ours, theirs = pty.openpty()
    modes = termios.tcgetattr(theirs)
    # Run in the background or under nohup, the tests pass on signals that are ignored.
    command = ["env", "--default-signal", program("musterctl"), "top", "--interval", "1h",
               "--api", server.api.address]
    with subprocess.Popen(command, **{"stdin": theirs, "stdout": theirs} | options) as process:
        try:
            shown = b""
            while b"WORKER" not in shown:
                assert select.select([ours], [], [], PATIENCE)[0], shown
                shown += os.read(ours, 4096)
            yield process, ours, lambda: termios.tcgetattr(theirs) == modes
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_q_quits_and_no_other_key_does(server):
    with top(server) as (process, keyboard, is_restored):
        os.write(keyboard, b"x\n\x04")
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        assert not is_restored()
        os.write(keyboard, b"q")
        assert process.wait(PATIENCE) == 0 and is_restored()


def test_a_signal_that_ends_it_restores_the_terminal(server):
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1:
        with top(server) as (process, _, is_restored):
            assert not is_restored()
            process.send_signal(number)
            assert process.wait(PATIENCE) == -number and is_restored()


def test_the_terminal_is_restored_while_it_is_suspended(server):
    with top(server, process_group=0) as (process, keyboard, is_restored):
        for _ in range(2):
            assert not is_restored()
            process.send_signal(signal.SIGTSTP)
            assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]) and is_restored()
            process.send_signal(signal.SIGCONT)
            wait_until(lambda: not is_restored(), "it to read keys again")
        os.write(keyboard, b"q")
        assert process.wait(PATIENCE) == 0 and is_restored()


@pytest.mark.parametrize("source", [subprocess.DEVNULL, subprocess.PIPE])
def test_it_runs_when_its_input_is_no_terminal(server, source):
    with top(server, stdin=source) as (process, _, is_restored):
        assert is_restored()
        process.terminate()
        assert process.wait(PATIENCE) == -signal.SIGTERM
