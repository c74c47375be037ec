"""A webhook certificate that the replicas make themselves, so that a chart need generate none."""

import asyncio
import base64
import dataclasses
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

from holdfast_common.config.errors import ConfigError
from holdfast_common.config.manager import ControllerManagerConfiguration
from holdfast_common.debounce import Debouncer
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Conflict, KubeError
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import SECRETS, WEBHOOK_CONFIGURATIONS, Entry, Json, Key
from holdfast_common.runtime.loop import RETRY_PERIOD

log = structlog.get_logger()

_FILES = "tls.key", "tls.crt"
_LIFE = timedelta(days=36500)


def _generate(dns_name: str) -> dict[str, str]:
    """Make a certificate and its key, as the data of a Secret."""
    # Imported here, since most processes never need it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "holdfast-webhook")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFE)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(dns_name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    contents = (
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain),
        certificate.public_bytes(pem),
        dns_name.encode(),
    )
    encoded = (base64.b64encode(content).decode() for content in contents)
    return dict(zip((*_FILES, "name"), encoded, strict=True))


def _bundles(configuration: Json) -> dict[str, str]:
    webhooks = configuration.get("webhooks") or ()
    return {webhook["name"]: webhook["clientConfig"].get("caBundle", "") for webhook in webhooks}


class SelfSignedCertificate:
    """Keeps the Secret filled, and `certDir` and the webhook's registrations in step with it."""

    def __init__(
        self, client: Client, config: ControllerManagerConfiguration, namespace: str
    ) -> None:
        """Write a certificate to `certDir`, so that the listener can start. Raises ConfigError."""
        settings, timeout = config.self_signed, config.client.watch_timeout
        # Any replica may be the first, and every write is guarded, so this needs no Lease.
        self._client = dataclasses.replace(client, write_guard=lambda: None)
        self._folder, self._key = Path(config.cert_dir), Key(namespace, settings.secret_name)
        self._candidate = self._serving = _generate(settings.dns_name)
        self._failure = ""
        self._news = Debouncer(quiet=0.0)
        self._secret = Informer(
            client,
            SECRETS,
            lambda secret: dict[str, str](secret.get("data") or {}),
            Selection(namespace, fields=f"metadata.name={settings.secret_name}"),
            watch_timeout=timeout,
            monitored=False,
        )
        self._registrations = [
            Informer(
                client,
                WEBHOOK_CONFIGURATIONS,
                _bundles,
                Selection(fields=f"metadata.name={name}"),
                watch_timeout=timeout,
                monitored=False,
            )
            for name in settings.webhook_configurations
        ]
        try:
            self._serve(self._candidate)
        except OSError as error:
            raise ConfigError(
                f"certDir: cannot write to {self._folder}: {error.strerror}"
            ) from None

    def problems(self) -> Iterator[str]:
        return iter([self._failure] if self._failure else [])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in (self._secret, *self._registrations):
                informer.on_key.append(lambda _: self._news.signal())
                informer.on_sync.append(self._news.signal)
                tasks.create_task(informer.run())
            await self._secret.tried.wait()
            while True:
                failure = ""
                try:
                    await self._update()
                except Conflict:
                    pass  # the watch brings what has changed
                except (KubeError, OSError) as error:
                    failure = f"the webhook's certificate is not in place: {error}"
                if failure and failure != self._failure:
                    log.warning(failure)
                self._failure = failure
                await self._news.wait(RETRY_PERIOD if failure else None)

    async def _update(self) -> None:
        if (secret := self._secret.cache.get(self._key)) is None:
            raise self._secret.failure or KubeError(f"the Secret {self._key} does not exist")
        stored = secret.fields
        if stored.get("name") != self._candidate["name"] or not all(map(stored.get, _FILES)):
            guard = {"resourceVersion": secret.resource_version}
            patch = {"metadata": guard, "data": self._candidate}
            await self._client.merge_patch(SECRETS, self._key, patch, metadata_only=True)
            return
        if stored != self._serving:
            self._serve(stored)
        for informer in self._registrations:
            if informer.failure:
                raise informer.failure
            for registration in list(informer.cache):
                await self._trust(registration, stored["tls.crt"])

    def _serve(self, data: dict[str, str]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (self._folder / name).touch(0o600)
            (self._folder / name).write_bytes(base64.b64decode(data[name]))
        self._serving = data

    async def _trust(self, registration: Entry[dict[str, str]], bundle: str) -> None:
        if set(registration.fields.values()) <= {bundle}:
            return
        guard = {"uid": registration.uid, "resourceVersion": registration.resource_version}
        change = {
            "apiVersion": WEBHOOK_CONFIGURATIONS.api_version,
            "kind": WEBHOOK_CONFIGURATIONS.kind,
            "metadata": {"name": registration.key.name, **guard},
            "webhooks": [
                {"name": name, "clientConfig": {"caBundle": bundle}} for name in registration.fields
            ],
        }
        await self._client.apply(
            WEBHOOK_CONFIGURATIONS, change, field_manager="holdfast-certificate"
        )
