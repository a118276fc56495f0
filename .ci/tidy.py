"""Runs clang-tidy once for each file, and not again on one that has passed just as it is."""

import hashlib
import json
import os
import shlex
import subprocess
from pathlib import Path

COMMAND = ["clang-tidy", "--quiet", "--header-filter=(shm|dataplane|sched|tools|tests)/"]

# For what meson does not build: the sanitizers' heap, and programs that use installed headers.
OTHER_FLAGS = ["-std=c17", "-D_GNU_SOURCE", "-DMUSTER_DEBUG_ASSERTS=1", "-I../..",
               "-I../../tools/libmuster", "-I../../sched/policy"]

# The analyzer's time goes to chasing pointers through a large heap, which huge pages speed up.
TUNABLES = "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"


def compiler_flags(command: str) -> list[str]:
    """Without the compiler's name, and the outputs and the source that meson puts last."""
    words = shlex.split(command)
    first = next(place for place, word in enumerate(words) if word.startswith("-"))
    return [word for word in words[first:words.index("-MD")] if "diagnostics-color" not in word]


class Tidy:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.passed = build / "tidy-passed"
        self.passed.mkdir(exist_ok=True)
        self.setup = (subprocess.check_output([COMMAND[0], "--version"])
                      + Path(".clang-tidy").read_bytes() + Path(__file__).read_bytes())
        # A file that several programs compile has several entries, of which one is enough.
        self.flags = {
            Path(entry["directory"], entry["file"]).resolve(): compiler_flags(entry["command"])
            for entry in json.loads((build / "compile_commands.json").read_text())}

    def run(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        env = os.environ | {"GLIBC_TUNABLES": TUNABLES}
        return subprocess.run(command, cwd=self.build, env=env,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def fingerprint(self, source: Path, flags: list[str]) -> str | None:
        """Of all that the verdict depends on, system headers too. None if a header is missing."""
        rule = self.run("cc", *flags, "-M", "-MT", "all", source)
        if rule.returncode != 0:
            return None
        digest = hashlib.sha256(self.setup + repr(flags).encode())
        for name in shlex.split(rule.stdout.replace("\\\n", " "))[1:]:
            digest.update(name.encode() + (self.build / name).read_bytes())
        return digest.hexdigest()

    def check(self, path: Path) -> str:
        """Returns the findings, or nothing."""
        source = path.resolve()
        flags = self.flags.get(source, OTHER_FLAGS)
        before = self.fingerprint(source, flags)
        if before is not None and (self.passed / before).exists():
            return ""
        result = self.run(*COMMAND, source, "--", *flags)
        if result.returncode != 0:
            return result.stdout or f"{path}: clang-tidy exited with {result.returncode}"
        # The file may have been edited meanwhile.
        if before is not None and before == self.fingerprint(source, flags):
            (self.passed / before).touch()
        return ""
