"""The checker's rules, by the names of their breaches."""

import enum
from typing import NamedTuple


class Breach(enum.StrEnum):
    COLLECTED_IN_USE = "Component collected in use"
    REGISTRY_RELEASED = "Registry released in use"
    BLUEPRINT_RELEASED = "Blueprint released in use"
    VERSION_REMOVED = "BlueprintVersion removed in use"
    NOT_OURS = "not ours to delete"
    STRIPPED = "stripped, not collected"
    ORPHANED = "version orphaned"
    FINALIZER_LOST = "foreign finalizer lost"
    FINALIZER_BACK = "foreign finalizer brought back"
    FOREIGN_TAKEN = "foreign object taken"
    FOREIGN_PRUNED = "foreign object pruned"
    LATE_WRITE = "late write"
    PIN_LEFT = "pin left"
    FALSE_READY = "false Ready"
    EARLY_TIMEOUT = "early Timeout"
    UNNAMED_APPLIED = "applied another than the status names"
    UNSTORED = "unstored revision applied"
    NOT_RUNNING = "applied what the running revision lacks"
    UNAPPROVED = "unapproved revision applied"
    UNAPPROVED_RECREATION = "recreated without approval"
    NUMBER_REUSED = "number reused"
    PASSWORD_CHANGED = "password changed"
    RETRIED = "failed revision retried"
    WRONG_ROLLBACK = "rollback without cause"
    PRUNED_IN_USE = "pruned in use"
    COVERED_RELEASED = "released under its rule"
    OUTLIVED_RULE = "finalizer outlived its rule"
    DATA_DELETED = "data deleted without consent"
    VALUE_LOST = "generated value lost"
    HOOK_RERUN = "install hook run again"
    HOOK_SKIPPED = "delete hook skipped"
    INCOMPLETE_APPLIED = "incomplete render applied"
    DEPENDENCY_SKIPPED = "deployed ahead of its dependency"
    WAVE_SKIPPED = "deployed ahead of its wave"
    LOST_IN_MOVE = "deleted while it moved"
    VOLUME_LOST = "volume reclaimed"
    NOT_RESTORED = "not restored"
    CRASH = "crash"
    # The rest are judged once the services have had time to settle.
    UNSETTLED_PROTECTION = "protection unsettled"
    BINDING_STUCK = "binding stuck"
    UNSETTLED_BLUEPRINT = "Blueprint unsettled"
    UNSETTLED_RULE = "rule unsettled"
    BEHIND = "Component behind"
    DRIFT = "drift left"
    LEAK = "leaked or missing"
    UNSETTLED_STORE = "store unsettled"
    UNRECORDED = "deletion not in the bin"
    UNTOLD = "state not told"
    UNHEALTHY = "unhealthy"
    STALE_WATCH = "APIWatch stale"

    @property
    def shows_at_the_end(self):
        order = list(Breach)
        return order.index(self) > order.index(Breach.CRASH)


class Violation(NamedTuple):
    kind: Breach
    detail: str
