"""`status.conditions`."""

from datetime import UTC, datetime

from holdfast_common.kube.objects import Json

_LONGEST_MESSAGE = 4096


def timestamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC).isoformat()[:19]}Z"


def find_condition(status: Json, kind: str) -> Json | None:
    conditions = status.get("conditions")
    listed = conditions if isinstance(conditions, list) else ()
    return next(
        (item for item in listed if isinstance(item, dict) and item.get("type") == kind), None
    )


def condition(
    before: Json, kind: str, state: str, reason: str, message: str, now: datetime
) -> Json:
    """Build a condition whose lastTransitionTime moves only if its state is not `before`'s."""
    old = find_condition(before, kind) or {}
    since = old.get("lastTransitionTime") if old.get("status") == state else None
    return {
        "type": kind,
        "status": state,
        "reason": reason,
        "message": message[:_LONGEST_MESSAGE],
        "lastTransitionTime": since or timestamp(now),
    }
