"""Versions, text and tags, from the configuration and job files to the devices that are served."""

import pytest

from harness import run
from harness.scheduling import MODES, QUICK, TYPED_ATTRIBUTES, check_typed_jobs


@pytest.fixture
def typed(musterd):
    return musterd(**QUICK, attributes=TYPED_ATTRIBUTES)


@pytest.mark.parametrize("mode", MODES)
def test_jobs_select_by_version_country_and_abi(musterd, mode):
    server = musterd(**QUICK, mode=mode, attributes=TYPED_ATTRIBUTES)
    check_typed_jobs(server, server)
    server.crash_and_restart()
    assert server.api.job("recent")["public_constraint"] == "@app:[v8.10 +inf]"
    assert server.api.round("places")["running"] == 3
    assert server.device(7, abis="riscv64").join()["job"] == server.api.job("places")["id"]


def test_a_job_file_keeps_its_digits_until_the_server_knows_the_types(typed, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("name: a\ndemand: 1\n"
                    "public_constraint: {app: 3.10, ram: 3.10, country: 007, abis: [NO, x86]}\n")
    for _ in range(2):
        typed.ctl("job", "submit", path)
    assert typed.api.job("a")["public_constraint"] == (
        "@app:[v3.10 +inf] @ram:[3.1 +inf] @abis:{NO | x86} @country:{007}")
    path.write_text("name: b\ndemand: 1\npublic_constraint: '@country:[49 49]'\n")
    assert "job.yaml:3: public_constraint: country has the type text" in typed.ctl(
        "job", "submit", path, status=2).stderr


def test_responses_keep_names_and_types_apart(typed):
    for shown in typed.api.stats(), typed.api.get("/v1/plan"):
        assert shown["attributes"] == ["ram", "country", "app", "abis"]
        assert shown["attribute_types"] == {
            "ram": "number", "country": "text", "app": "version", "abis": "tags"}


def test_a_condition_of_nearly_64_kib_is_served_and_stored(typed):
    values = " | ".join(f"{number:060}" for number in range(1000))
    job = typed.api.open("long", demand=2, public_constraint=f"@country:{{{values}}}")
    assert len(job["public_constraint"]) > 63000
    typed.crash_and_restart()
    assert typed.device(1, country=f"{999:060}").join()["job"] == job["id"]


@pytest.mark.parametrize("item, words", [
    ("{name: app, type: versoin}", "expected number or version or text or tags"),
    ("{type: text}", "`name` is missing"),
    ("{app: version}", "write {name: app, type: version}"),
    ("{name: RAM, type: text}", "is listed twice"),
])
def test_a_wrong_attribute_is_refused_with_its_line(tmp_path, item, words):
    path = tmp_path / "musterd.yaml"
    path.write_text(f"attributes:\n  - ram\n  - {item}\n")
    message = run("musterd", "-c", path, "--check", status=2).stderr
    assert "musterd.yaml:3" in message and words in message
