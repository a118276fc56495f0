"""Draws the results of `muster-sim --json`: completion times, a timeline of the jobs, and supply
against demand."""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NoReturn, Sequence

from . import __version__
from ._results import BadResults, Stack, read_results

CHARTS = ("completion", "timeline", "supply")
SUFFIXES = (".png", ".svg", ".pdf")

# As many as have a colour of their own.
STACKS_MAX = 10

FAILURE = 1
BAD_INPUT = 2


def _fail(status: int, message: str) -> NoReturn:
    print(f"muster.plot: {message}", file=sys.stderr)
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m muster.plot", description=__doc__)
    parser.add_argument("results", metavar="RESULTS", nargs="?", default="-",
                        help="the JSON file; by default standard input")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path,
                        help="a .png, .svg or .pdf file; by default RESULTS with .png, or "
                             "results.png")
    parser.add_argument("--chart", action="append", choices=CHARTS,
                        help="draw only this; may be repeated")
    parser.add_argument("--version", action="version", version=f"muster.plot {__version__}")
    return parser


def _load(source: str) -> list[Stack]:
    name = "standard input" if source == "-" else source
    if source == "-" and sys.stdin.isatty():
        _fail(BAD_INPUT, "name a file of results, or pipe muster-sim --json into this")
    try:
        stacks = read_results(
            sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes())
    except OSError as error:
        _fail(BAD_INPUT, f"cannot read {name}: {error.strerror}")
    except BadResults as error:
        _fail(BAD_INPUT, f"{name}: {error}")
    if len(stacks) > STACKS_MAX:
        _fail(BAD_INPUT, f"{name}: it has {len(stacks)} stacks, and a picture has room for "
                         f"{STACKS_MAX}; pick some, as with jq '.[:{STACKS_MAX}]'")
    return stacks


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    if options.output is not None and options.output.suffix.lower() not in SUFFIXES:
        _fail(BAD_INPUT, f"{options.output}: the name must end in one of {', '.join(SUFFIXES)}")
    if find_spec("matplotlib") is None:
        _fail(FAILURE, "matplotlib is missing; install it, as python3-matplotlib or with pip")
    stacks = _load(options.results)
    source = Path(options.results)
    output = options.output or (source if source.is_file() else Path("results")).with_suffix(".png")
    if source.is_file() and output.exists() and output.samefile(source):
        _fail(BAD_INPUT, f"{output} holds the results; name another file with -o")

    # Not at the top: matplotlib is optional, and slow to load.
    from ._charts import render

    picture = render(stacks, options.chart or CHARTS, output.suffix[1:].lower())
    try:
        output.write_bytes(picture)
    except OSError as error:
        _fail(FAILURE, f"cannot write {output}: {error.strerror}")
    print(output)


if __name__ == "__main__":
    main()
