"""The README's and the simulator page's commands work, and every link between pages leads there."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import PATIENCE, ROOT, Server, program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(name: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text(), re.DOTALL)


def type_in(commands: str, folder: Path, **variables: str) -> str:
    folders = [str(Path(program(name)).parent) for name in ("musterctl", "muster-sim")]
    env = os.environ | variables | {"PATH": os.pathsep.join([*folders, os.environ["PATH"]])}
    return subprocess.check_output(["sh", "-ec", commands], cwd=folder, env=env, text=True,
                                   timeout=PATIENCE)


def test_the_first_job_gets_its_device(server: Server) -> None:
    """On a server with ports of its own, in place of the one that the README starts."""
    [commands] = [block for block in blocks("README.md", "sh") if "device join" in block]
    shown = type_in(commands.replace("musterd &\n", ""), server.folder,
                    MUSTER_API=server.api.address, MUSTER_SERVER=server.address)
    assert "trainer.example.org:8443" in shown
    assert server.ctl_json("round", "show", "first")["running"] == 1


def test_the_simulators_example_compares_three_stacks(tmp_path: Path) -> None:
    (tmp_path / "jobs.yaml").write_text(blocks("docs/simulator.md", "yaml")[0])
    shown = type_in(blocks("docs/simulator.md", "sh")[0], tmp_path)
    speed_ups = dict(re.findall(r"^(\S+) .* ([\d.]+) +[\d.]+$", shown, re.MULTILINE))
    assert list(speed_ups) == ["fifo", "irs:scope=round", "thrift"]
    assert float(speed_ups["thrift"]) > 1


def anchors(page: Path) -> set[str]:
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page: Path) -> None:
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
