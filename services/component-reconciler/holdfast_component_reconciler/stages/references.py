"""The Secrets that a Component names, and the digest of all that it is made from."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from holdfast_common import Key
from holdfast_common.concurrency import in_thread
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.names import CONFIRM_PRUNE, REQUESTED_AT
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.spec import Component, SecretReference
from holdfast_component_reconciler.render.documents import read_mapping, text_of
from holdfast_component_reconciler.render.values import merge

# They ask for a pass, not for a new revision, which would rerun hooks and release a pin.
_NO_CHANGE = (REQUESTED_AT, CONFIRM_PRUNE)


@dataclass(frozen=True)
class References:
    values: Json = field(repr=False)
    variables: dict[str, str] = field(repr=False)
    decryption_keys: dict[str, bytes] | None = field(repr=False)
    kubeconfig: bytes | None = field(repr=False)
    #: Of the Component and the parts of Secrets that it uses.
    digest: str

    def digest_with(self, artifact: Artifact) -> str:
        return digest_of([self.digest, artifact.identity])


class SecretReader:
    def __init__(
        self,
        component: Component,
        read: Callable[[str, Key], Awaitable[Json | None]],
        redactor: Redactor,
    ) -> None:
        self._component = component
        self._read = read
        self._redactor = redactor
        self._used: list[object] = []

    async def references(self) -> References:
        spec = self._component.spec
        if not isinstance(spec.values, dict | None):
            raise ComponentError("spec.values must be a mapping")
        layers = []
        for reference in spec.values_from:
            name, raw = await self._entry(reference, "values")
            layers.append(await in_thread(read_mapping, raw, name))
        variables = {}
        for reference in spec.post_build.substitute_from:
            for key, raw in (await self._whole(reference)).items():
                variables[key] = text_of(raw, f"Secret {reference.name}, key {key}")
        self._redactor.add([layers, variables])
        keys = None
        if spec.decryption:
            if spec.decryption.provider not in ("", "sops"):
                raise ComponentError(
                    f"spec.decryption.provider: {spec.decryption.provider!r} is not sops"
                )
            keys = await self._whole(spec.decryption.secret_ref)
            self._redactor.add(keys)
        kubeconfig = await self.kubeconfig()
        annotations = {k: v for k, v in self._component.annotations.items() if k not in _NO_CHANGE}
        made_of = self._component.generation, annotations, self._component.raw["spec"], self._used
        values = merge(*layers, spec.values or {})
        return References(
            values, variables | spec.post_build.substitute, keys, kubeconfig, digest_of(made_of)
        )

    async def kubeconfig(self) -> bytes | None:
        wanted = self._component.spec.kube_config
        return (await self._entry(wanted.secret_ref, "value"))[1] if wanted else None

    async def _entry(self, reference: SecretReference, stem: str) -> tuple[str, bytes]:
        data = await self._data(reference)
        keys = [reference.key] if reference.key else [stem, f"{stem}.yaml", f"{stem}.yml"]
        for key in keys:
            if key in data:
                self._used.append(data[key])
                return f"Secret {reference.name}, key {key}", data[key]
        raise Retriable(f"Secret {self._key(reference)} has no key {' or '.join(keys)}")

    async def _whole(self, reference: SecretReference) -> dict[str, bytes]:
        if reference.key:
            raise ComponentError(f"the reference to Secret {reference.name} takes no key")
        self._used.append(data := await self._data(reference))
        return data

    async def _data(self, reference: SecretReference) -> dict[str, bytes]:
        secret = await self._read("secrets", self._key(reference))
        if secret is None:
            raise Retriable(f"Secret {self._key(reference)} does not exist")
        return {
            key: base64.b64decode(value or "") for key, value in (secret.get("data") or {}).items()
        }

    def _key(self, reference: SecretReference) -> Key:
        return Key(self._component.key.namespace, reference.name)
