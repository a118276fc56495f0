"""The fuzz targets, and the builds with clang that hold them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOP = HERE.parent.parent
TARGETS = sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.c"))


def quietly(*command: str | Path, **variables: str) -> str:
    """Returns the output, or stops and shows it if the command fails."""
    result = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{command[0]} exited with {result.returncode}")
    return result.stdout


class Build:
    def __init__(self, name: str, *options: str) -> None:
        self.folder = TOP / ".build" / name
        self.options = options

    def program(self, target: str) -> Path:
        return self.folder / "tests/fuzz" / target

    def make(self, *programs: Path) -> None:
        quietly(TOP / "tools/install-deps", "--tests", "--fuzz")
        if not (self.folder / "build.ninja").exists():
            compiler = "ccache clang" if shutil.which("ccache") else "clang"
            quietly("meson", "setup", self.folder, TOP, "-Ddebug=false", *self.options,
                    CC=compiler, LLVM_PROFILE_FILE=os.devnull)
        quietly("ninja", "-C", self.folder, *(path.relative_to(self.folder) for path in programs))

    def write_seeds(self, target: str) -> Path:
        seeds = self.folder / "seeds" / target
        shutil.rmtree(seeds, ignore_errors=True)
        seeds.mkdir(parents=True)
        quietly(self.program(target), FUZZ_SEEDS=str(seeds), LLVM_PROFILE_FILE=os.devnull)
        return seeds
