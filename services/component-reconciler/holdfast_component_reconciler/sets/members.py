"""Reading a set's members from the cache of Components, and writing them."""

import contextlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec

from holdfast_common import ApiError, Conflict, Key, NotFound
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Json, entry_of
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.membership import BRAKES, Membership, spec_digest
from holdfast_component_reconciler.api.names import (
    REQUESTED_AT,
    SET,
    SET_DIGEST,
    SET_REVISION,
    SET_WAVE,
)
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.controllers.triggers import Cached, Triggers
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.sets.expansion import Expansion, pinned_to
from holdfast_component_reconciler.sets.waves import Seat, Write
from holdfast_component_reconciler.takeover.released_status import read_status

_MANAGER = "holdfast-set"
#: The CRD has no rule for the text in these, so members that differ only there are checked as one.
_FREE_TEXT = (
    *("name", "namespace", "path", "serviceAccountName", "values", "kubeConfig", "dependencies"),
    *("kustomize", "postBuild", "valuesFiles", "valuesFrom"),
)


class Members:
    """The members of all sets, as the cache has them or as our own later writes have left them."""

    def __init__(self, client: Client, triggers: Triggers) -> None:
        self._client, self._triggers = client, triggers
        self._cache, self._resource = triggers.components.cache, triggers.components.resource
        self._by_set = self._cache.add_index(lambda entry: filter(None, [set_of(entry)]))
        #: Our writes that the watch has not shown yet. Without them, maxParallel could be passed.
        self._written: dict[Key, Cached] = {}
        #: For a member whose spec an admission webhook changes: that spec's digest, and ours.
        self._mutated: dict[Key, tuple[str, str]] = {}
        triggers.components.on_change.append(self._seen)

    def _seen(self, old: Cached | None, new: Cached | None) -> None:
        if old and not new:
            self._mutated.pop(old.key, None)
        ours = (entry := new or old) and self._written.get(entry.key)
        if ours and (not new or int(new.resource_version) >= int(ours.resource_version)):
            del self._written[ours.key]

    def _note(self, obj: Json) -> None:
        entry = entry_of(obj, self._triggers.summarize(obj))
        cached = self._cache.get(entry.key)
        if not cached or int(cached.resource_version) < int(entry.resource_version):
            self._written[entry.key] = entry

    def _entry(self, key: Key) -> Cached | None:
        return self._written.get(key) or self._cache.get(key)

    def of(self, owner: Key) -> dict[str, Membership]:
        entries = {entry.key: entry for entry in self._by_set.scan(owner)}
        entries |= {key: entry for key, entry in self._written.items() if set_of(entry) == owner}
        members = {}
        for key, entry in entries.items():
            if live := entry.fields.membership:
                stored, ours = self._mutated.get(key, ("", ""))
                is_ours = live.spec_digest == stored
                members[key.name] = (
                    msgspec.structs.replace(live, spec_digest=ours) if is_ours else live
                )
        return members

    def require_free(self, expansion: Expansion) -> None:
        """Raise if a member would have the name of a Component that is not in the set."""
        owner = expansion.key
        entries = (self._entry(Key(owner.namespace, name)) for name in expansion.members)
        if taken := [entry.key.name for entry in entries if entry and set_of(entry) != owner]:
            raise ComponentError(
                f"the Components {join_truncated(taken)} exist, and are not its members; rename "
                f"the members, or hand the Components over with the label {SET}={owner.name}"
            )

    async def require_accepted(self, expansion: Expansion) -> None:
        """Raise if the API server would refuse a member."""
        samples = {}
        for member in expansion.members.values():
            manifest = expansion.manifest(member)
            ruled = {k: _shape(v) if k in _FREE_TEXT else v for k, v in manifest["spec"].items()}
            samples[digest_of(ruled)] = manifest

        async def try_out(manifest: Json) -> None:
            with _refusal_of(manifest["metadata"]["name"]):
                await self._client.apply(
                    self._resource, manifest, field_manager=_MANAGER, dry_run=True
                )

        await gather_limited(list(samples.values()), try_out)

    async def write(self, write: Write, expansion: Expansion) -> None:
        """Carry out a write with the expansion of its revision."""
        seat, record, member = write
        key, live = Key(expansion.key.namespace, seat.name), seat.live
        labels = {SET_REVISION: record.revision, SET_WAVE: seat.wave + 1, SET_DIGEST: member.digest}
        marks = {"labels": {name: str(value) for name, value in labels.items()}}
        if seat.has(member):
            await self._patch(key, marks)
            return
        manifest = expansion.manifest(member)
        metadata = manifest["metadata"]
        metadata["labels"] |= marks["labels"]
        if entry := self._entry(key):
            metadata["uid"] = entry.uid
        if live and live.spec_digest == member.spec_digest:
            # This counts no generation, so only a request's echo shows that the status is new.
            metadata["annotations"] = metadata.get("annotations", {}) | _request()
        with _refusal_of(seat.name):
            stored = await self._client.apply(self._resource, manifest, field_manager=_MANAGER)
            if spec_digest(stored["spec"]) != member.spec_digest:  # someone has added a field
                brakes = {name: stored["spec"][name] for name in BRAKES if name in stored["spec"]}
                whole = stored | {"spec": manifest["spec"] | brakes}
                self._note(stored)
                stored = await self._client.replace(self._resource, whole, field_manager=_MANAGER)
                self._mutated[key] = spec_digest(stored["spec"]), member.spec_digest
        self._note(stored)

    async def freeze(self, owner: Key) -> None:
        """Pin each Component that was handed over to what it has, until its wave comes."""
        entries = (self._entry(entry.key) for entry in self._by_set.find(owner))
        for entry in filter(None, entries):
            live, artifact = entry.fields.membership, entry.fields.artifact
            if (
                live
                and not live.digest
                and artifact
                and isinstance(entry.fields.source, PolledReference)
            ):
                obj = await self._client.get(self._resource, entry.key)
                pinned_to(obj, read_status(obj).artifact or artifact)
                obj["metadata"].setdefault("labels", {})[SET_DIGEST] = "handed-over"
                with _refusal_of(entry.key.name):
                    self._note(
                        await self._client.replace(self._resource, obj, field_manager=_MANAGER)
                    )

    async def check(self, namespace: str, seats: Sequence[Seat]) -> None:
        """Ask the members for a reconcile, which looks at their objects in their clusters."""
        request = {"annotations": _request()}
        await gather_limited(seats, lambda seat: self._patch(Key(namespace, seat.name), request))

    async def _patch(self, key: Key, metadata: Json) -> None:
        patch = {"metadata": metadata}
        with _refusal_of(key.name), contextlib.suppress(NotFound):
            self._note(
                await self._client.merge_patch(self._resource, key, patch, field_manager=_MANAGER)
            )


def set_of(entry: Cached | None) -> Key | None:
    if entry and (live := entry.fields.membership):
        return Key(entry.key.namespace, live.set)
    return None


def _request() -> Json:
    return {REQUESTED_AT: datetime.now(UTC).isoformat()}


def _shape(value: object) -> object:
    """Reduce a value to its shape, and to which of its texts are empty."""
    if isinstance(value, dict):
        return {name: _shape(item) for name, item in value.items()}
    return list(map(_shape, value)) if isinstance(value, list) else value == ""


@contextlib.contextmanager
def _refusal_of(name: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.transient or isinstance(error, Conflict):
            raise
        raise ComponentError(f"the member {name} is refused: {error}") from None
