"""The Secret in which `holdfast create` keeps a Component's values and its folder's secret files.

The Component names it in `spec.valuesFrom`, and the Blueprint has a placeholder for each file.
Its name ends with the digest of its content. So new content is one change of the spec, and the
right to write Secrets is not enough to change what a Component deploys. It has no owner reference,
because a restore gives the Component a new UID, and the garbage collector would then delete it.
"""

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Mapping

from holdfast_common import Key, NotFound
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import SECRETS, Json, key_of
from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.spec import Component
from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.sources.protocol import Read

_TYPE = "holdfast.dev/inputs"
#: A hash of the Component's name, which may be too long for a label.
_LABEL = "holdfast.dev/inputs-of"
_NAME = re.compile(r"holdfast-inputs\.[-a-z0-9.]+\.(?P<digest>[0-9a-f]{32})")
#: It is no manifest, so a release that does not know placeholders fails, and prunes nothing.
_PLACEHOLDER = "holdfast.dev/from-secret: "
_LARGEST_SECRET = 1 << 20


def is_input_secret(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def pack_inputs(
    component: str, values: Json, files: Mapping[str, str]
) -> tuple[Json, dict[str, str]]:
    """Build the Secret's manifest, and the placeholder for each of the files."""
    keys = {path: f"file-{number}" for number, path in enumerate(sorted(files))}
    texts = {key: files[path] for path, key in keys.items()}
    texts["values.yaml"] = json.dumps(values, indent=2, sort_keys=True, ensure_ascii=False)
    texts["component"] = component  # two long names with the same start must not share a Secret
    if sum(len(text.encode()) for text in texts.values()) > _LARGEST_SECRET:
        raise ComponentError("the values and secret files pass the 1 MiB that a Secret holds")
    data = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    name = f"holdfast-inputs.{component[:200].rstrip('.-')}.{_short_digest(data)}"
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": {_LABEL: _short_digest(component)}},
        "type": _TYPE,
        "immutable": True,
        "data": data,
    }
    return secret, {path: f"{_PLACEHOLDER}{name}/{key}\n" for path, key in keys.items()}


def require_unchanged(secret: Json) -> None:
    """Raise if a Secret has the name of an input Secret, but not the content of that name."""
    match = _NAME.fullmatch(secret["metadata"]["name"])
    if match and match["digest"] != _short_digest(secret.get("data")):
        raise ComponentError(
            f"Secret {key_of(secret)} was changed; delete it, and run holdfast create again"
        )


def require_named(component: Component, resolved: ResolvedArtifact) -> None:
    """Raise unless the Component names each Secret that has files of its Blueprint.

    Only such a Component gets the files, since admission checks that name.
    """
    for name in {name for name, _ in _placeholders(resolved.files or {}).values()}:
        blueprint = component.spec.source_ref.blueprint
        beside = blueprint and blueprint.seen_from(component.key)[0] == component.key.namespace
        named = any(ref.name == name and ref.kind == "Secret" for ref in component.spec.values_from)
        if not (beside and named):
            raise Retriable(
                f"the Blueprint has files in Secret {name}, which only a Component of that "
                "namespace gets, by naming it in spec.valuesFrom; holdfast create does that"
            )


async def with_secret_files(files: Mapping[str, str], namespace: str, read: Read) -> dict[str, str]:
    """Return a Blueprint's files, with each placeholder replaced by what it stands for."""
    whole, texts = dict(files), dict[str, dict[str, str]]()
    for path, (name, key) in _placeholders(files).items():
        if name not in texts:
            secret = await read("secrets", Key(namespace, name)) if is_input_secret(name) else None
            data = (secret or {}).get("data") or {}
            texts[name] = {k: base64.b64decode(v).decode(errors="replace") for k, v in data.items()}
        if key not in texts[name]:
            raise ComponentError(
                f"the Blueprint's file {path} is kept in Secret {namespace}/{name}, which is gone "
                "or does not have it; run holdfast create again"
            )
        whole[path] = texts[name][key]
    return whole


def has_input_secret(component: Component) -> bool:
    return any(map(is_input_secret, component.spec.secret_names))


async def delete_all_input_secrets(client: Client, component: Component) -> None:
    """Delete the input Secret that it names, and any left by an interrupted or exported run."""
    listed = {key_of(secret).name for secret in await list_input_secrets(client, component.key)}
    await delete_input_secrets(client, component.key, listed | component.spec.secret_names)


async def list_input_secrets(client: Client, component: Key) -> list[Json]:
    """List the metadata of a Component's input Secrets.

    The result is empty without the right to list, which the service can do without.
    """
    labels = f"{_LABEL}={_short_digest(component.name)}"
    selection = Selection(component.namespace, labels=labels, metadata_only=True)
    with contextlib.suppress(Forbidden):
        return [secret async for secret in client.items(SECRETS, selection)]
    return []


async def delete_input_secrets(client: Client, component: Key, names: Iterable[str]) -> None:
    """Delete those of these Secrets that were made for this Component."""
    for name in filter(is_input_secret, names):
        key = Key(component.namespace, name)
        with contextlib.suppress(NotFound):
            metadata = (await client.get(SECRETS, key, metadata_only=True))["metadata"]
            if (metadata.get("labels") or {}).get(_LABEL) == _short_digest(component.name):
                await client.delete(
                    SECRETS, key, uid=metadata["uid"], resource_version=metadata["resourceVersion"]
                )


def _placeholders(files: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """Map each file that is a placeholder to the name and key of its Secret."""
    return {
        path: text.removeprefix(_PLACEHOLDER).strip().partition("/")[::2]
        for path, text in files.items()
        if text.startswith(_PLACEHOLDER)
    }


def _short_digest(value: object) -> str:
    return digest_of(value)[:32]
