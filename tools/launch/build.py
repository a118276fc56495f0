"""The build folder. MUSTER_BUILD names one that is ready, which is then used as it is."""

import os
import re
import subprocess
import sys
from pathlib import Path

from launch.command import Failure

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("MUSTER_BUILD", ".build/default")

MUSTERD = BUILD / "tools/musterd/musterd"
MUSTERCTL = BUILD / "tools/musterctl/musterctl"
MUSTER_GEN = BUILD / "tools/gen/muster-gen"


def version() -> str:
    return str(re.findall(r"version: '([^']+)'", (ROOT / "meson.build").read_text())[0])


def run_step(*command: str | Path) -> None:
    """Its output goes to standard error, since standard output is for results."""
    try:
        status = subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if status != 0:
        raise Failure(f"{command[0]} failed; its messages are above")


def build(programs: list[Path], *install_options: str) -> None:
    """Installs the packages that are missing, and brings these programs up to date."""
    if "MUSTER_BUILD" not in os.environ:
        run_step(ROOT / "tools/install-deps", *install_options)
        if not (BUILD / "build.ninja").exists():
            run_step("meson", "setup", BUILD)
        run_step("ninja", "-C", BUILD, *(program.relative_to(BUILD) for program in programs))
    for program in programs:
        if not program.exists():
            raise Failure(f"{program} is not built; build it, or unset MUSTER_BUILD")
