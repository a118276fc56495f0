"""The recipes' examples do what they say, and their job files and commands work as written."""

import re
import signal
from pathlib import Path
from typing import Any

import pytest

from harness import ROOT, wait_until
from harness.programs import plain_build_only
from test_manual import type_in
from test_python_package import example


@plain_build_only
def test_a_rollout_stops_a_broken_build_and_gives_a_good_one_to_each_phone_once(
        tmp_path: Path) -> None:
    shown = example("rollout", tmp_path)
    assert re.search(r"pack-1 at \d+%: \d+ phones, paused", shown), shown
    assert 3 <= int(re.findall(r"pack-1 was given (\d+) times", shown)[0]) <= 3 + 10
    stages = [int(count) for count in re.findall(r"pack-2 at \d+%: (\d+) phones\n", shown)]
    assert stages[0] <= min(stages[1], 15) and stages[1] < 45 and stages[2] == 150, shown
    assert "pack-2 was given 150 times, to 150 phones" in shown


def test_a_farm_runs_each_sound_shard_once_and_sets_the_other_aside(tmp_path: Path) -> None:
    shown = example("farm", tmp_path)
    # There are 9,592 primes below 100,000, of which 94 are in shard 37.
    assert "9498 primes in 99 shards, from 102 runs" in shown
    assert re.search(r"shard 37 \(37000-3B000\) was set aside: .*3B000", shown)


@plain_build_only
def test_training_learns_the_line_and_others_evaluate_it(tmp_path: Path) -> None:
    shown = example("train_and_evaluate", tmp_path)
    slope, offset = map(float, re.findall(r"round 8: y = (\S+) x \+ (\S+)", shown)[0])
    assert (slope, offset) == pytest.approx((3, 1), abs=0.1)
    assert re.search(r"loss 0\.0[01]\d on 20 phones, of which 0 are among the [234]\d ", shown)


def test_the_pages_commands_work(musterd: Any) -> None:
    server = musterd(attributes=[{"name": "country", "type": "text"},
                                 {"name": "app", "type": "version"}],
                     pacing={"wanted": "50ms", "idle": "100ms"})
    page = (ROOT / "docs/recipes.md").read_text()
    for text, name in re.findall(r"```yaml\n(# (\S+)\n.*?)```", page, re.DOTALL):
        (server.folder / name).write_text(text)
    (server.folder / "shards.txt").write_text("first\nsecond\n")
    fleet = server.gen("fleet", "--count", 200, "--work", "1ms")
    wait_until(lambda: server.api.stats()["live_devices"] == 200, "the fleet")
    commands = "".join(re.findall(r"```sh\n(musterctl .*?)```", page, re.DOTALL))
    assert "second" in type_in(commands, server.folder, MUSTER_API=server.api.address)
    fleet.signal(signal.SIGINT)
    assert server.api.job("pack-2")["percent"] == 100
    assert [server.api.job(name)["rounds_done"] for name in ("primes", "train", "evaluate")] \
        == [1, 1, 1]
