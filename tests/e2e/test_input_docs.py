"""The pages on jobs, configuration and musterctl agree with the programs."""

import re
from pathlib import Path

from harness import ROOT, Server, run, run_json


def page(name: str) -> str:
    return (ROOT / "docs" / name).read_text()


def yaml_examples(name: str, folder: Path) -> list[Path]:
    examples = re.findall(r"```yaml\n(.*?)```", page(name), re.DOTALL)
    assert examples
    paths = [folder / f"example-{number}.yaml" for number in range(len(examples))]
    for path, example in zip(paths, examples):
        path.write_text(example)
    return paths


def first_cells(text: str) -> list[str]:
    """The code that starts each row of a table."""
    return [cell.replace("\\|", "|") for cell in re.findall(r"^\| `([^`]+)`", text, re.MULTILINE)]


def test_the_example_configurations_are_right(tmp_path: Path) -> None:
    run("musterctl", "key", "new", tmp_path / "fleet.key")
    for path in yaml_examples("configuration.md", tmp_path):
        run("musterd", "-c", path, "--check")


def test_the_example_jobs_are_taken_and_every_key_is_described(server: Server) -> None:
    paths = yaml_examples("jobs.md", server.folder)
    server.ctl("job", "submit", *paths)
    [job] = run_json("musterctl", "job", "submit", "--check", paths[0])["jobs"]
    assert set(job) == set(first_cells(page("jobs.md").split("## Conditions")[0]))


def test_the_example_conditions_are_taken(musterd) -> None:
    server = musterd(attributes=["cpu_f", "ram", "android_os", {"name": "app", "type": "version"},
                                 {"name": "country", "type": "text"},
                                 {"name": "abis", "type": "tags"}])
    conditions = first_cells(page("jobs.md").split("## Conditions")[1].split("NOT binds")[0])
    assert len(conditions) > 5
    for condition in conditions:
        server.ctl("supply", condition)


def test_every_command_and_option_is_described() -> None:
    overview = run("musterctl", "--help").stdout
    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", overview, re.MULTILINE)
    assert "job submit" in commands and "plan" in commands
    for command in commands:
        assert f"| `{command}" in page("cli.md")
        for option in re.findall(r"--[a-z-]+", run("musterctl", *command.split(), "-h").stdout):
            assert f"`{option}" in page("cli.md")
