"""A real API server with RBAC, on an etcd of its own."""

import json
import secrets
import shutil
import ssl
import subprocess
import urllib.request
from typing import Any

from support.certificates import common_authority
from support.etcd import Etcd
from support.server import Server
from support.waiting import until

IS_INSTALLED = all(map(shutil.which, ("kube-apiserver", "kubectl")))
VERBS = ["get", "list", "watch", "create", "update", "delete"]
RBAC = "/apis/rbac.authorization.k8s.io/v1"


class ApiServer(Server):
    """The user `cron` may use the Leases of every namespace, and `guest` nothing."""

    def __init__(self, *etcd_options: object) -> None:
        super().__init__()
        self.authority = common_authority()
        self.certificate, self.key = self.authority.issue(f"api{self.port}", "IP:127.0.0.1")
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "cron", "guest")}
        lines = [
            f"{token},{user},{user}" + ",system:masters" * (user == "admin")
            for user, token in self.tokens.items()
        ]
        (self.folder / "tokens").write_text("\n".join(lines))
        self.kubeconfig = self._write_kubeconfig()
        self.etcd = Etcd(*etcd_options)
        self.start()
        self.allow("cron", VERBS)

    def command(self) -> list[str]:
        return [
            *("kube-apiserver", f"--etcd-servers={self.etcd.endpoint}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            *(f"--secure-port={self.port}", "--endpoint-reconciler-type=none"),
            *(f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={self.key}"),
            f"--client-ca-file={self.authority.certificate}",
            *("--token-auth-file=tokens", "--authorization-mode=RBAC"),
            f"--service-account-key-file={self.certificate}",
            f"--service-account-signing-key-file={self.key}",
            f"--service-account-issuer=https://127.0.0.1:{self.port}",
            "--service-cluster-ip-range=10.0.0.0/24",
        ]

    def ask(self, method: str, path: str, body: Any = None) -> Any:
        trust = ssl.create_default_context(cafile=self.authority.certificate)
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        )
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = urllib.request.Request(
            f"https://127.0.0.1:{self.port}{path}",
            None if body is None else json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": kind},
            method=method,
        )
        with opener.open(request, timeout=30) as got:
            return json.load(got) if "json" in got.headers["Content-Type"] else got.read()

    def is_ready(self) -> bool:
        try:
            return bool(self.ask("GET", "/readyz") == b"ok")
        except OSError:
            return False

    def allow(self, user: str, verbs: list[str], space: str = "") -> None:
        scope, kind = (
            (f"{RBAC}/namespaces/{space}/", "Role") if space else (f"{RBAC}/cluster", "ClusterRole")
        )
        rule = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs}
        named = {"metadata": {"name": user}}
        self.ask("POST", f"{scope}roles", named | {"rules": [rule]})
        binding = {
            "roleRef": {"kind": kind, "name": user},
            "subjects": [{"kind": "User", "name": user}],
        }
        self.ask("POST", f"{scope}rolebindings", named | binding)
        self.await_right(user, verbs[0], space)

    def await_right(self, user: str, verb: str, space: str) -> None:
        wish = {
            "group": "coordination.k8s.io",
            "resource": "leases",
            "verb": verb,
            "namespace": space,
        }
        review = {"spec": {"user": user, "resourceAttributes": wish}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        until(lambda: bool(self.ask("POST", path, review)["status"]["allowed"]), "the right")

    def _write_kubeconfig(self) -> str:
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.authority.certificate),
        }
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.tokens["admin"]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path = self.folder / "kubeconfig"
        path.write_text(json.dumps(settings))
        return str(path)

    @property
    def kubectl(self) -> list[str]:
        return ["kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]

    def __call__(self, *words: object, text: str = "") -> str:
        return subprocess.check_output([*self.kubectl, *map(str, words)], input=text, text=True)

    def fresh_namespace(self) -> str:
        name = f"tests-{secrets.token_hex(6)}"
        self.ask("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def url_for(self, user: str, space: str) -> str:
        return f"k8s://:{self.tokens[user]}@127.0.0.1:{self.port}/{space}"

    def fresh_url(self) -> str:
        return self.url_for("cron", self.fresh_namespace())

    def close(self) -> None:
        super().close()
        self.etcd.close()


def leases_at(url: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{url.rpartition('/')[2]}/leases"


class KubectlProxy(Server):
    def __init__(self, api: ApiServer) -> None:
        super().__init__()
        self.api = api
        self.start()

    def command(self) -> list[str]:
        return [*self.api.kubectl, "proxy", f"--port={self.port}"]

    def fresh_url(self) -> str:
        return f"k8s+http://127.0.0.1:{self.port}/{self.api.fresh_namespace()}"
