"""A certificate near or past its end is a warning and a metric. So is an etcd key that is open."""

import re
import ssl
import subprocess
from datetime import datetime, timedelta, timezone

import pytest

from harness import Api, Certificate, Server, free_port, run, wait_until

CA = """[ca]
default_ca = here
[here]
database = index
new_certs_dir = .
rand_serial = yes
default_md = sha256
policy = any
unique_subject = no
[any]
commonName = supplied
"""


def dated(stem, start, end):
    """Valid between so many days from now. `validity` has those as Unix times."""
    certificate = Certificate(stem)
    now = datetime.now(timezone.utc).replace(microsecond=0)
    times = [now + timedelta(days) for days in (start, end)]
    (stem.parent / "ca.conf").write_text(CA)
    (stem.parent / "index").touch()
    start, end = (f"{time:%Y%m%d%H%M%SZ}" for time in times)
    for command in (["req", "-new", "-key", certificate.key, "-subj", "/CN=a", "-out", "request"],
                    ["ca", "-batch", "-config", "ca.conf", "-selfsign", "-keyfile", certificate.key,
                     "-startdate", start, "-enddate", end, "-in", "request", "-notext",
                     "-out", certificate.path]):
        subprocess.run(["openssl", *command], cwd=stem.parent, check=True, capture_output=True)
    certificate.validity = [int(time.timestamp()) for time in times]
    return certificate


def validity(server, name):
    metrics = server.api.request("GET", "/metrics").text
    return [int(float(value)) for value in re.findall(
        f'^muster_certificate_\\w+{{certificate="{name}"}} (.*)', metrics, re.MULTILINE)]


def test_each_reload_warns_of_a_certificate_and_shows_its_end(musterd, tmp_path):
    good = dated(tmp_path / "good", -1, 89)
    server = musterd(api_tls=good.config, listen_http=f"127.0.0.1:{free_port()}",
                     listen_http_tls=good.config)
    server.api = Api(server.api.address, tls=ssl._create_unverified_context())
    assert "the certificate" not in server.log and validity(server, "api_tls") == good.validity

    for days, warning in (((-80, 10), "expires at"), ((-1, 5), None), ((-5, 1), "expires at"),
                          ((1, 90), "is not valid before"), ((-90, -1), "expired at")):
        certificate = dated(tmp_path / "next", *days)
        seen = len(server.log)
        server.reload(api_tls=certificate.config)
        wait_until(lambda: "reloaded" in server.log[seen:], "the log")
        assert validity(server, "api_tls") == certificate.validity
        assert validity(server, "listen_http_tls") == good.validity
        assert re.findall(r"api_tls: the certificate (\D+) \d", server.log[seen:]) == (
            [warning] if warning else [])

    good.path.write_text(good.path.read_text() + certificate.path.read_text())
    assert "listen_http_tls: the certificate expired" in run(
        "musterd", "-c", server.config_path, "--check").stderr


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_the_identity_for_etcd_is_only_warned_of(tmp_path, mode):
    certificate = dated(tmp_path / "client", -9, -1)
    certificate.key.chmod(mode)
    node = Server(tmp_path, {"cluster": {"etcd": f"https://127.0.0.1:{free_port()}",
                                         "etcd_tls": certificate.config}})

    said = run("musterd", "-c", node.config_path, "--check").stderr

    assert "etcd_tls: the certificate expired" in said
    assert (f"chmod 600 {certificate.key}" in said) == (mode == 0o644)
