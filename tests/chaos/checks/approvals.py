"""Whether each revision that needed an approval had one, for the content that was shown."""

from tests.chaos.checks.record import CONFIG_MAPS, DEPLOYED
from tests.chaos.history import is_active
from tests.chaos.violations import Breach, Violation
from tests.chaos.workload.shops import APPROVE


def violations(record, store):
    return [*_switches(record, store), *_recreations(record, store)]


def _recreations(record, store):
    """What takes the place of a recreated object must be from an approval or a rollback."""
    for change in record.of(CONFIG_MAPS):
        if not change.name.endswith("-token") or not record.is_services_deletion(change):
            continue
        component = record.object_at(DEPLOYED, change.name.removesuffix("-token"), change.revision)
        if not is_active(component) or component["spec"].get("approvalPolicy") != "Deletions":
            continue
        record.counts["recreations under Deletions"] += 1
        switches = store.switches[component["metadata"]["uid"]]
        earlier = [each for each in switches if each.change.revision < change.revision]
        tokens = [store.contents[e.new.digest]["ConfigMap", change.name] for e in earlier]
        if not any(
            each.goes_back or store.was_annotated(each.change, APPROVE, each.new.number)
            for each, token in zip(earlier, tokens, strict=True)
            if token == tokens[-1]
        ):
            yield Violation(Breach.UNAPPROVED_RECREATION, str(change))


def _switches(record, store):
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
