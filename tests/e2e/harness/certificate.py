"""A self-signed certificate for 127.0.0.1."""

import ssl
import subprocess
from pathlib import Path


class Certificate:
    def __init__(self, stem: Path) -> None:
        self.path = stem.with_suffix(".crt")
        self.key = stem.with_suffix(".key")
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-days", "2", "-subj", f"/CN={stem.name}", "-addext",
             "subjectAltName=IP:127.0.0.1", "-keyout", self.key, "-out", self.path],
            check=True, capture_output=True)

    @property
    def config(self) -> dict[str, str]:
        return {"certificate": str(self.path), "key": str(self.key)}

    def trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.path)
