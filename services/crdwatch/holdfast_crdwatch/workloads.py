"""Workloads that ask to be restarted, and the pure decision whether to do it."""

import enum
from datetime import datetime
from typing import NamedTuple

from holdfast_common.kube.objects import Json, Resource, annotations_of

KINDS = [
    Resource("apps/v1", f"{kind.lower()}s", kind)
    for kind in ("Deployment", "StatefulSet", "DaemonSet")
]

RESTART_ON = "holdfast.dev/restart-on"
# Our memory is on the workload, and is written in the same request as the restart.
SEEN = "holdfast.dev/seen-resolution"
RESTARTED_AT = "holdfast.dev/restarted-at"


class Subscription(NamedTuple):
    """The APIWatch that a workload follows, and what we last wrote on the workload."""

    api_watch: str
    seen: str
    restarted_at: str


class Step(enum.Enum):
    """What to do with a workload that follows an APIWatch."""

    NOTHING = enum.auto()
    #: Restart it only if its Pods are older than a CRD.
    FIRST = enum.auto()
    RESTART = enum.auto()
    #: `kubectl rollout undo` has brought an old mark back, and starts new Pods by itself.
    REMARK = enum.auto()


def read_subscription(workload: Json) -> Subscription | None:
    annotations = annotations_of(workload)
    if not (name := annotations.get(RESTART_ON, "").strip()):
        return None
    return Subscription(name, annotations.get(SEEN, ""), annotations.get(RESTARTED_AT, ""))


def mark(api_watch: str, digest: str) -> str:
    return f"{api_watch}@{digest}"


def next_step(subscription: Subscription, digest: str, followed: str) -> Step:
    """Decide what to do. `followed` is the last current mark that the workload was seen with."""
    current = mark(subscription.api_watch, digest)
    if current in (subscription.seen, followed):
        return Step.NOTHING if current == subscription.seen else Step.REMARK
    known = subscription.seen.startswith(mark(subscription.api_watch, ""))
    return Step.RESTART if known else Step.FIRST


def cooldown_left(subscription: Subscription, cooldown: float, now: datetime) -> float:
    try:
        elapsed = (now - datetime.fromisoformat(subscription.restarted_at)).total_seconds()
    except (ValueError, TypeError):
        return 0.0
    # A time far ahead is a wrong clock or an edit, and must not block restarts until then.
    return max(cooldown - elapsed, 0.0) if elapsed > -cooldown else 0.0


def selector_text(selector: Json) -> str:
    """Turn a LabelSelector, which the API server has validated, into a query."""
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    terms = [f"{name}={value}" for name, value in (selector.get("matchLabels") or {}).items()]
    for expression in selector.get("matchExpressions") or ():
        terms.append(
            forms[expression["operator"]].format(
                expression["key"], ",".join(expression.get("values") or ())
            )
        )
    return ",".join(terms)
