"""A private certificate authority."""

import atexit
import functools
import os
import shutil
import subprocess
from pathlib import Path

from support.clock import faked
from support.server import open_folder


class Authority:
    def __init__(self, folder: Path, name: str = "ca") -> None:
        self.folder = folder
        self.certificate, self.key = self._make(name, "-addext", "keyUsage=keyCertSign,cRLSign")

    def issue(self, name: str, alternative_names: str, subject: str = "") -> tuple[Path, Path]:
        return self._make(
            name,
            *("-CA", str(self.certificate), "-CAkey", str(self.key)),
            *("-addext", f"subjectAltName={alternative_names}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *(("-subj", subject) if subject else ()),
        )

    def _make(self, name: str, *options: str) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        words = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        words += ["-nodes", "-days", "60", "-subj", f"/CN=dlock test {name}"]
        words += ["-out", str(certificate), "-keyout", str(key), *options]
        # From a month ago, for the hosts whose clocks are behind.
        subprocess.run(words, check=True, capture_output=True, env=os.environ | faked("-30d"))
        return certificate, key

    def add_to(self, store: Path) -> None:
        """To a folder that is searched by hash."""
        words = ["openssl", "x509", "-hash", "-noout", "-in", str(self.certificate)]
        name = subprocess.check_output(words, text=True).strip()
        shutil.copy(self.certificate, store / f"{name}.0")

    def server_options(self, alternative_names: str, verifies_clients: bool = False) -> list[str]:
        """For redis-server, which still needs its --tls-port."""
        certificate, key = self.issue("server", alternative_names)
        return [
            *("--tls-cert-file", str(certificate), "--tls-key-file", str(key)),
            *("--tls-ca-cert-file", str(self.certificate)),
            *("--tls-auth-clients", "yes" if verifies_clients else "no"),
        ]


@functools.cache
def common_authority() -> Authority:
    """That of the servers which speak nothing but TLS."""
    authority = Authority(open_folder(), f"ca{os.getpid()}")
    atexit.register(shutil.rmtree, authority.folder, ignore_errors=True)
    authority.add_to(authority.folder)
    return authority


def trust_for(url: str) -> dict[str, str]:
    """The variables with which the URL alone is enough."""
    return {"SSL_CERT_DIR": str(common_authority().folder)} if url.startswith("k8s://") else {}
