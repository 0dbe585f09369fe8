"""etcd and kube-apiserver alone: nothing schedules or runs pods, so tests patch their status."""

import json
import secrets
import shutil
import ssl
import tempfile
from contextlib import ExitStack, closing
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any, Self

from tests.servers import backend, conda, process, program
from tests.servers.errors import ApiError
from tests.servers.ports import LOOPBACK, connect, free_ports, lasting_ports

CONDA_ENVIRONMENT = "kubernetes-1.34"
CONDA_SPECS = ["kubernetes-server 1.34.*", "etcd >=3.4"]
API_SERVER_IMAGE = "registry.k8s.io/kube-apiserver:v1.34.3"
ETCD_IMAGE = "registry.k8s.io/etcd:3.6.4-0"


class ApiServer:
    """A running API server with TLS and RBAC.

    `token` is a cluster administrator's. `limited_token` belongs to the user "limited", who has
    no rights until a role is bound to that name.
    """

    url: str
    ca_file: Path
    kubeconfig: Path

    def __init__(self, *, native: bool = False) -> None:
        self._native = native
        self.token = secrets.token_hex(16)
        self.limited_token = secrets.token_hex(16)

    def __enter__(self) -> Self:
        in_docker = not self._native and backend.use_docker()
        start = self._start_containers if in_docker else self._start_native
        with ExitStack() as stack:
            self._directory = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="podwire-api-server-"))
            )
            self.ca_file = self._directory / "ca.crt"
            self._server = start(stack)
            program.await_ready("kube-apiserver", self._server, self._first_probe)
            self.url = f"https://{LOOPBACK}:{self._port}"
            self.kubeconfig = self.write_kubeconfig(
                self._directory / "kubeconfig", {"token": self.token}
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def request(
        self, method: str, path: str, body: Any = None, content_type: str | None = None
    ) -> dict[str, Any]:
        """Call the API as the administrator. A PATCH is a JSON merge patch by default."""
        return json.loads(self._send(method, path, body, content_type))

    def write_kubeconfig(self, path: Path, user: dict[str, Any]) -> Path:
        """Write a kubeconfig for this server; `user` is its user entry, such as {"token": ...}."""
        cluster = {"server": self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        }
        path.write_text(json.dumps(config, indent=2))
        return path

    def restart(self) -> None:
        """Kill and start kube-apiserver. Objects stay; watches from earlier versions get 410."""
        # A watch from the very latest version would survive, so make one that no client has seen.
        marker = {"metadata": {"generateName": "restart-"}}
        self.request("POST", "/api/v1/namespaces/kube-system/configmaps", marker)
        self._server.restart()
        program.await_ready("kube-apiserver", self._server, self._probe)

    def back_up(self) -> None:
        """Take the snapshot of etcd that `restore` goes back to. Only for a native server."""
        save = ["snapshot", "save", self._directory / "snapshot", f"--endpoints={self.etcd_url}"]
        process.run("saving etcd", [self._programs / "etcdctl", *save])

    def restore(self) -> None:
        """Objects and resourceVersions go back to what they were in the snapshot."""
        self._server.kill()
        self._etcd.kill()
        data = self._directory / "etcd"
        shutil.rmtree(data)
        tool = shutil.which("etcdutl", path=self._programs) or self._programs / "etcdctl"
        restore = ["snapshot", "restore", self._directory / "snapshot", f"--data-dir={data}"]
        process.run("restoring etcd", [tool, *restore])
        self._etcd.start()
        self._server.start()
        program.await_ready("kube-apiserver", self._server, self._probe)

    def _start_native(self, stack: ExitStack) -> program.Program:
        self._programs = programs = conda.environment(CONDA_ENVIRONMENT, CONDA_SPECS) / "bin"
        self._port, client_port, peer_port = lasting_ports(3)
        self.etcd_url = etcd_url = f"http://{LOOPBACK}:{client_port}"
        etcd_command = [
            programs / "etcd",
            *_etcd_flags(self._directory / "etcd", listen=etcd_url, advertise=etcd_url),
            f"--listen-peer-urls=http://{LOOPBACK}:{peer_port}",
        ]
        self._etcd = stack.enter_context(process.Process(etcd_command))
        program.await_ready("etcd", self._etcd, lambda: connect(LOOPBACK, client_port))
        self._server_files = self._directory
        (self._server_files / "tokens.csv").write_text(self._tokens())
        command = [programs / "kube-apiserver", *self._flags(LOOPBACK, etcd_url)]
        return stack.enter_context(process.Process(command))

    def _start_containers(self, stack: ExitStack) -> program.Program:
        from testcontainers.core.network import Network  # slow to import

        from tests.servers.container import Container

        (self._port,) = free_ports(1)
        network = stack.enter_context(Network())
        etcd_url = "http://etcd:2379"
        etcd = Container(
            ETCD_IMAGE,
            entrypoint=["/usr/local/bin/etcd"],
            command=_etcd_flags(Path("/data"), listen="http://0.0.0.0:2379", advertise=etcd_url),
            network=network,
            network_aliases=["etcd"],
        )
        stack.enter_context(etcd)
        self._server_files = Path("/podwire")
        server = Container(
            API_SERVER_IMAGE,
            port=self._port,
            entrypoint=["/usr/local/bin/kube-apiserver"],
            command=self._flags("0.0.0.0", etcd_url),
            network=network,
            transferables=[(self._tokens().encode(), str(self._server_files / "tokens.csv"))],
        )
        return stack.enter_context(server)

    def _tokens(self) -> str:
        return f"{self.token},admin,admin,system:masters\n{self.limited_token},limited,limited\n"

    def _flags(self, bind_host: str, etcd_url: str) -> list[str]:
        # The server writes its self-signed certificate before it reads the service account key,
        # so the certificate's key can serve as both.
        key = self._server_files / "apiserver.key"
        return [
            f"--etcd-servers={etcd_url}",
            f"--bind-address={bind_host}",
            f"--secure-port={self._port}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",  # it refuses to publish a loopback address
            f"--cert-dir={self._server_files}",
            f"--token-auth-file={self._server_files / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount",  # no controller creates the accounts
        ]

    def _first_probe(self) -> None:
        self.ca_file.write_bytes(self._server.read_file(self._server_files / "apiserver.crt"))
        self._tls = ssl.create_default_context(cafile=self.ca_file)
        self._probe()

    def _probe(self) -> None:
        self._send("GET", "/readyz")
        # These namespaces are created in the background, and can lag behind readiness.
        self._send("GET", "/api/v1/namespaces/kube-system")
        self._send("GET", "/api/v1/namespaces/default")

    def _send(
        self, method: str, path: str, body: Any = None, content_type: str | None = None
    ) -> bytes:
        default_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": content_type or default_type,
        }
        connection = HTTPSConnection(LOOPBACK, self._port, context=self._tls, timeout=30)
        with closing(connection):
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            answer = response.read()
        if not 200 <= response.status < 300:
            raise ApiError(response.status, f"{method} {path}: {answer.decode(errors='replace')}")
        return answer


def _etcd_flags(data: Path, *, listen: str, advertise: str) -> list[str]:
    return [
        f"--data-dir={data}",
        f"--listen-client-urls={listen}",
        f"--advertise-client-urls={advertise}",
        "--unsafe-no-fsync",
    ]
