"""Keeping a finished Job until its end is in the inventory, however short its time to live.

A Job that vanished unseen might have failed or succeeded, so it could only be run again.
"""

from holdfast_common.kube.objects import Json

TTL = "ttlSecondsAfterFinished"
# This replaces a shorter time to live. It is finite, in case the service never comes back.
_SAFE_TTL = 7 * 24 * 3600


def ttl_of(obj: Json) -> int | None:
    """Return a Job's time to live, or None for a Job that stays and for any other kind."""
    is_job = (obj["apiVersion"], obj["kind"]) == ("batch/v1", "Job")
    ttl = obj["spec"].get(TTL) if is_job and isinstance(obj.get("spec"), dict) else None
    return ttl if isinstance(ttl, int) else None


def is_withheld(wanted: Json, live: Json | None) -> bool:
    """Tell whether the manifest's time to live is one that the live Job must not have yet."""
    ttl = ttl_of(wanted)
    return ttl is not None and 0 <= ttl < _SAFE_TTL and (live is None or ttl_of(live) != ttl)


def with_safe_ttl(wanted: Json, live: Json | None) -> Json:
    if not is_withheld(wanted, live):
        return wanted
    return {**wanted, "spec": {**wanted["spec"], TTL: _SAFE_TTL}}
