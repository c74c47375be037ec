"""etcd, kube-apiserver and, on request, kube-controller-manager."""

import contextlib
import functools
import json
import os
import platform
import secrets
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import yaml

from holdfast_sandbox import http
from holdfast_sandbox.certificates import Authority
from holdfast_sandbox.credentials import write_credentials, write_kubeconfig
from holdfast_sandbox.errors import SandboxError
from holdfast_sandbox.processes import Process, free_ports
from holdfast_sandbox.programs import find_program

_TRIES_FOR_PORTS = 3


class ControlPlane:
    """A local control plane, as a context manager. It lives in one temporary folder.

    The folder is removed on exit.
    """

    folder: Path
    port: int
    etcd_port: int

    def __init__(self, api_server_flags: Sequence[str] = ()) -> None:
        self.authority = Authority()
        self.token = secrets.token_urlsafe(24)
        self.processes: dict[str, Process] = {}
        self._api_server_flags = api_server_flags
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        for name in ("etcd", "kube-apiserver", "kubectl"):
            find_program(name)
        with contextlib.ExitStack() as cleanup:
            self.folder = Path(tempfile.mkdtemp(prefix="holdfast-"))
            cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
            cleanup.callback(self._kill_all)
            write_credentials(self.folder, self.authority, self.token)
            self._boot()
            self.write_kubeconfig(self.kubeconfig)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self.port}"

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self.authority.pem.decode())

    def write_kubeconfig(self, path: Path, *, url: str = "", token: str = "") -> Path:
        return write_kubeconfig(path, url or self.url, self.authority, token or self.token)

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        """Run kubectl as the administrator, and return what it printed."""
        own = f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'kubectl'}"
        try:
            done = subprocess.run(
                [find_program("kubectl"), *own, *arguments],
                input=stdin,
                capture_output=True,
                text=True,
                timeout=120,
                env={**clean_environment(), "KUBERC": "off"},
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"kubectl {' '.join(arguments)} did not end") from None
        if done.returncode:
            raise SandboxError(f"kubectl {' '.join(arguments)} failed: {done.stderr.strip()}")
        return done.stdout

    def install_crds(self, manifests: str) -> None:
        self.kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=manifests)
        names = [crd["metadata"]["name"] for crd in yaml.safe_load_all(manifests) if crd]
        for name in names:
            self.processes["kube-apiserver"].wait_for(
                f"serving {name}", functools.partial(self._established, name)
            )

    def start_controller_manager(self, controllers: Sequence[str], *flags: str) -> Process:
        return self.start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--service-account-private-key-file={self.folder / 'service-account.key'}",
            f"--root-ca-file={self.folder / 'ca.crt'}",
            "--leader-elect=false",
            "--secure-port=0",
            *flags,
        )

    def restart_api_server(self) -> None:
        self.processes["kube-apiserver"].kill()
        self._start_api_server()

    def start(self, program: str, *flags: str) -> Process:
        """Start one of the sandbox's programs. It ends with the control plane."""
        log = self.folder / f"{program}.log"
        process = Process([find_program(program), *flags], log, clean_environment())
        self.processes[program] = process
        return process

    def stop(self, process: Process) -> None:
        """End a program on purpose, so that nobody takes its absence for a crash."""
        process.kill()
        self.processes = {k: v for k, v in self.processes.items() if v is not process}

    def _boot(self) -> None:
        for tries_left in reversed(range(_TRIES_FOR_PORTS)):
            self.port, self.etcd_port, peer_port = free_ports(3)
            try:
                self._start_etcd(peer_port)
                return self._start_api_server()
            except SandboxError as error:
                # Someone took a port between our choosing and the program's binding it.
                if not tries_left or "address already in use" not in str(error):
                    raise
                self._kill_all()
                shutil.rmtree(self.folder / "etcd", ignore_errors=True)
        return None

    def _start_etcd(self, peer_port: int) -> None:
        clients, peers = (f"http://127.0.0.1:{port}" for port in (self.etcd_port, peer_port))
        etcd = self.start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )
        etcd.wait_for("healthy", lambda: http.get(self.etcd_port, "/health")[0] == 200)

    def _start_api_server(self) -> None:
        signing_key = self.folder / "service-account.key"
        server = self.start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            f"--tls-cert-file={self.folder / 'serving' / 'tls.crt'}",
            f"--tls-private-key-file={self.folder / 'serving' / 'tls.key'}",
            f"--client-ca-file={self.folder / 'ca.crt'}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--allow-privileged=true",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            *self._api_server_flags,
        )
        for path in ("/readyz", "/api/v1/namespaces/default"):
            server.wait_for("ready", functools.partial(self._get, path))

    def _get(self, path: str) -> str | None:
        headers = {"Authorization": f"Bearer {self.token}"}
        status, body = http.get(self.port, path, tls=self.tls, headers=headers)
        return body if status == 200 else None

    def _established(self, name: str) -> bool:
        crd = self._get(f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
        conditions = json.loads(crd or "{}").get("status", {}).get("conditions") or ()
        return any((c["type"], c["status"]) == ("Established", "True") for c in conditions)

    def _kill_all(self) -> None:
        # The data is thrown away, so a graceful stop would only cost time.
        with contextlib.ExitStack() as stack:
            for process in self.processes.values():
                stack.callback(process.kill)


def clean_environment() -> dict[str, str]:
    """Return our environment, less what would point a program at another cluster or config."""
    foreign = ("HOLDFAST_", "KUBE", "ETCD_", "HELM_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return {**kept, "ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else kept
