"""Questions that `record` puts to a release, and the tests to today's build."""

import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import PATIENCE, ROOT, Certificate, Server, program, run, wait_until
from harness.cluster import Member, await_leader
from harness.package import muster
from harness.programs import BUILD, SANITIZER_REPORT

RELEASES = sorted(path for path in Path(__file__).parent.glob("[0-9]*") if path.is_dir())
PROGRAMS = ("musterd", "musterctl", "muster-gen", "muster-sim")
LIBRARY = BUILD / "tools/libmuster/libmuster.so"

# Figures that a slow machine may not have yet.
SOMETIMES_NULL = (".expected_wait", ".plan_age", ".retry_after", ".p50", ".p99", ".p999")

Start = Callable[..., Server]


def output(*command: object, **options: Any) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True,
                          errors="replace", timeout=5 * PATIENCE, **options)
    assert done.returncode == 0 and not SANITIZER_REPORT.search(done.stderr), done.stderr[-4000:]
    return done.stdout


def shape(value: Any, path: str = "") -> Iterator[str]:
    """Each key of a JSON value, and the type of each value that is not null."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from shape(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from shape(item, f"{path}[]")
    elif value is not None and not path.endswith(SOMETIMES_NULL):
        yield f"{path} " + {str: "text", bool: "boolean"}.get(type(value), "number")


def routes(release: Path, musterd: Start, etcd: Member) -> Iterator[str]:
    """What each request of requests.txt gets."""
    node = musterd(cluster={"etcd": etcd.endpoint, "name": "routes"})
    wait_until(lambda: node.api.get("/v1/cluster")["nodes"], "the node to lead")
    server = musterd(policies=["external", "priority"])
    server.api.open("a", demand=3)
    device = server.device(1, ram=4)
    device.report(device.take_seat()["lease"])
    server.device(2, ram=4).take_seat()
    wait_until(lambda: server.api.get("/v1/trace")["devices"], "a sampled device")
    for line in (release / "requests.txt").read_text().splitlines():
        method, url, *body = line.split(" ", 2)
        response = (node if url == "/v1/cluster" else server).api.request(
            method, url, body[0].encode() if body else None)
        asked, kind = f"{method} {url} {response.status}", response.headers.get_content_type()
        yield f"{asked}: {kind}"
        if kind == "application/json" and url != "/v1/openapi.json":
            yield from (f"{asked}: {fact}" for fact in shape(response.json))


def metrics(release: Path, musterd: Start, etcd: Member) -> Iterator[str]:
    """The type of each metric, and each series, on each kind of server."""
    nodes = [musterd(cluster={"etcd": etcd.endpoint, "name": "metrics", "node": name,
                              "election_ttl": "20s"}) for name in "ab"]
    leader = await_leader(nodes)
    nodes.remove(leader)
    for role, server in ("single", musterd()), ("leader", leader), ("follower", nodes[0]):
        for line in server.api.request("GET", "/metrics").text.splitlines():
            if line.startswith("# TYPE "):
                yield f"{role}: {line.removeprefix('# TYPE ')}"
            elif not line.startswith("#"):
                yield f"{role}: " + re.sub(r'version="[^"]*"', "version", line.rsplit(" ", 1)[0])


def commands(release: Path, musterd: Start, etcd: Member) -> Iterator[str]:
    """Runs commands.sh. Gives the shape of each JSON file that it saved."""
    server = musterd()
    folder, certificate = server.folder, Certificate(server.folder / "api")
    run("musterctl", "key", "new", folder / "fleet.key")
    token = run("musterctl", "token", "new", folder / "tokens", "admin").stdout.strip()
    server.stop()
    server.configure(auth={"fleet_key": "fleet.key", "api_tokens": "tokens"},
                     api_tls=certificate.config, pacing={"wanted": "20ms", "idle": "50ms"})
    server.start()
    node = musterd(cluster={"etcd": etcd.endpoint, "name": "commands"})
    wait_until(lambda: node.api.get("/v1/cluster")["nodes"], "the node to lead")
    path = [*(str(Path(program(name)).parent) for name in PROGRAMS), os.environ["PATH"]]
    output("bash", "-x", release / "commands.sh", cwd=folder, env=os.environ | {
        "PATH": os.pathsep.join(path), "RELEASE": str(release), "ETCD": etcd.endpoint,
        "API": f"https://{server.api.address}", "TOKEN": token, "CACERT": str(certificate.path),
        "SERVER": server.address, "NODE": node.api.address})
    for saved in (folder / "printed").iterdir():
        text = saved.read_text()
        for each in text.splitlines() if saved.suffix == ".jsonl" else [text]:
            yield from (f"{saved.stem}: {fact}" for fact in shape(json.loads(each)))


def flags_in_help(command: str) -> set[str]:
    name, *words = command.split()
    start = ([program(name)] if name in PROGRAMS else [ROOT / name] if "/" in name
             else [sys.executable, "-m", name])
    text = output(*start, *words, "--help", cwd=ROOT / "tools/python")
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)) - {"--help"}


def flags(release: Path, *_: object) -> Iterator[str]:
    """The flags that each command of programs.txt lists in its help."""
    for command in (release / "programs.txt").read_text().splitlines():
        yield from (f"{command} {flag}" for flag in flags_in_help(command))


def symbols(*_: object) -> Iterator[str]:
    yield from re.findall(r"SONAME +(\S+)", output("objdump", "-p", LIBRARY))
    yield from re.findall(r" T (\S+)", output("nm", "-D", "--defined-only", LIBRARY))


def python_facts(name: str, thing: Any) -> Iterator[str]:
    """Stated so that a new name, or a new parameter with a default, takes no fact away."""
    yield name
    if inspect.isclass(thing):
        yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:]
                    if issubclass(base, Exception))
        for member, value in inspect.getmembers(thing):
            if not member.startswith("_") or (member.endswith("__") and inspect.isfunction(value)):
                yield from python_facts(f"{name}.{member}", value)
    elif inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        kind = ("a coroutine" if inspect.iscoroutinefunction(thing)
                else "an async generator" if inspect.isasyncgenfunction(thing) else "a function")
        needed = [each.name for each in parameters if each.default is each.empty]
        yield f"{name} is {kind} of ({', '.join(needed)})"
        for place, each in enumerate(parameters):
            if each.default is not each.empty:
                where = "by name" if each.kind is each.KEYWORD_ONLY else f"in place {place}"
                yield f"{name} takes {each.name}={each.default!r} {where}"


def python(*_: object) -> Iterator[str]:
    for module in muster, importlib.import_module("muster.aio"):
        for name in module.__all__:
            yield from python_facts(f"{module.__name__}.{name}", getattr(module, name))


# Each gives lines of text, which a release keeps in NAME.facts.
PROBES = {probe.__name__: probe for probe in (routes, metrics, commands, flags, symbols, python)}
