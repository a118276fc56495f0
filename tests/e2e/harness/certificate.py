"""A self-signed certificate, by default for 127.0.0.1."""

import ssl
import subprocess
from pathlib import Path
from typing import Sequence


class Certificate:
    def __init__(self, stem: Path, subject: str = "",
                 addresses: Sequence[str] = ("127.0.0.1",)) -> None:
        self.path = stem.with_suffix(".crt")
        self.key = stem.with_suffix(".key")
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-days", "2", "-subj", subject or f"/CN={stem.name}", "-addext",
             "subjectAltName=" + ",".join(f"IP:{address}" for address in addresses),
             "-keyout", self.key, "-out", self.path],
            check=True, capture_output=True)

    @property
    def config(self) -> dict[str, str]:
        return {"certificate": str(self.path), "key": str(self.key)}

    def trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.path)
