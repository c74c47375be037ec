"""The annotations by which one object chooses how it is applied."""

import re
from dataclasses import dataclass

from holdfast_common.config.durations import parse_duration
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.names import (
    DELETE_FAILED,
    HELM_HOOK,
    IGNORE_FIELDS,
    OPERATOR,
    PAUSED,
)
from holdfast_component_reconciler.api.spec import Spec
from holdfast_component_reconciler.health.kstatus import parse_hints
from holdfast_component_reconciler.ssa.paths import parse_paths

_POLICIES = {
    "adoption": ("Never", "IfUnowned", "Always"),
    "reconcile": ("OnObjectChange", "OnObjectOrComponentChange", "Once"),
    "update": ("Default", "Recreate", "Replace", "SsaMerge", "SsaOverride"),
    "delete": ("Default", "Delete", "Orphan", "OrphanOnApply", "OrphanOnDelete"),
}


@dataclass(frozen=True)
class Options:
    """One object's policies and orders, from its annotations or else from its Component."""

    adoption_policy: str
    reconcile_policy: str
    update_policy: str
    delete_policy: str
    apply_order: int
    delete_order: int
    purge_order: int | None
    # The interval in seconds, or zero to use the Component's.
    reapply_interval: float
    #: It is a chart's hook.
    hook: bool
    #: It is a Job or Pod that is deleted once it has failed.
    delete_failed: bool


def read_options(annotations: Json, spec: Spec, implied: Json | None = None) -> Options:
    """Read an object's options from its annotations, or raise ValueError.

    The `implied` policies come before those of the spec.
    """

    def policy(name: str, default: str) -> str:
        if not (given := annotations.get(f"{OPERATOR}/{name}-policy")):
            return str((implied or {}).get(name, default))
        for known in _POLICIES[name]:
            if known.lower() == given.replace("-", "").lower():
                return default if known == "Default" else known
        choices = ", ".join(
            re.sub(r"\B([A-Z])", r"-\1", choice).lower() for choice in _POLICIES[name]
        )
        raise ValueError(f"{name}-policy is {given!r}, not one of {choices}")

    parse_hints(annotations)
    parse_paths(annotations.get(IGNORE_FIELDS, ""))
    for switch in (PAUSED, DELETE_FAILED):
        if annotations.get(switch, "false") not in ("true", "false"):
            raise ValueError(f'{switch} must be "true" or "false"')
    interval = annotations.get(f"{OPERATOR}/reapply-interval") or "0"
    try:
        reapply = parse_duration(interval)
    except ValueError:  # its message has cut the text, which has to be masked first
        raise ValueError(
            f"reapply-interval: {interval!r} is not a duration such as 90s or 1h30m"
        ) from None
    return Options(
        policy("adoption", spec.adoption_policy),
        policy("reconcile", "OnObjectChange"),
        policy("update", spec.update_policy),
        policy("delete", spec.delete_policy),
        read_order(annotations, "apply") or 0,
        read_order(annotations, "delete") or 0,
        read_order(annotations, "purge"),
        max(reapply, 0),
        HELM_HOOK in annotations and f"{OPERATOR}/apply-order" in annotations,
        annotations.get(DELETE_FAILED) == "true",
    )


def read_order(annotations: Json, name: str) -> int | None:
    if not (given := annotations.get(f"{OPERATOR}/{name}-order")):
        return None
    if not re.fullmatch(r"[-+]?[0-9]{1,5}", given) or not -32768 <= int(given) <= 32767:
        raise ValueError(f"{name}-order is {given!r}, not a whole number from -32768 to 32767")
    return int(given)
