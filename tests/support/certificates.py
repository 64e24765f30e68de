"""A private certificate authority."""

import subprocess
from pathlib import Path


class Authority:
    def __init__(self, folder: Path, name: str = "ca") -> None:
        self.folder = folder
        self.certificate, self.key = self._make(name)

    def issue(self, name: str, alternative_names: str) -> tuple[Path, Path]:
        return self._make(
            name,
            *("-CA", str(self.certificate), "-CAkey", str(self.key)),
            *("-addext", f"subjectAltName={alternative_names}"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
        )

    def _make(self, name: str, *options: str) -> tuple[Path, Path]:
        certificate, key = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        words = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        words += ["-nodes", "-days", "2", "-subj", f"/CN=dlock test {name}"]
        words += ["-out", str(certificate), "-keyout", str(key), *options]
        subprocess.run(words, check=True, capture_output=True)
        return certificate, key

    def server_options(self, alternative_names: str, verifies_clients: bool = False) -> list[str]:
        """For redis-server, which still needs its --tls-port."""
        certificate, key = self.issue("server", alternative_names)
        return [
            *("--tls-cert-file", str(certificate), "--tls-key-file", str(key)),
            *("--tls-ca-cert-file", str(self.certificate)),
            *("--tls-auth-clients", "yes" if verifies_clients else "no"),
        ]
