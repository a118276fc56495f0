"""python3 -m muster.plot, on what muster-sim prints."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from harness import PATIENCE, ROOT, run, run_json
from harness.programs import plain_build_only

PACKAGE = ROOT / "tools" / "python"
sys.path.insert(0, str(PACKAGE))

from muster._charts import draw  # noqa: E402
from muster._results import read_results  # noqa: E402

pytestmark = plain_build_only

JOBS = """
- {name: keyboard, demand: 40, total_round: 3, work: 5s}
- {name: emoji, demand: 10, total_round: 2, work: 5s, arrival: 10s, public_constraint: {ram: 6}}
"""

DAY = 86400

# One job finishes, and supply doubles half way.
SMALL: dict[str, Any] = {
    "policies": "fifo", "mean_jct": None, "p95_jct": None, "makespan": None,
    "jobs": [{"name": "stuck", "arrival": 2 * 3600, "jct": None, "waited": 0},
             {"name": "done", "arrival": 3600, "jct": 10 * 3600, "waited": 4 * 3600}],
    "timeline": [
        {"time": 0, "arrivals": 0, "assigned": 0, "free_seats": 7},
        {"time": 1.5 * DAY, "arrivals": 3 * DAY, "assigned": 1.5 * DAY, "free_seats": 9},
        {"time": 3 * DAY, "arrivals": 9 * DAY, "assigned": 1.5 * DAY, "free_seats": 0}],
}


def plot(folder: Path, *arguments: object, given: str = "", status: int = 0) -> str:
    """Returns what it said: on success the picture's name, and else the error."""
    done = subprocess.run(
        [sys.executable, "-m", "muster.plot", *map(str, arguments)], input=given, text=True,
        capture_output=True, cwd=folder, timeout=PATIENCE,
        env=os.environ | {"PYTHONPATH": str(PACKAGE)})
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr, done.stderr
    return (done.stderr if status else done.stdout).strip()


def words_in(picture: Path) -> set[str]:
    return {text.strip() for text in ElementTree.parse(picture).getroot().itertext()}


def changed(path: str, value: object) -> str:
    """SMALL, with the value at a path such as jobs.0.name."""
    stack = copy.deepcopy(SMALL)
    *steps, key = path.split(".")
    inner: Any = stack
    for step in steps:
        inner = inner[int(step) if step.isdigit() else step]
    inner[key] = value
    return json.dumps([stack])


@pytest.fixture(scope="module")
def results(tmp_path_factory: pytest.TempPathFactory) -> Any:
    jobs = tmp_path_factory.mktemp("plot") / "jobs.yaml"
    jobs.write_text(JOBS)
    return run_json("muster-sim", "--jobs", jobs, "--rate", 2, "--mode", "offline",
                    "--policies", "fifo", "--policies", "irs:scope=round,gang")


def test_a_picture_names_every_stack_and_job(results: Any, tmp_path: Path) -> None:
    assert plot(tmp_path, "-o", "out.svg", given=json.dumps(results)) == "out.svg"
    words = words_in(tmp_path / "out.svg")
    assert {"keyboard", "emoji", "Demand", "seconds from the start"} <= words
    for stack in results:
        name = stack["policies"]
        assert {name, f"Jobs: {name}", f"Supply: {name}", f"{stack['mean_jct']:.3g} s"} <= words


def test_the_picture_goes_beside_the_results(results: Any, tmp_path: Path) -> None:
    (tmp_path / "run.json").write_text(json.dumps(results))
    assert plot(tmp_path, "run.json", "--chart", "completion") == "run.png"
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


def test_completion_times_are_drawn_to_scale(results: Any) -> None:
    means, distribution = draw(read_results(json.dumps(results).encode()), ["completion"]).axes
    assert [bar.get_width() for bar in means.patches] == [stack["mean_jct"] for stack in results]
    for line, stack in zip(distribution.lines, results, strict=True):
        shorter, longer = sorted(job["jct"] for job in stack["jobs"])
        assert line.get_xydata()[1:3].tolist() == [[shorter, 0.5], [longer, 1]]


def test_jobs_supply_and_demand_are_drawn_to_scale() -> None:
    jobs, flow, seats = draw(read_results(json.dumps([SMALL]).encode()),
                             ["timeline", "supply"]).axes
    assert jobs.get_xlabel() == seats.get_xlabel() == "hours from the start"
    assert [label.get_text() for label in jobs.get_yticklabels()] == ["done", "stuck"]
    whole, waiting = ([(bar.get_x(), bar.get_width()) for bar in bars] for bars in jobs.containers)
    assert whole == [(1, 10), (2, 70)] and waiting == [(1, 4), (2, 0)]
    arriving, assigned = (steps.get_data() for steps in flow.patches)
    assert arriving.edges.tolist() == [0, 36, 72]
    assert arriving.values.tolist() == [2, 4] and assigned.values.tolist() == [1, 0]
    assert [36, 9] in seats.collections[0].get_paths()[0].vertices.tolist()


def test_ten_stacks_leave_every_chart_its_room() -> None:
    figure = draw(read_results(json.dumps([SMALL] * 10).encode()),
                  ["completion", "timeline", "supply"])
    figure.draw_without_rendering()
    assert len(figure.axes) == 2 + 3 * 10
    assert min(axes.bbox.height for axes in figure.axes) > 0.6 * figure.dpi


def test_unfinished_jobs_and_runs_of_no_length_are_drawn(tmp_path: Path) -> None:
    instant = {"policies": "", "mean_jct": 0, "p95_jct": 0, "timeline": SMALL["timeline"][:1],
               "jobs": [{"name": "$a_$", "arrival": 0, "jct": 0, "waited": 0}]}
    plot(tmp_path, "-o", "instant.svg", given=json.dumps([instant]))
    assert {"(no policies)", "$a_$"} <= words_in(tmp_path / "instant.svg")
    plot(tmp_path, "-o", "cut.svg", given=json.dumps([SMALL]))
    assert {"1 of 2 unfinished", "unfinished"} <= words_in(tmp_path / "cut.svg")


@pytest.mark.parametrize("given, complaint", [
    ("", "it is empty"),
    ("POLICIES  MEAN JCT", "run muster-sim with --json"),
    (json.dumps([SMALL])[:50], "not JSON"),
    ("[" * 100000, "not JSON"),
    ("[]", "a list with an entry for each stack"),
    (json.dumps(SMALL), "a list with an entry for each stack"),
    ("[4]", "stack 1 must be an object, not 4"),
    (json.dumps([SMALL, {"policies": "srsf"}]), 'stack 2 has no "mean_jct"'),
    (json.dumps([SMALL] * 11), "it has 11 stacks"),
    (changed("jobs", []), '"jobs" must be a list with at least one job'),
    (changed("jobs.1.jct", "5m"), 'stack 1, job 2: "jct" must be a number'),
    (changed("jobs.0.arrival", -1), 'job 1: "arrival" must be a number'),
    (changed("jobs.0.arrival", None), 'job 1: "arrival" must be a number'),
    (changed("mean_jct", float("nan")), '"mean_jct" must be a number'),
    (changed("jobs.0.name", 7), '"name" must be a line of text'),
    (changed("timeline.2.time", 5), 'moment 3: "time" must be at least the 129600 before it'),
], ids=lambda text: text[:30])
def test_bad_results_are_refused(tmp_path: Path, given: str, complaint: str) -> None:
    said = plot(tmp_path, given=given, status=2)
    assert said.startswith("muster.plot: standard input: ") and complaint in said
    assert not list(tmp_path.iterdir())


def test_bad_file_names_are_refused(tmp_path: Path) -> None:
    (tmp_path / "run.png").write_text(json.dumps([SMALL]))
    assert "cannot read absent.json: No such file" in plot(tmp_path, "absent.json", status=2)
    assert "must end in one of .png" in plot(tmp_path, "run.png", "-o", "out.doc", status=2)
    assert "holds the results" in plot(tmp_path, "run.png", status=2)
    assert "cannot write no/out.pdf" in plot(tmp_path, "run.png", "-o", "no/out.pdf", "--chart",
                                             "completion", status=1)
    assert json.loads((tmp_path / "run.png").read_text()) == [SMALL]


def test_the_package_has_the_version_of_the_programs(tmp_path: Path) -> None:
    _, version = run("muster-sim", "--version").stdout.split()
    assert plot(tmp_path, "--version") == f"muster.plot {version}"
