"""Holds the call graph of the object files, and the includes, to the order of the layers."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Iterator

# From the bottom up. A file is in the layer with the longest prefix of its path, and may use only
# its own layer and those on the lines above it here.
LAYERS = """
    shm/types/
    shm/base/ shm/typed/
    shm/memory/ shm/channel/ shm/room/
    shm/match/ shm/series/
    shm/plan/
    shm/table/
    shm/
    dataplane/wire/
    dataplane/net/ dataplane/answer/
    dataplane/io/
    dataplane/io/queue/
    dataplane/io/socket/ dataplane/io/dpdk/
    dataplane/io/xdp/
    dataplane/
    sched/base/ sched/spec/
    sched/config/ sched/policy/policy.h
    sched/policy/builtin/
    sched/policy/
    sched/core/model/
    sched/core/fleet/
    sched/core/rank/
    sched/core/lifecycle/ sched/core/plan/
    sched/core/place/
    sched/core/
    sched/view/ sched/store/
    sched/store/sqlite/ sched/store/etcd/ sched/turn.
    sched/api/routes/ sched/committer.
    sched/api/http/
    sched/api/
    sched/control.
    sched/cluster/link/
    sched/cluster/membership/
    sched/cluster/leader/ sched/cluster/follower/
    sched/cluster/
    tools/formats/ tools/libmuster/
    tools/config/ tools/device_http/ tools/service/ tools/fleet/ tools/emulator/
    tools/musterd/ tools/musterctl/ tools/gen/ tools/sim/
    tools/bench/
"""
LEVELS = {layer: level for level, line in enumerate(LAYERS.split("\n")) for layer in line.split()}

PRODUCT = ("shm/", "dataplane/", "sched/", "tools/")

# The core has no JSON, clock, file, socket or thread.
IMPURE = re.compile(r"json_.*|clock_gettime|time|shm_now|g_get_\w+_time|f?open|socket"
                    r"|pthread_create|g_thread_.*")

# For each source file, the symbols that it takes from each other file.
Calls = dict[str, dict[str, list[str]]]


def layer_of(path: str) -> str | None:
    layers = [layer for layer in LEVELS if path.startswith(layer)]
    return max(layers, key=len) if layers else None


def may_use(user: str, used: str) -> bool:
    upper, lower = layer_of(user), layer_of(used)
    return upper is not None and lower is not None and (
        upper == lower or LEVELS[upper] > LEVELS[lower])


def symbols(option: str, object_file: Path) -> list[str]:
    command = ["nm", "--extern-only", "--format=just-symbols", option, str(object_file)]
    return subprocess.check_output(command, text=True).split()


def objects(build: Path, root: Path) -> dict[str, Path]:
    """The product's source files, with one object file of each."""
    found = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["directory"], entry["file"]).resolve().relative_to(root.resolve())
        if str(source).startswith(PRODUCT):
            found[str(source)] = Path(entry["directory"], entry["output"])
    return found


def call_graph(built: dict[str, Path]) -> Calls:
    """A symbol that no file defines is listed under the file ""."""
    definers = defaultdict(list)
    for source, object_file in built.items():
        for symbol in symbols("--defined-only", object_file):
            definers[symbol].append(source)
    calls: Calls = {source: defaultdict(list) for source in built}
    for source, object_file in built.items():
        for symbol in symbols("--undefined-only", object_file):
            # A program may have a name of its own that another program, or a library, has too.
            usable = [each for each in definers[symbol] if may_use(source, each)]
            for definer in usable or definers[symbol] or [""]:
                calls[source][definer].append(symbol)
    return calls


def reachable(calls: Calls, start: str) -> set[str]:
    seen: set[str] = set()
    frontier = {start}
    while frontier:
        frontier = {callee for caller in frontier for callee in calls.get(caller, ())} - seen
        seen |= frontier
    return seen


def circles(calls: Calls) -> list[list[str]]:
    reach = {source: reachable(calls, source) for source in calls}
    members = {tuple(sorted(other for other in reach[source] if source in reach.get(other, ())))
               for source in calls}
    return [list(circle) for circle in sorted(members) if circle]


def call_faults(calls: Calls) -> Iterator[str]:
    for circle in circles(calls):
        yield f"these files call each other in a circle: {', '.join(circle)}"
    for caller, callees in sorted(calls.items()):
        if layer_of(caller) is None:
            yield f"{caller}: is in no layer; add its folder to .ci/layers.py"
            continue
        for callee, names in callees.items():
            if callee != "" and not may_use(caller, callee):
                yield f"{caller}: calls {', '.join(names)} in {callee}, which is not below it"
            if caller.startswith("sched/core/"):
                yield from (f"{caller}: the core may not call {name}"
                            for name in names if IMPURE.fullmatch(name))


def check_calls(build: Path) -> str:
    return "\n".join(call_faults(call_graph(objects(build, Path()))))
