"""What an owner is told after the slips that are usual with types, series and payloads."""

import pytest

from harness import run
from harness.package import muster


@pytest.mark.parametrize("change, fix", [("percent=10-50", "a slice is written [10, 50]"),
                                         ("percent=10,50", "a slice is written [10, 50]"),
                                         ("exclude=a,b", "several are written [a, b]")])
def test_a_list_without_its_brackets_is_given_them(musterd, change, fix):
    server = musterd()
    server.api.open("job", demand=1)

    assert fix in server.ctl("job", "update", "job", change, status=2).stderr


def test_a_type_spelt_as_for_the_simulator_is_respelt(tmp_path):
    (tmp_path / "musterd.yaml").write_text("attributes: [ram, 'country:text']")

    said = run("musterd", "--check", "-c", tmp_path / "musterd.yaml", status=2).stderr

    assert "write {name: app, type: version}" in said


def test_the_simulator_says_where_attributes_are_listed(tmp_path):
    (tmp_path / "job.yaml").write_text("{demand: 1, public_constraint: {country: DE}}")

    said = run("muster-sim", "--jobs", tmp_path / "job.yaml", "--rate", 1, status=2).stderr

    assert "--attributes or --config" in said


def test_a_condition_that_is_too_long_for_a_url_is_called_so(musterd):
    server = musterd()
    condition = "@model:{" + " | ".join(f'"A B C D Model SM-{i:08}"' for i in range(1000)) + "}"

    assert "too long for a URL" in server.ctl("supply", condition, status=2).stderr
    with muster.Client(server.api.address) as client:
        with pytest.raises(muster.ApiError, match="too long for a URL"):
            client.supply(condition)


def test_payloads_that_pass_the_limit_only_as_json_are_told_why(musterd):
    server = musterd()
    server.api.post("/v1/jobs", {"name": "farm", "demand": 1})
    (server.folder / "shards.txt").write_text(("x" * 511 + "\n") * 16383)

    said = server.ctl("round", "open", "farm", "--payloads", "shards.txt", status=2).stderr

    assert "with the quotes and commas of its payloads" in said


def test_deleting_a_rollout_says_that_its_history_stays(musterd):
    server = musterd()
    server.api.open("rollout", demand=1, max_participation=1)
    server.api.open("plain", demand=1)

    assert "musterctl series delete" in server.ctl("job", "delete", "rollout").stdout
    assert "series" not in server.ctl("job", "delete", "plain").stdout


def test_a_paused_job_is_listed_with_no_time_left(musterd):
    server = musterd()
    server.api.open("job", demand=2)
    server.device(1).join()
    assert server.ctl("job", "list").stdout.split()[-1] != "-"

    server.ctl("job", "pause", "job")

    assert server.ctl("job", "list").stdout.split()[-1] == "-"


def test_a_job_that_gets_nothing_has_an_unknown_time_left(server):
    server.api.open("job", demand=1)

    assert server.api.get("/v1/jobs/job")["estimate"]["remaining_time"] is None
    assert server.ctl("job", "list").stdout.split()[-1] == "-"


def test_skip_failed_without_max_attempts_warns(musterd):
    server = musterd()
    server.api.open("farm", demand=1)

    assert "without max_attempts" in server.ctl("job", "update", "farm", "skip_failed=yes").stderr
    assert server.ctl("job", "update", "farm", "max_attempts=3").stderr == ""
