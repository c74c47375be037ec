"""From a resolution to an APIWatch's next status: pure functions."""

import hashlib
import json
from datetime import datetime

from holdfast_common.kube.conditions import condition, find_condition
from holdfast_common.kube.discovery import State
from holdfast_common.kube.objects import Json
from holdfast_common.runtime.resolver import Resolution
from holdfast_crdwatch.apiwatch import is_ready
from holdfast_crdwatch.settling import Outcome


def published(resolution: Resolution, before: Json) -> Json:
    """Return the resolution's status fields. Where it has no answer, that of `before` stands."""
    resolved, unavailable = {}, []
    for name, found in sorted(resolution.locations.items()):
        failed = found.state is State.FAILED
        earlier = before.get("resolved", {}).get(name)
        if found.resource:
            resolved[name] = found.resource.api_version
        elif failed and earlier in resolution.watched[name].candidates:
            resolved[name] = earlier
        elif not failed or name in before.get("unavailable", ()):
            unavailable.append(name)
    active = [
        name
        for name, state in sorted(resolution.features.items())
        if state or (state is None and name in before.get("activeFeatures", ()))
    ]
    fields = {"resolved": resolved, "unavailable": unavailable, "activeFeatures": active}
    if "digest" in before and len(resolved) + len(unavailable) < len(resolution.locations):
        # The spec was edited during an outage, so the new digest is not known yet.
        return {**fields, "digest": before["digest"]}
    # Hash what is served, not the spec's names: renaming changes nothing for a running controller.
    served = {
        f"{version}/{resolution.watched[name].resources}" for name, version in resolved.items()
    }
    digest = hashlib.sha256(json.dumps([sorted(served), active]).encode()).hexdigest()
    return {**fields, "digest": f"sha256:{digest}"}


def outcome_of(resolution: Resolution, before: Json) -> Outcome:
    if resolution.problems:
        return Outcome.ERROR
    same = published(resolution, before)["digest"] == before.get("digest")
    return Outcome.EQUAL if same else Outcome.CHANGED


def next_status(
    before: Json, generation: int, resolution: Resolution, *, exhausted: bool, now: datetime
) -> Json:
    """Return the status after a check, or `before` itself if nothing is to be written."""
    observed = before.get("observedGeneration") == generation
    problems = resolution.problems
    if problems and observed and is_ready(before) and not exhausted:
        return before
    fields = published(resolution, before)
    changed = "digest" in before and fields["digest"] != before["digest"]
    gave_up = bool(problems) and observed and is_ready(before)
    reason = "Resolved"
    if problems:
        reason = "DiscoveryFailed" if resolution.failures else "RequiredResourceMissing"
    # An error's wording may differ each time, which alone is not worth a write.
    same = fields.items() <= before.items()
    if observed and same and (find_condition(before, "Ready") or {}).get("reason") == reason:
        return before
    message = "; ".join(problems) or describe(fields)
    status = {**before, **fields, "revision": before.get("revision", 0) + (changed or gave_up)}
    ready = condition(before, "Ready", str(not problems), reason, message, now)
    return with_condition({**status, "observedGeneration": generation}, "Ready", ready)


def invalid_status(before: Json, generation: int, mistake: str, now: datetime) -> Json:
    ready = condition(before, "Ready", "False", "InvalidSpec", mistake, now)
    return with_condition({**before, "observedGeneration": generation}, "Ready", ready)


def with_condition(status: Json, kind: str, new: Json | None) -> Json:
    conditions = [other for other in status.get("conditions", ()) if other["type"] != kind]
    if new is not None:
        conditions.append({**new, "observedGeneration": status["observedGeneration"]})
    return {**status, "conditions": sorted(conditions, key=lambda entry: entry["type"])}


def describe(status: Json) -> str:
    parts = [f"{name} at {version}" for name, version in status["resolved"].items()]
    parts += (f"{name} unavailable" for name in status["unavailable"])
    parts += (f"feature {name}" for name in status["activeFeatures"])
    return ", ".join(parts) or "nothing is watched"


def describe_change(before: Json, after: Json) -> str:
    old, new = before.get("resolved", {}), after["resolved"]
    parts = [
        f"{name}: {old.get(name, 'unavailable')} -> {new.get(name, 'unavailable')}"
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]
    was, now = set(before.get("activeFeatures", ())), set(after["activeFeatures"])
    parts += (f"feature {name} {'on' if name in now else 'off'}" for name in sorted(was ^ now))
    return "; ".join(parts) or "the watched resources changed"
