"""Whether data went only on someone's word, and what moved between Components stayed."""

from tests.chaos.checks.record import CLAIMS, CONFIG_MAPS, DEPLOYED
from tests.chaos.checks.store import status_of
from tests.chaos.history import annotations
from tests.chaos.violations import Breach, Violation
from tests.chaos.workload.tree import CARGO, Tree
from tests.chaos.workload.vaults import DELETE_DATA, Vaults


def violations(record):
    return [*_claims(record.within(Vaults.namespace)), *_moves(record.within(Tree.namespace))]


def _claims(record):
    confirmed = set()
    for change in record.of(DEPLOYED, CLAIMS):
        if change.resource == DEPLOYED:
            number, _, uid = annotations(change.after).get(DELETE_DATA, "").partition(":")
            if number == str(status_of(change.after).get("revision")):
                confirmed.add(uid)
        elif record.is_services_deletion(change) and change.before["status"]["phase"] == "Bound":
            if change.before["metadata"]["uid"] in confirmed:
                record.counts["claims deleted with consent"] += 1
            else:
                yield Violation(Breach.DATA_DELETED, str(change))


def _moves(record):
    for change in (each for each in record.of(CONFIG_MAPS, CLAIMS) if each.name in CARGO):
        if record.is_services_deletion(change):
            yield Violation(Breach.LOST_IN_MOVE, str(change))
        elif change.before and change.after:
            old, new = (each["metadata"].get("labels") for each in (change.before, change.after))
            record.counts["moves"] += old != new
