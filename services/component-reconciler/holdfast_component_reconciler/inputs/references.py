"""Reading the Secrets and ConfigMaps that a Component names."""

import base64

from holdfast_common import Key
from holdfast_common.config.units import in_words
from holdfast_common.kube.objects import LAST_APPLIED, Json
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.names import CONTROLS
from holdfast_component_reconciler.api.spec import (
    Component,
    SecretReference,
    ValuesReference,
    VariablesReference,
)
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.render.yaml.documents import text_of
from holdfast_component_reconciler.render.yaml.values import Layer, merge, read_layers
from holdfast_component_reconciler.sources.protocol import Read
from holdfast_component_reconciler.workers.pool import Workers

_MOST_READ_HERE = 16 << 10
_MOST_REFERENCED = 32 << 20


async def read_references(component: Component, read: Read, workers: Workers) -> References:
    spec, referenced, sensitive = component.spec, _Referenced(component, read), Redactor()
    if not isinstance(spec.values, dict | None):
        raise ComponentError("spec.values must be a mapping")
    layers = [
        layer for reference in spec.values_from if (layer := await _layer_of(reference, referenced))
    ]
    values, secrets = await _read_layers(layers, workers)
    sensitive.add(list(secrets))
    variables: dict[str, str] = {}
    for reference in spec.post_build.substitute_from:
        variables |= (read_here := await _variables_of(reference, referenced))
        sensitive.add(read_here if reference.kind == "Secret" else {})
    keys = None
    if spec.decryption:
        if (provider := spec.decryption.provider) not in ("", "sops"):
            raise ComponentError(f"spec.decryption.provider: {provider!r} is not sops")
        keys = await referenced.whole(spec.decryption.secret_ref)
    if spec.kube_config:
        await referenced.entry(spec.kube_config.secret_ref, "value")
    # Counting a revision for a control would rerun hooks and release a pin.
    annotations = {k: v for k, v in component.annotations.items() if k not in CONTROLS}
    intended = {k: v for k, v in component.raw["spec"].items() if k != "suspend"}
    described = {k: v for k, v in annotations.items() if k != LAST_APPLIED}
    return References(
        merge(values, spec.values or {}),
        variables | spec.post_build.substitute,
        keys,
        frozenset(sensitive.secrets),
        digest_of([component.generation, annotations, component.raw["spec"], referenced.used]),
        digest_of([{}, intended, referenced.used]),
        digest_of([described, intended, referenced.used]),
    )


async def read_kubeconfig(component: Component, read: Read) -> bytes | None:
    if not (wanted := component.spec.kube_config):
        return None
    return (await _Referenced(component, read).entry(wanted.secret_ref, "value"))[1]


async def _layer_of(reference: ValuesReference, referenced: "_Referenced") -> Layer | None:
    try:
        name, raw = await referenced.entry(reference, "values", reference.kind)
    except _Missing:
        if not reference.optional:
            raise
        referenced.used.append(None)
        return None
    return Layer(name, raw, reference.target_path, reference.kind == "Secret")


async def _variables_of(reference: VariablesReference, referenced: "_Referenced") -> dict[str, str]:
    try:
        data = await referenced.whole(reference, reference.kind)
    except _Missing:
        if not reference.optional:
            raise
        referenced.used.append(None)
        return {}
    name = f"{reference.kind} {reference.name}"
    return {key: text_of(raw, f"{name}, key {key}") for key, raw in data.items()}


async def _read_layers(layers: list[Layer], workers: Workers) -> tuple[Json, set[str]]:
    """Merge the layers, in a worker unless they are small and have no alias.

    Without an alias the work is linear, so a little of it need not wait behind renders.
    """
    size = sum(len(layer.raw) + len(layer.target_path) for layer in layers)
    if size <= _MOST_READ_HERE and not any(b"*" in layer.raw for layer in layers):
        return read_layers(layers)
    return await workers.run("reading spec.valuesFrom", read_layers, layers)


class _Missing(Retriable):
    pass


class _Referenced:
    def __init__(self, component: Component, read: Read) -> None:
        #: The parts that have been read. A change to any other key is no change of the inputs.
        self.used: list[object] = []
        self._namespace = component.key.namespace
        self._read = read
        self._size = 0

    async def entry(
        self, reference: SecretReference, stem: str, kind: str = "Secret"
    ) -> tuple[str, bytes]:
        """Read one key, and return a name for messages and the value. `stem` gives default keys."""
        data = await self._data(reference, kind)
        keys = [reference.key] if reference.key else [stem, f"{stem}.yaml", f"{stem}.yml"]
        for key in keys:
            if key in data:
                self._use(data[key], len(data[key]))
                return f"{kind} {reference.name}, key {key}", data[key]
        raise _Missing(f"{kind} {self._namespace}/{reference.name} has no key {' or '.join(keys)}")

    async def whole(self, reference: SecretReference, kind: str = "Secret") -> dict[str, bytes]:
        if reference.key:
            raise ComponentError(f"the reference to {kind} {reference.name} takes no key")
        data = await self._data(reference, kind)
        self._use(data, sum(map(len, data.values())))
        return data

    def _use(self, part: object, size: int) -> None:
        self.used.append(part)
        self._size += size
        if self._size > _MOST_REFERENCED:
            limit = in_words(_MOST_REFERENCED)
            raise ComponentError(f"its Secrets and ConfigMaps hold more than the limit of {limit}")

    async def _data(self, reference: SecretReference, kind: str = "Secret") -> dict[str, bytes]:
        key = Key(self._namespace, reference.name)
        if (obj := await self._read(f"{kind.lower()}s", key)) is None:
            raise _Missing(f"{kind} {key} does not exist")
        encoded, texts = obj.get("data"), None
        if kind == "ConfigMap":
            encoded, texts = obj.get("binaryData"), obj.get("data")
        data = {k: base64.b64decode(v or "") for k, v in (encoded or {}).items()}
        for name, text in (texts or {}).items():
            if not isinstance(text, str):  # only in a file for a preview
                raise ComponentError(f"{kind} {key}: the value of {name} is not text; quote it")
            data[name] = text.encode()
        return data
