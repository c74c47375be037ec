"""Writing what `create` has made. It replaces what anyone had set there, and other fields stay."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass

from holdfast_cli.components import Components
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import Key, KubeError
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Invalid
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_component_reconciler.facade import delete_input_secrets, is_input_secret

_MANAGER = "holdfast-create"
#: For each kind, the field of its spec in which nothing of anyone else's stays.
_REPLACED_WHOLE = {"Component": "sourceRef", "Blueprint": "files"}


@dataclass(frozen=True)
class _Write:
    resource: Resource
    obj: Json
    live: Json | None
    changes_spec: bool = False
    #: A merge patch of the spec, against what applying would keep, such as a second source.
    clearing: Json | None = None

    async def carry_out(self, client: Client) -> Json:
        if self.clearing:
            await client.merge_patch(self.resource, key_of(self.obj), {"spec": self.clearing})
        stored = await client.apply(self.resource, self.obj, field_manager=_MANAGER)
        print(f"{self.resource.kind} {key_of(stored)} {'updated' if self.live else 'created'}")
        return stored


async def write_all(
    components: Components, resources: Mapping[str, Resource], objects: list[Json], values: Json
) -> Json:
    """Write the objects as one revision, and return the Component, which is the last of them.

    `resources` are by kind, and `values` are those in the Secret among the objects.
    """
    client, namespace = components.session.client, components.namespace
    # All are tried before any is written, since new files with the old path or values would prune.
    writes = [
        await _prepare(client, resources[obj["kind"]], namespace, obj, values) for obj in objects
    ]
    component = writes[-1]
    steps = sum(write.changes_spec for write in writes) + bool(component.clearing)
    async with _suspended(components, component.live if steps > 1 else None):
        stored = [await write.carry_out(client) for write in writes][-1]
    if superseded := _input_secrets(component.live) - _input_secrets(stored):
        try:
            await delete_input_secrets(client, key_of(stored), superseded)
        except KubeError as error:
            notice(f"the earlier Secret stays until the Component is deleted: {error}")
    return await components.again(stored)


@contextlib.asynccontextmanager
async def _suspended(components: Components, live: Json | None) -> AsyncIterator[None]:
    """Suspend the Component for the block, so that no state between two writes is deployed."""
    if live is None or live["spec"].get("suspend"):
        yield
        return
    await components.change(live, spec={"suspend": True})
    try:
        yield
    except BaseException:
        resume = components.session.command("resume", key_of(live))
        notice(f"the update is incomplete, so it stays suspended; run this again, then: {resume}")
        raise
    await components.change(live, spec={"suspend": live["spec"].get("suspend")})


async def _prepare(
    client: Client, resource: Resource, namespace: str, obj: Json, values: Json
) -> _Write:
    """Plan one object's write without changing anything. Raises if a dry run is refused."""
    key = Key(namespace, obj["metadata"]["name"])
    live = await client.find(resource, key)
    if live and "deletionTimestamp" in live["metadata"]:
        raise CommandError(f"{resource.kind} {key} is being deleted; try again when it has gone")
    metadata = {**obj["metadata"], **key._asdict()}
    obj = {**obj, "apiVersion": resource.api_version, "metadata": metadata}
    if not live or not (whole := _REPLACED_WHOLE.get(resource.kind)):
        await client.apply(resource, obj, field_manager=_MANAGER, dry_run=True)
        return _Write(resource, obj, live)
    obj["spec"] = _with_others_values_from(obj["spec"], live)
    wanted = obj["spec"][whole]
    stale = _removals(live["spec"].get(whole), wanted)
    try:
        tried = (await client.apply(resource, obj, field_manager=_MANAGER, dry_run=True))["spec"]
    except Invalid as error:
        if not stale or f"spec.{whole}" not in str(error):
            raise
        tried = live["spec"]
    clearing = {
        whole: stale if _removals(tried.get(whole), wanted) else None,
        # spec.values wins over the Secret, so what it has in the same places has to go.
        "values": _overlap(tried.get("values"), values),
    }
    clearing = {field: patch for field, patch in clearing.items() if patch}
    return _Write(resource, obj, live, bool(clearing) or tried != live["spec"], clearing)


def _with_others_values_from(spec: Json, live: Json) -> Json:
    """Add others' `valuesFrom` entries to the spec, since applying replaces the whole list.

    Ours comes last, and so wins.
    """
    entries = live["spec"].get("valuesFrom") or []
    others = [entry for entry in entries if not is_input_secret(entry["name"])]
    owned = any(
        fields["manager"] == _MANAGER and "f:valuesFrom" in fields["fieldsV1"].get("f:spec", {})
        for fields in live["metadata"].get("managedFields", ())
    )
    if "valuesFrom" in spec or others != entries or (owned and others):
        return spec | {"valuesFrom": others + spec.get("valuesFrom", [])}
    return spec


def _input_secrets(component: Json | None) -> set[str]:
    entries = component["spec"].get("valuesFrom", ()) if component else ()
    return {entry["name"] for entry in entries if is_input_secret(entry["name"])}


def _overlap(old: object, new: Json) -> Json:
    """Return a merge patch that removes from `old` all that `new` sets."""
    if not isinstance(old, dict):
        return {}
    patch: Json = {}
    for name in old.keys() & new.keys():
        if not (isinstance(old[name], dict) and isinstance(new[name], dict)):
            patch[name] = None
        elif inner := _overlap(old[name], new[name]):
            patch[name] = inner
    return patch


def _removals(old: object, new: object) -> Json:
    """Return a merge patch that makes `old` into `new`. It is empty if no key has to go."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return {}
    inner = {name: _removals(old[name], new[name]) for name in old.keys() & new.keys()}
    gone = dict.fromkeys(old.keys() - new.keys()) | {k: v for k, v in inner.items() if v}
    return new | gone if gone else {}
