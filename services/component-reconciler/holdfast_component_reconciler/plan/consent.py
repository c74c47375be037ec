"""The annotation by which a person agrees to the deletion of data."""

from collections.abc import Iterable, Mapping

from holdfast_component_reconciler.api.names import DELETE_DATA
from holdfast_component_reconciler.api.status import Status


def consent_to(uids: Iterable[str], status: Status) -> dict[str, str]:
    """Build the annotation that agrees to deleting these objects, until the next revision."""
    return {DELETE_DATA: f"{status.revision}:{','.join(sorted(uids))}"}


def confirmed_uids(annotations: Mapping[str, str], status: Status) -> frozenset[str]:
    """Return the UIDs of the data that this annotation or the running revision's approval names."""
    revision, _, listed = annotations.get(DELETE_DATA, "").partition(":")
    named = map(str.strip, listed.split(",")) if revision == str(status.revision) else ()
    return frozenset([*named, *status.bookkeeping.approved_data]) - {""}
