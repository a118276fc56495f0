"""musterd's file: --check, a start, and a reload."""

import re
import socket
from pathlib import Path

import pytest

from harness import Server, run

WRONG = [
    ("tick: 1\nmdoe: offline", r':2: unknown key "mdoe"; did you mean "mode"\?'),
    ("tick: 1\n\toffer_ttl: 2", ":2: not valid YAML or JSON: column 1: found a tab character"),
    ("offer_ttl: 1,5s", ':1: offer_ttl: "1,5s" is not a time'),
    ("listen: 0.0.0.0:7420", ':1: listen: .*"auth: none"'),
    ("cluster: {name: prod}", ":1: cluster: give etcd"),
    ("tick: 1\npolicies: [fair]", ':2: policies: .*"fair".*drf.*priority'),
    ("policies:\n- gang\n- fair", ':3: policies: .*"fair"'),
    ("user: no-such-user", ': user: "no-such-user" is no user'),
    ("policies: [{name: priority, aging: 1m}]", ':1: policies: .*"aging".*ageing'),
    ("policies: [{load: absent.so}]", ":1: policies: .*absent.so"),
]


def test_check_of_the_defaults(tmp_path: Path) -> None:
    assert "ok" in run("musterd", "--check", cwd=tmp_path).stdout
    assert list(tmp_path.iterdir()) == []


def test_check_leaves_ports_and_state_alone(tmp_path: Path) -> None:
    path = tmp_path / "musterd.yaml"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        path.write_text(f"api: 127.0.0.1:{taken.getsockname()[1]}\n")
        assert run("musterd", "-c", path, "--check").stdout.endswith(f"\n{path}: ok\n")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("text, message", WRONG)
def test_check_names_the_line_and_key(tmp_path: Path, text: str, message: str) -> None:
    (tmp_path / "musterd.yaml").write_text(text)
    result = run("musterd", "-c", "musterd.yaml", "--check", cwd=tmp_path, status=2)
    assert re.match(f"musterd: musterd.yaml{message}", result.stderr)
    assert result.stdout == ""


def test_listing_shim_only_warns(tmp_path: Path) -> None:
    (tmp_path / "musterd.yaml").write_text("policies: [shim]")
    assert "shim" in run("musterd", "-c", "musterd.yaml", "--check", cwd=tmp_path).stderr


def test_a_file_saved_on_windows_serves(server: Server) -> None:
    server.stop()
    server.config_path.write_text(
        f"# Ours\r\nListen: {server.address}\r\nAPI: {server.api.address} \r\nState: kept\r\n"
        "Mode: Offline\r\nAttributes: [RAM, Battery]\r\n", encoding="utf-16")
    server.start()
    stats = server.api.stats()
    assert (stats["mode"], stats["attributes"]) == ("offline", ["ram", "battery"])
    assert (server.folder / "kept").is_dir()


def test_a_reload_is_live_or_changes_nothing(server: Server) -> None:
    server.configure(mode="offline", tick="soon")
    assert re.search(r'musterd.yaml:\d+: tick: "soon"', server.ctl("reload", status=2).stderr)
    server.configure(tick=1, dataplane={"workers": 2})
    assert "dataplane.workers: only a restart" in server.ctl("reload", status=1).stderr
    assert server.api.stats()["mode"] == "online"
    server.configure(dataplane={"workers": 1})
    assert "live" in server.ctl("reload").stdout
    assert server.api.stats()["mode"] == "offline"
