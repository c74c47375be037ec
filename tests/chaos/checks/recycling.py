"""Whether what was deleted while a replica watched could be restored, with its volume."""

import collections
import re
import time

from tests.chaos import bin_contents
from tests.chaos.checks.lost_state import changed_passwords
from tests.chaos.checks.record import (
    CLAIMS,
    CONFIG_MAPS,
    DEPLOYED,
    NAMESPACES,
    SECRETS,
    VOLUMES,
    sender,
)
from tests.chaos.checks.releases import OVERTAKEN
from tests.chaos.history import finalizers, is_active
from tests.chaos.violations import Breach, Violation
from tests.support.recycle_bin import KEEP_VOLUME

#: The bin's names for the resources that are judged.
_NAMES = {each: each for each in (CONFIG_MAPS, SECRETS, CLAIMS, NAMESPACES)} | {
    DEPLOYED: "components.core.cs.sap.com"
}
#: From etcd's watch to the history's clock, on busy cores.
_TRANSIT = 1.0
_LONGEST_WATCH = 35.0


def violations(record):
    yield from _volumes(record)
    cluster = record.within("")
    for name, (ended, output) in record.deeds.restores.copy().items():
        if ended + _TRANSIT < record.until:
            deleted = next(e for e in cluster.life(NAMESPACES, name) if not is_active(e.after))
            yield from _restored(record.within(name), deleted.revision, output)


def _content(obj):
    """A claim's spec names its volume."""
    return obj.get("data"), obj.get("spec") if obj["kind"] != "Namespace" else None


def _volumes(record):
    """No volume may go once the bin has put its finalizer on the claim."""
    held = set()
    for change in record.everywhere:
        if change.resource == CLAIMS and KEEP_VOLUME in finalizers(change.before):
            volume = change.before["spec"]["volumeName"]
            if is_active(change.before) and change.after is None:
                record.counts[OVERTAKEN] += 1
                held.discard(volume)
            else:
                held.add(volume)
                record.counts["volumes kept"] += is_active(change.before) > is_active(change.after)
        elif change.resource == VOLUMES and change.name in held and not is_active(change.after):
            held.remove(change.name)
            yield Violation(Breach.VOLUME_LOST, str(change))


def _restored(record, revision, output):
    record.counts["namespaces restored"] += 1
    yield from changed_passwords(record, "app")
    for resource, name in {(each.resource, each.name) for each in record.of(*_NAMES)}:
        if not (lost := record.object_at(resource, name, revision)):
            continue
        life = record.life(resource, name)
        again = next((e.after for e in life if e.revision > revision and not e.before), None)
        if not again or _content(again) != _content(lost):
            yield Violation(Breach.NOT_RESTORED, f"{life[0]}: {output}")


def unrecorded(record, plane):
    """Returns the deletions that the bin lacks without an excuse, and the counts."""
    recorded, gaps = bin_contents.recorded_objects(plane), bin_contents.missed(plane)
    found, counts, offset = [], collections.Counter(), time.time() - time.monotonic()
    tokens = {f"Bearer {each.token}" for each in record.replicas if each.service == "recycle-bin"}
    expired = [e for e in record.requests if (e.expired or e.status == 410) and sender(e) in tokens]
    counts["namespaces that a gap kept from a restore"] = len(record.deeds.given_up)
    for change in record.everywhere:
        if change.after is not None or change.resource not in _NAMES:
            continue
        copy, at = recorded.get(change.before["metadata"]["uid"]), change.at + offset
        if copy and _content(copy) == _content(change.before):
            counts["deletions in the bin"] += 1
        elif not copy and _is_reported(change, at, gaps) and _has_expired(change, expired):
            counts["deletions in a reported gap"] += 1
        else:
            near = [each for each in gaps if each["since"] - 120 < at < each["until"] + 120]
            found.append(Violation(Breach.UNRECORDED, f"{change}, at {at:.0f}; gaps: {near}"))
    return found, counts


def _is_reported(change, at, gaps):
    return any(
        gap["since"] - _TRANSIT <= at <= gap["until"] + _TRANSIT
        for gap in gaps
        if not gap.get("names") or _NAMES[change.resource] in gap["names"]
    )


def _has_expired(change, watches):
    """The bin's own word is not enough: a watch from before the change must have got a 410."""
    group, _, plural = change.resource.rpartition("/")
    pattern = re.compile(rf"{group}/\w+/{plural}\?.*resourceVersion=(\d+)")
    return any(
        int(found[1]) < change.revision and watch.at > change.at - _LONGEST_WATCH
        for watch in watches
        if (found := pattern.search(watch.url))
    )
