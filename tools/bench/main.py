"""Runs benchmarks, each beside its baseline. The exit status is 1 if a target is missed."""

import argparse
import importlib
import json
import math
import os
import pkgutil
import re
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from bench import scenarios
from bench.measure import Bench, Figure
from launch.build import BUILD, MUSTERD, build, version
from launch.command import EXIT_FAILURE, EXIT_USAGE, Failure
from launch.table import format_table


def find_scenarios() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(scenarios.__path__))
    return {name.replace("_", "-"): importlib.import_module(f"{scenarios.__name__}.{name}")
            for name in names}


def parse_options(known: dict[str, ModuleType]) -> argparse.Namespace:
    listing = format_table([(f"  {name}", str(known[name].__doc__)) for name in known], "<<")
    parser = argparse.ArgumentParser(
        prog="tools/bench/run", description=__doc__, epilog=f"scenarios:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("scenarios", metavar="SCENARIO", nargs="*", help="default: all")
    add("--json", action="store_true", help="print the results as JSON, with every sample")
    add("--pairs", metavar="N", type=int, default=5, help="runs of each kind (default: 5)")
    add("--seconds", metavar="S", type=float, default=2, help="of each timed run (default: 2)")
    add("--leases", metavar="N", type=int, default=1_000_000,
        help="of the large round in cluster, scale and stalls (default: %(default)s)")
    add("--jobs", metavar="N", type=int, default=10_000,
        help="that are open in cluster and stalls (default: %(default)s)")
    add("--part", metavar="WORD[+WORD]", action="append", default=[],
        help="run only the parts with these words, and repeat it for more. scale: plans, jobs, "
             "leases, rounds, tombstones, restart. stalls: leases, timeouts, jobs, responses, a "
             "mode, a policy. cluster: seats, links, leases, restart, space, jobs. cycle: busy, "
             "uneventful, a mode, a stack. replay: idle, online, online-10k, random, or-not, "
             "16-attributes, devices, vlan, mixed; ipv4, ipv6; time, two-workers, instructions. "
             "matcher: 1k, 10k. sim: fifo, irs, thrift. unruly: completion, shares, a mode; "
             "filling, scarce, loopback")
    add("--baseline", metavar="BUILD", type=Path,
        help="the build folder of another version, for cluster, replay, scale, seats and sim")
    add("--devices", metavar="FILE", type=Path, help="a devices file, for sim and a part of replay")
    add("--shapes", metavar="FILE", type=Path, help="Venn's job shapes, for sim")
    add("--version", action="version", version=f"bench {version()}")
    options = parser.parse_args()
    if options.pairs < 1 or not 0.1 <= options.seconds <= 600:
        parser.error("--pairs must be at least 1, and --seconds from 0.1 to 600")
    if not 100 <= options.leases <= 10_000_000 or not 100 <= options.jobs <= 100_000:
        parser.error("--leases must be from 100 to 10000000, and --jobs from 100 to 100000")
    if options.baseline is not None:
        options.baseline = options.baseline.resolve() / MUSTERD.relative_to(BUILD)
        if not options.baseline.exists() and options.scenarios != ["sim"]:
            parser.error(f"--baseline: there is no {options.baseline}")
    for flag, file in ("--devices", options.devices), ("--shapes", options.shapes):
        if file is not None and not file.is_file():
            parser.error(f"{flag}: there is no file {file}")
    for name in options.scenarios:
        if name not in known:
            parser.error(f"there is no scenario {name!r}; choose from {', '.join(known)}")
    return options


def machine() -> dict[str, object]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"cpu": models[0] if models else os.uname().machine,
            "cores": len(os.sched_getaffinity(0)), "kernel": os.uname().release}


def cpu_ticks() -> tuple[int, int]:
    """Since the machine started: in all, and those in which a hypervisor ran something else."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
    return sum(ticks), ticks[-1]


def run_scenario(module: ModuleType, options: argparse.Namespace) -> list[Figure]:
    before = cpu_ticks()
    with tempfile.TemporaryDirectory(prefix="muster-bench-") as folder:
        figures = module.run(Bench(Path(folder), options.pairs, options.seconds, options.leases,
                                   options.jobs, options.part, options.baseline, options.devices,
                                   options.shapes))
    if not figures:
        raise Failure(f"--part chooses nothing in {module.__name__}; see --help", EXIT_USAGE)
    total, stolen = (now - then for now, then in zip(cpu_ticks(), before))
    return [*figures, Figure("time stolen by the host", [100 * stolen / max(total, 1)], "%")]


def number(value: float) -> str:
    """At least three significant digits, and no exponent."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(digits, 0)}f}"


def figure_row(figure: Figure) -> tuple[str, ...]:
    bounds = [f"{words} {bound:g}" for words, bound in
              (("at least", figure.at_least), ("at most", figure.at_most)) if bound is not None]
    spread = f"{number(min(figure.samples))} to {number(max(figure.samples))}"
    return (f"  {figure.name}", number(figure.value), figure.unit,
            spread if len(figure.samples) > 1 else "", ", ".join(bounds),
            {None: "", True: "met", False: "MISSED"}[figure.met])


def print_table(name: str, figures: list[Figure]) -> None:
    heading = (name, "median", "", "range", "target", "")
    print(format_table([heading, *map(figure_row, figures)], "<><<<<"), end="\n\n", flush=True)


def print_json(results: dict[str, list[Figure]], options: argparse.Namespace) -> None:
    print(json.dumps({
        "machine": machine(), "pairs": options.pairs, "seconds": options.seconds,
        "scenarios": {name: [vars(figure) | {"value": figure.value, "met": figure.met}
                             for figure in figures] for name, figures in results.items()},
    }))


def main() -> int:
    known = find_scenarios()
    options = parse_options(known)
    chosen = {name: known[name] for name in options.scenarios or known}
    programs = {path for module in chosen.values() for path in module.PROGRAMS}
    build(sorted(programs), "--tests", "--bench")

    results: dict[str, list[Figure]] = {}
    for name, module in chosen.items():
        print(f"{name}: {module.__doc__}", file=sys.stderr, flush=True)
        results[name] = run_scenario(module, options)
        if not options.json:
            print_table(name, results[name])
    if options.json:
        print_json(results, options)
    missed = any(figure.met is False for figures in results.values() for figure in figures)
    return EXIT_FAILURE if missed else 0
