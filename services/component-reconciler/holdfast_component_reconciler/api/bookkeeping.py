"""The machine state of a Component, and its one codec.

A cluster may keep upstream's CRD, which drops the status fields that it does not know. So this is
one versioned JSON value in the message of the condition `Bookkeeping`.
"""

import functools
from typing import NamedTuple

import msgspec

from holdfast_component_reconciler.api.history import StatusPart


class RenderedAs(NamedTuple):
    """What a chart saw as `Release.Revision` and `Release.IsInstall`."""

    number: int = 1
    install: bool = True


class StoredRevision(StatusPart, frozen=True):
    """The running revision, which the inventory belongs to."""

    number: int
    #: Empty for one that was applied by a release that did not store revisions.
    digest: str = ""
    #: How many objects there were before it. The prune limit is a share of these.
    objects_before: int = 0
    #: Why no Secret could be made for it.
    refusal: str = ""
    #: For rendering it again in the same way, if it is lost.
    rendered_as: RenderedAs = RenderedAs()


class StoredInventory(StatusPart, frozen=True):
    """An inventory that is too large for the status."""

    size: int
    digest: str


class HelmRelease(StatusPart, frozen=True):
    """The release that the Component has taken over."""

    #: The Component's revision that did so, and Helm's at that time.
    number: int
    helm_revision: int
    #: Its records have been relabelled, so helm no longer knows it.
    set_aside: bool = False


class Bookkeeping(StatusPart, frozen=True, tag="v1", tag_field="format"):
    """The state that the service records for its own later reconciles.

    Later releases must go on reading it, so a new field needs a default.
    """

    running: StoredRevision | None = None
    inventory: StoredInventory | None = None
    helm_release: HelmRelease | None = None
    #: The ends of the UIDs of other Components' objects that it asks for.
    wanted_uids: tuple[str, ...] = ()
    #: The same for others' CRDs that it uses, and takes when their owner lets go of them.
    shared_uids: tuple[str, ...] = ()
    #: The running revision has delete hooks, which matters once it is lost.
    delete_hooks: bool = False
    #: The UIDs of the data that the running revision's approval has named.
    approved_data: tuple[str, ...] = ()
    #: The first few of the objects that are left alone, since they are paused.
    paused: tuple[str, ...] = ()
    #: One of them lacks a change of the running revision.
    behind: bool = False
    #: The start of a value of `rollback-to` that cannot be followed.
    refused_hold: str | None = None
    #: It came with our finalizer but no status, as only a copy of an earlier Component does.
    restored: bool = False
    #: The status was recovered, and no revision has been applied from the source since.
    recovered: bool = False
    #: The digests of the `acted-by` annotations that were seen. Each counts for one action.
    acted_by: str = ""
    #: The last reconcile could not reach a cluster or the source, so it has judged nothing.
    outage: bool = False
    #: The deletion leaves every object in place.
    orphaning: bool = False
    #: How far a deletion with hooks has got; empty before its first hook has finished.
    deletion_stage: str = ""

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


EMPTY = Bookkeeping()


@functools.lru_cache(64)  # a reconcile asks dozens of times
def decode(text: str) -> Bookkeeping:
    """Parse the state. What cannot be read counts as lost, and the reconcile then looks for it."""
    try:
        return msgspec.json.decode(text, type=Bookkeeping) if text else EMPTY
    except msgspec.DecodeError:
        return EMPTY
