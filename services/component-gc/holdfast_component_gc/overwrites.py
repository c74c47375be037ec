"""Telling what another writer has done to a Component, as pure functions."""

import enum
from typing import NamedTuple

from holdfast_common.kube.objects import Entry, Json, annotations_of
from holdfast_common.protection.rules import ALLOW_DELETE
from holdfast_component_gc.names import FINALIZER, KEEP_ANNOTATION, KEEP_SEEN


class Observed(NamedTuple):
    """What a Component's `keep` annotations say."""

    keep: str | None = None
    keep_seen: bool = False


_USUAL = Observed()


class Keep(enum.Enum):
    """Whether a Component is kept, going by its two annotations."""

    #: It is not kept, or a user has ended that.
    OFF = enum.auto()
    #: It is kept, but an erasure could not be told from a removal yet.
    UNMARKED = enum.auto()
    ON = enum.auto()
    #: It has neither annotation. If it was kept, a whole-object write has erased both.
    BLANK = enum.auto()


def observe(obj: Json) -> Observed:
    if not (annotations := annotations_of(obj)):
        return _USUAL
    seen = annotations.get(KEEP_SEEN, "") == obj["metadata"].get("uid")
    return Observed(annotations.get(KEEP_ANNOTATION), seen)


def successor_of(copy: Json) -> Json | None:
    """Return what to re-create a vanished Component from, or None if a user let it go."""
    annotations = annotations_of(copy)
    if annotations.get(ALLOW_DELETE) == "true":
        return None
    # It was deleted, so it has to go with its last version.
    left = {k: v for k, v in annotations.items() if k not in (KEEP_ANNOTATION, KEEP_SEEN)}
    return copy | {"metadata": copy["metadata"] | {"annotations": left, "finalizers": [FINALIZER]}}


def keep_of(observed: Observed) -> Keep:
    if observed.keep is None:
        return Keep.OFF if observed.keep_seen else Keep.BLANK
    if observed.keep.lower() == "false":
        return Keep.OFF
    return Keep.ON if observed.keep_seen else Keep.UNMARKED


def lost_finalizer(old: Entry[object], new: Entry[object]) -> bool:
    """Tell whether another writer took the finalizer. We strip only what is terminating."""
    return FINALIZER in old.finalizers and FINALIZER not in new.finalizers and not new.terminating
