"""Running a kubeconfig's credential plugin. A service's has a time limit, and no terminal."""

import asyncio
import base64
import contextlib
import json
import os
import signal
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.objects import Json

TIME_LIMIT = 30.0
_RENEW_EARLY = timedelta(seconds=10)


@dataclass(frozen=True)
class ExecCredential:
    """The token or client certificate that a plugin has issued."""

    token: str | None = field(repr=False)
    certificate: str | None = field(repr=False)
    private_key: str | None = field(repr=False)
    renew_at: datetime | None

    @property
    def due(self) -> bool:
        return self.renew_at is not None and datetime.now(UTC) >= self.renew_at


async def run_plugin(
    plugin: Json, cluster: Json, folder: Path, timeout: float = TIME_LIMIT, attended: bool = False
) -> ExecCredential:
    """Ask `plugin` for a credential. `folder` is where its kubeconfig lies.

    `attended` means that a person started us. The plugin then gets their terminal, and no limit.
    """
    command = str(plugin.get("command", ""))
    mode = plugin.get("interactiveMode")
    interactive = attended and mode != "Never" and os.isatty(0)
    try:
        process = await asyncio.create_subprocess_exec(
            folder / command if os.sep in command else command,
            *map(str, plugin.get("args") or ()),
            env=_environment(plugin, cluster, interactive),
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=None if attended else asyncio.subprocess.PIPE,
            start_new_session=not attended,  # a new session has no terminal
        )
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise CredentialsError(f"exec plugin {command}: {error.strerror}. {hint}".strip()) from None
    try:
        async with asyncio.timeout(None if attended else timeout):
            output, complaint = await process.communicate()
    except (TimeoutError, asyncio.CancelledError) as error:
        with contextlib.suppress(ProcessLookupError):
            (os.kill if attended else os.killpg)(process.pid, signal.SIGKILL)
        await process.wait()
        if isinstance(error, asyncio.CancelledError):
            raise
        raise CredentialsError(f"exec plugin {command} gave no answer in {timeout:g}s") from None
    if process.returncode:
        failure = f"exec plugin {command} exited with {process.returncode}"
        if reason := (complaint or b"")[-500:].decode(errors="replace").strip():
            failure += f": {reason}"
        if mode == "Always" and not interactive:
            failure += "; its interactiveMode is Always, and there is no terminal for it"
        raise CredentialsError(failure)
    return _parse(command, output)


def _environment(plugin: Json, cluster: Json, interactive: bool) -> dict[str, str]:
    spec: Json = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        extensions = {item["name"]: item["extension"] for item in cluster.get("extensions") or ()}
        spec["cluster"] = {name: value for name, value in cluster.items() if name != "extensions"}
        if file := spec["cluster"].pop("certificate-authority", None):
            content = base64.b64encode(Path(file).read_bytes()).decode()
            spec["cluster"].setdefault("certificate-authority-data", content)
        spec["cluster"]["config"] = extensions.get("client.authentication.k8s.io/exec")
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    return {
        **os.environ,
        **{item["name"]: str(item["value"]) for item in plugin.get("env") or ()},
        "KUBERNETES_EXEC_INFO": json.dumps(request),
    }


def _parse(command: str, output: bytes) -> ExecCredential:
    try:
        status = json.loads(output)["status"]
        renew_at = None
        if expiry := status.get("expirationTimestamp"):
            expires = datetime.fromisoformat(expiry)
            # Halve the margin for a short life, or every request would run the plugin.
            renew_at = expires - min(_RENEW_EARLY, (expires - datetime.now(UTC)) / 2)
        credential = ExecCredential(
            status.get("token"),
            status.get("clientCertificateData"),
            status.get("clientKeyData"),
            renew_at,
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        # The output may hold a secret, so it is never quoted.
        raise CredentialsError(f"exec plugin {command} printed no valid ExecCredential") from None
    if not credential.token and not (credential.certificate and credential.private_key):
        raise CredentialsError(f"exec plugin {command} gave neither a token nor a certificate")
    return credential
