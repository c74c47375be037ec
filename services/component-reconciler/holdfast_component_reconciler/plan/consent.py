"""The annotation by which a person agrees to the deletion of data."""

from collections.abc import Iterable, Mapping

from holdfast_component_reconciler.api.names import DELETE_DATA
from holdfast_component_reconciler.api.status import Status


def consent_to(uids: Iterable[str], status: Status) -> dict[str, str]:
    """The annotation for these objects. It lapses with the next revision."""
    return {DELETE_DATA: f"{status.revision}:{','.join(sorted(uids))}"}


def confirmed_uids(annotations: Mapping[str, str], status: Status) -> frozenset[str]:
    """The data that may be deleted, by that annotation or by the running revision's approval."""
    revision, _, listed = annotations.get(DELETE_DATA, "").partition(":")
    named = map(str.strip, listed.split(",")) if revision == str(status.revision) else ()
    return frozenset([*named, *status.bookkeeping.approved_data]) - {""}
