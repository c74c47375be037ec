"""What the recycle bin holds: finding it, choosing among its deletions, and wording its gaps."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import cast

from holdfast_common.config.errors import suggestion
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import VOLUMES, Entry, Resource, entry_of
from holdfast_inspect.errors import BadQuestion, InspectionError
from holdfast_inspect.kinds import matching
from holdfast_inspect.services import BIN
from holdfast_inspect.session import Session
from holdfast_recycle_bin.facade import (
    DOWN,
    ERASED,
    EVICTED,
    STOPPED,
    Contents,
    DeletedObject,
    Deletion,
    Gap,
    RecycleBinConfiguration,
    Volume,
    find_bins,
    read_bin,
    share_of,
    volume_of,
)

_MOST_KINDS = 4


class NoBin(InspectionError):
    """The cluster has no recycle bin."""


async def open_bin(session: Session, namespace: str | None) -> Contents:
    """Read the bin in `namespace`, or else the cluster's only one."""
    try:
        found = [namespace] if namespace else await find_bins(session.client)
    except Forbidden:
        raise InspectionError(
            "you may not list Leases to find the recycle bin; name it with --bin-namespace"
        ) from None
    # Anyone can label a Lease, so guessing could restore a tenant's forgery as an administrator.
    if len(found) > 1:
        raise BadQuestion(f"{' and '.join(found)} have a recycle bin; choose with --bin-namespace")
    if not found:
        raise NoBin("the cluster has no recycle bin; the chart's recycleBin.enabled starts one")
    try:
        contents = await read_bin(session.client, found[0])
    except Forbidden:
        raise InspectionError(
            f"reading the recycle bin takes the right to list Secrets and Leases in {found[0]}"
        ) from None
    if not (contents.has_checkpoint or contents.deletions or contents.damage):
        raise NoBin(f"the namespace {found[0]} has no recycle bin")
    return contents


async def kinds_named(session: Session, contents: Contents | None, typed: str) -> list[Resource]:
    """Find the kinds that a user may mean, also those whose CRD is gone."""
    served, _ = await session.discovery.everything()
    deletions = contents.deletions if contents else ()
    recorded = {obj.record.resource: None for deletion in deletions for obj in deletion.objects}
    if found := matching(typed, [*served, *recorded]):
        return found
    names = {resource.kind.lower() for resource in (*served, *recorded)}
    raise BadQuestion(
        f"neither the server nor the bin has a kind {typed!r}{suggestion(typed, names)}"
    )


def chooser(
    kinds: Sequence[Resource], name: str, namespace: str
) -> Callable[[DeletedObject], bool]:
    """Return the test for objects of these kinds. An empty name or namespace stands for any."""
    wanted = {kind.group_kind for kind in kinds}

    def fits(obj: DeletedObject) -> bool:
        record = obj.record
        here = not namespace or record.namespace in ("", namespace)
        return here and name in ("", record.name) and record.resource.group_kind in wanted

    return fits


def share_of_object(obj: DeletedObject) -> str:
    return share_of(obj.record.resource, obj.record.key)


def moment(seconds: float) -> str:
    return timestamp(datetime.fromtimestamp(seconds, UTC))


def gap_in_words(gap: Gap) -> str:
    since, until = moment(gap.since), moment(gap.until)
    if gap.reason == STOPPED:
        return f"no replica of recycle-bin has watched since {since}"
    if gap.reason == DOWN:
        return f"no replica watched from {since} to {until}; the next read on from where it stopped"
    if gap.reason in (EVICTED, ERASED):
        names = (name[1:] if name[:1] == "/" else f"the namespace {name}" for name in gap.names)
        shares = ", ".join(names) or "several namespaces"
        cause = (
            "the bin was full, and has dropped" if gap.reason == EVICTED else "someone has erased"
        )
        return f"{cause} records of {shares} from before {until}"
    kinds = ", ".join(gap.names) or "any kind"
    return f"deletions of {kinds} from {since} to {until} may be missing"


def doubts_about(contents: Contents, objects: Sequence[DeletedObject]) -> Iterator[str]:
    """Yield each reason to think that more was deleted along with these objects."""
    shares = set(map(share_of_object, objects))
    began = min(obj.record.at for obj in objects)
    ended = max((obj.last or obj.first).record.at for obj in objects)
    for gap in contents.gaps:
        if gap.reason in (EVICTED, ERASED):
            applies = gap.until >= began and (not gap.names or bool(shares & set(gap.names)))
        else:  # what was read late has a time just after the gap
            applies = gap.reason != DOWN and gap.since <= ended and gap.until + 5 >= began
        if applies:
            yield gap_in_words(gap)
    yield from (text for share, text in contents.damage if share in shares or not share)


async def kept_volumes(session: Session, namespace: str | None) -> list[Entry[Volume]]:
    """List the volumes whose reclaim policy the bin has changed. Raises KubeError."""
    volumes = [entry_of(obj, volume_of(obj)) async for obj in session.client.items(VOLUMES)]
    return [
        volume
        for volume in volumes
        if volume.fields.own_policy and namespace in (None, volume.fields.claim.namespace)
    ]


def kinds_taken_along(deletion: Deletion) -> str:
    """Count what went with a deletion's object, such as `3 Secret, 1 Service`."""
    counts = Counter(obj.record.kind for obj in deletion.objects[1:])
    named = counts.most_common(_MOST_KINDS)
    more = counts.total() - sum(count for _, count in named)
    return ", ".join(
        [*(f"{count} {kind}" for kind, count in named), *[f"{more} more"] * bool(more)]
    )


def kept_until(session: Session, deletion: Deletion) -> str:
    """Return when the bin drops a deletion. `session` has to be `with_cluster_config`."""
    return moment(deletion.began + cast(RecycleBinConfiguration, session.configs[BIN]).retention)
