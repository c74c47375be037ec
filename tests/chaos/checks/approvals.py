"""Whether each revision that needed an approval had one, for the content that was shown."""

from tests.chaos.violations import Breach, Violation
from tests.chaos.workload.shops import APPROVE


def violations(record, store):
    """That a number stands for the content of its plan is a check of its own."""
    for switches in store.switches.values():
        for switch in switches:
            if switch.goes_back or not _needs_approval(store, switch):
                continue
            if store.was_annotated(switch.change, APPROVE, switch.new.number):
                record.counts["approvals"] += 1
            else:
                yield Violation(Breach.UNAPPROVED, f"{switch.change} runs {switch.new}")


def _needs_approval(store, switch):
    policy = switch.change.after["spec"].get("approvalPolicy")
    old, new = (store.contents.get(each and each.digest, {}) for each in (switch.old, switch.new))
    # Dropping an object that was never created, or was refused, deletes nothing.
    listed = switch.change.before.get("status", {}).get("inventory", ())
    unborn = {(each["kind"], each["name"]) for each in listed if not each.get("lastAppliedAt")}
    dropped = old.keys() - new.keys() - unborn
    return old != new if policy == "Manual" else policy == "Deletions" and dropped
