#!/usr/bin/python3
"""manual.py PAGE.scd PROGRAM prints a man page, with PROGRAM's --help in place of `; --help`."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator

MARK = "; --help\n"
COMMAND = re.compile(r"  ((?:[a-z][\w-]* )+)((?:[A-Z\[][A-Z_.=\[\]]+ )*) *(\S.*)")
OPTION = re.compile(r"  ((?:-\w, )?--[\w-]+)(?:[= ]([A-Z][^a-z ]+|[A-Z](?=  )))? +(\S.*)")

Entry = tuple[str, ...]


def read_help(command: list[str]) -> tuple[list[Entry], list[Entry]]:
    """Its commands and its options, each as a name, its arguments and a summary."""
    text = subprocess.check_output([*command, "--help"], text=True, errors="replace")
    listing = "".join(re.findall(r"^(?:Commands|Modes):\n((?:  .*\n)+)", text, re.MULTILINE))

    def entries(pattern: re.Pattern[str], lines: str) -> list[Entry]:
        matches = filter(None, map(pattern.fullmatch, lines.splitlines()))
        return [tuple(part.strip() for part in match.groups("")) for match in matches]

    return entries(COMMAND, listing), entries(OPTION, text)


def escape(text: str) -> str:
    return re.sub(r"([\\*_]|^[-.;#|\[\]])", r"\\\1", text)


def describe(entry: Entry, indent: str = "") -> str:
    name, arguments, summary = map(escape, entry)
    term = f"*{name}* _{arguments}_" if arguments else f"*{name}*"
    return f"{indent}{term}\n{indent}\t{summary}\n\n"


def describe_commands(program: str, words: list[str], common: list[Entry]) -> Iterator[str]:
    for name, arguments, summary in read_help([program, *words])[0]:
        path = [*words, *name.split()]
        if arguments == "COMMAND":
            yield from describe_commands(program, path, common)
            continue
        yield describe((" ".join(path), arguments, summary))
        for option in read_help([program, *path])[1]:
            if option not in common and not option[0].endswith("--help"):
                yield describe(option, "\t")


def reference(program: str) -> Iterator[str]:
    commands, options = read_help([program])
    if options:
        yield "# OPTIONS\n\n"
        yield from map(describe, options)
    if commands:
        yield "# COMMANDS\n\n"
        yield from describe_commands(program, [], options)


def main(page: str, program: str) -> int:
    before, after = Path(page).read_text().split(MARK)
    source = before + "".join(reference(str(Path(program).absolute()))) + after.lstrip("\n")
    return subprocess.run(["scdoc"], input=source.encode()).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
