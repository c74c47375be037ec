"""What the cache keeps of each Component: enough to know whom a change concerns."""

import sys

import msgspec

from holdfast_common import Key
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.errors import ComponentError
from holdfast_component_reconciler.api.spec import Source, read_component
from holdfast_component_reconciler.reporting import lifecycle
from holdfast_component_reconciler.sources.blueprint import Version, version_of


class Summary(msgspec.Struct, frozen=True, gc=False):
    in_shard: bool
    state: str
    timed_out: bool
    #: Ready at its current generation.
    ready: bool
    artifact: Artifact | None
    source: Source | None = None
    secrets: tuple[str, ...] = ()
    dependencies: tuple[Key, ...] = ()
    annotations: int = 0

    @property
    def version(self) -> Version | None:
        return version_of(self.artifact)


def is_ready(obj: Json) -> bool:
    status, metadata = obj.get("status") or {}, obj["metadata"]
    current = status.get("observedGeneration") == metadata.get("generation")
    return current and status.get("state") == "Ready" and "deletionTimestamp" not in metadata


def summarize(obj: Json, shard: Selector, *, cross_namespace: bool) -> Summary:
    status = obj.get("status") or {}
    summary = Summary(
        shard.matches(obj["metadata"].get("labels") or {}),
        sys.intern(status.get("state", "")),
        lifecycle.ready_condition(status).get("reason") == lifecycle.TIMEOUT,
        is_ready(obj),
        lifecycle.stored_artifact(status),
    )
    try:
        component = read_component(obj)
        namespace = component.key.namespace
        return msgspec.structs.replace(
            summary,
            source=component.source,
            secrets=tuple(sorted(component.spec.secret_names)),
            # One that is refused must not let a tenant hold up another's deletion.
            dependencies=tuple(
                e for e in component.dependencies if cross_namespace or e.namespace == namespace
            ),
            annotations=hash(frozenset(component.annotations.items())),
        )
    except ComponentError:
        return summary
