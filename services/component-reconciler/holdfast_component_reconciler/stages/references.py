"""Reading the Secrets that a Component names."""

import base64

from holdfast_common import Key
from holdfast_common.concurrency import in_thread
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.names import CONFIRM_PRUNE, REQUESTED_AT
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.spec import Component, SecretReference
from holdfast_component_reconciler.render.documents import read_mapping, text_of
from holdfast_component_reconciler.render.values import merge
from holdfast_component_reconciler.sources.protocol import Read

# These ask for a reconcile. Counting a revision for them would rerun hooks and release a pin.
_NO_CHANGE = (REQUESTED_AT, CONFIRM_PRUNE)


async def read_references(component: Component, read: Read) -> References:
    spec, secrets = component.spec, _Secrets(component, read)
    if not isinstance(spec.values, dict | None):
        raise ComponentError("spec.values must be a mapping")
    layers = []
    for reference in spec.values_from:
        name, raw = await secrets.entry(reference, "values")
        layers.append(await in_thread(read_mapping, raw, name))
    variables = {}
    for reference in spec.post_build.substitute_from:
        for key, raw in (await secrets.whole(reference)).items():
            variables[key] = text_of(raw, f"Secret {reference.name}, key {key}")
    keys = None
    if spec.decryption:
        if (provider := spec.decryption.provider) not in ("", "sops"):
            raise ComponentError(f"spec.decryption.provider: {provider!r} is not sops")
        keys = await secrets.whole(spec.decryption.secret_ref)
    if spec.kube_config:
        await secrets.entry(spec.kube_config.secret_ref, "value")
    sensitive = Redactor()
    sensitive.add([layers, variables])
    annotations = {k: v for k, v in component.annotations.items() if k not in _NO_CHANGE}
    return References(
        merge(*layers, spec.values or {}),
        variables | spec.post_build.substitute,
        keys,
        frozenset(sensitive.secrets),
        digest_of([component.generation, annotations, component.raw["spec"], secrets.used]),
    )


async def read_kubeconfig(component: Component, read: Read) -> bytes | None:
    if not (wanted := component.spec.kube_config):
        return None
    return (await _Secrets(component, read).entry(wanted.secret_ref, "value"))[1]


class _Secrets:
    def __init__(self, component: Component, read: Read) -> None:
        #: The parts that have been read. A change to any other key is no change of the inputs.
        self.used: list[object] = []
        self._namespace = component.key.namespace
        self._read = read

    async def entry(self, reference: SecretReference, stem: str) -> tuple[str, bytes]:
        """A name for messages, and the value. `stem` gives the default keys."""
        data = await self._data(reference)
        keys = [reference.key] if reference.key else [stem, f"{stem}.yaml", f"{stem}.yml"]
        for key in keys:
            if key in data:
                self.used.append(data[key])
                return f"Secret {reference.name}, key {key}", data[key]
        raise Retriable(f"Secret {self._namespace}/{reference.name} has no key {' or '.join(keys)}")

    async def whole(self, reference: SecretReference) -> dict[str, bytes]:
        if reference.key:
            raise ComponentError(f"the reference to Secret {reference.name} takes no key")
        self.used.append(data := await self._data(reference))
        return data

    async def _data(self, reference: SecretReference) -> dict[str, bytes]:
        key = Key(self._namespace, reference.name)
        if (secret := await self._read("secrets", key)) is None:
            raise Retriable(f"Secret {key} does not exist")
        return {k: base64.b64decode(v or "") for k, v in (secret.get("data") or {}).items()}
