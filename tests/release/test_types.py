"""Release 0.1.0 knows no types. Its devices meet a server with them, and the other way round."""

import struct
from pathlib import Path

import pytest

from harness import Server, run, wait_until
from harness.datagrams import ASSIGN, OFFER, RETRY, RawDevice
from harness.package import muster
from harness.programs import sanitizer_flags
from harness.scheduling import MODES, QUICK
from probes import LIBRARY, Start, output

RELEASE = Path(__file__).parent / "0.1.0"
TYPED = [{"name": "app", "type": "version"}, {"name": "country", "type": "text"},
         {"name": "abis", "type": "tags"}]


def open_jobs_that_want_types(server: Server) -> None:
    """They come first, and would take any device that had these attributes."""
    for name, wants in {"version": {"public_constraint": "@app:[0 +inf] | @app:[-inf 0]"},
                        "text": {"public_constraint": "@country:{8}"},
                        "tags": {"public_constraint": "@abis:{8}"},
                        "private": {"private_constraint": "@ram:[v1 +inf] | @ram:{8}"}}.items():
        server.api.open(name, demand=1, priority=1, **wants)


LACKS_THEM = "@ram:[8 8] -@app:[0 +inf] -@country:{8} -@abis:{8}"


@pytest.mark.parametrize("mode", MODES)
def test_the_released_protocol_is_served_and_lacks_typed_attributes(
        musterd: Start, tmp_path: Path, mode: str) -> None:
    fleet_key = tmp_path / "fleet.key"
    run("musterctl", "key", "new", fleet_key)
    server = musterd(**QUICK, mode=mode, attributes=[*TYPED, "ram"],
                     auth={"fleet_key": str(fleet_key)})
    server.api.open("typed", demand=1, priority=1, public_constraint=f"-({LACKS_THEM})")
    job = server.api.open("untyped", demand=1, public_constraint=LACKS_THEM)
    device = RawDevice(server.address, 1, fleet_key.read_text())

    assert device.expect(RETRY, device.checkin())[6:] == b"\1\3ram"
    device.greet()
    offer = wait_until(lambda: (reply := device.send(device.checkin()))[2] == OFFER and reply,
                       "an offer")
    assign = device.expect(ASSIGN, device.accept(device.key.open(offer)))
    assert struct.unpack_from("<I", assign, 16) == (job["id"],)


def run_the_released_app(server: Server, library: Path, folder: Path) -> None:
    app = folder / "device"
    output("cc", *sanitizer_flags(), "-I", RELEASE, RELEASE / "device.c", "-o", app, library,
           f"-Wl,-rpath,{library.parent}")
    open_jobs_that_want_types(server)
    server.api.open("job", demand=1, total_round=2, auto=True, public_constraint=LACKS_THEM)
    assert [line.split()[1] for line in output(app, server.address).splitlines()] == ["5"] * 3
    assert server.api.job("job")["state"] == "finished"


def test_a_released_app_on_todays_library(musterd: Start, tmp_path: Path) -> None:
    run_the_released_app(musterd(**QUICK, attributes=["cpu_f", "ram", *TYPED]), LIBRARY, tmp_path)


def test_a_released_app_on_its_own_library(released: Path, musterd: Start, tmp_path: Path) -> None:
    library = released / "tools/libmuster/libmuster.so"
    if not library.exists():
        pytest.skip(f"needs {library}, which has not been built")
    run_the_released_app(musterd(**QUICK, attributes=[*TYPED, "cpu_f", "ram"]), library, tmp_path)


def test_a_typed_device_outlasts_going_back_to_the_released_server(
        released: Path, musterd: Start, tmp_path: Path) -> None:
    server = musterd(**QUICK, attributes=[*TYPED, "ram"])
    device = muster.Device(server.address, id=1, public={
        "ram": 8, "app": "3.10", "abis": [f"abi{number}" for number in range(32)]})
    server.api.open("typed", demand=1, public_constraint="@abis:{abi31}", payload="typed")
    with device.join(timeout=30) as task:
        assert task.payload == "typed"

    server.stop()
    server.build = released
    server.configure(attributes=["ram"], state=str(tmp_path / "former"))
    server.start()
    server.api.open("numeric", demand=2, public_constraint={"ram": 8}, payload="numeric")
    with device.join(timeout=30) as task:
        assert task.payload == "numeric"
    assert server.device(2, ram=8).join()["payload"] == "numeric"
