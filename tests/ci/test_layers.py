"""The lint of the call graph, on small trees that break each of its rules."""

import runpy
import subprocess
from pathlib import Path

import pytest

LAYERS = runpy.run_path(str(Path(__file__).resolve().parents[2] / ".ci/layers.py"))

MODEL, RANK, PLAN, LIFE = (f"sched/core/{name}/" for name in ("model", "rank", "plan", "lifecycle"))


def faults(folder, files):
    """Each file defines the first of its names, which calls the others."""
    built = {}
    for number, (source, (name, *callees)) in enumerate(files.items()):
        code = "".join(f"void {callee}(void);" for callee in callees)
        code += f"void {name}(void) {{ {''.join(f'{callee}();' for callee in callees)} }}"
        built[source] = folder / f"{number}.o"
        subprocess.run(["cc", "-xc", "-c", "-o", built[source], "-"], input=code, text=True,
                       check=True)
    return list(LAYERS["call_faults"](LAYERS["call_graph"](built)))


@pytest.mark.parametrize("files, expected", [
    ({RANK + "a.c": "ab", MODEL + "b.c": "bc", MODEL + "c.c": "c"}, []),
    ({RANK + "a.c": "ab", RANK + "b.c": "bc", RANK + "c.c": "ca", RANK + "d.c": "da"},
     [f"these files call each other in a circle: {RANK}a.c, {RANK}b.c, {RANK}c.c"]),
    ({MODEL + "a.c": "ab", RANK + "b.c": "b"},
     [f"{MODEL}a.c: calls b in {RANK}b.c, which is not below it"]),
    ({PLAN + "a.c": "ab", LIFE + "b.c": "b"},
     [f"{PLAN}a.c: calls b in {LIFE}b.c, which is not below it"]),
    ({RANK + "a.c": "ab", MODEL + "b.c": "b", "tools/musterctl/b.c": "b"}, []),
    ({"sched/new/a.c": "a"}, ["sched/new/a.c: is in no layer; add its folder to .ci/layers.py"]),
    ({MODEL + "a.c": ["a", "json_object"], "sched/view/b.c": ["b", "json_object"]},
     [f"{MODEL}a.c: the core may not call json_object"]),
], ids=["downward", "circle", "upward", "sideways", "a program's own name", "no layer", "impure"])
def test_the_lint_names_each_fault_and_nothing_else(tmp_path, files, expected):
    assert faults(tmp_path, files) == expected
