"""Whether a lost status or revision, or a missing file, ever passed for a fresh start."""

import itertools
import re

from tests.chaos.checks.record import CONFIG_MAPS, DEPLOYED, SECRETS
from tests.chaos.checks.store import payload, status_of
from tests.chaos.history import is_active
from tests.chaos.violations import Breach, Violation
from tests.chaos.workload.vaults import INCOMPLETE, VAULTS, Vaults


def violations(record):
    vaults = record.within(Vaults.namespace)
    for vault in VAULTS:
        yield from changed_passwords(vaults, vault)
        yield from _install_hooks(vaults, vault)
        yield from _delete_hooks(vaults, vault)
        yield from _incomplete_renders(vaults, vault)


def changed_passwords(record, name):
    """Its main claim is there all along, so its first password has to stay for ever."""
    written = [each for each in record.life(SECRETS, name) if each.after]
    for before, change in itertools.pairwise(written):
        if payload(change.after) != payload(before.after):
            yield Violation(Breach.VALUE_LOST, str(change))


def _created(record, name):
    return [each for each in record.life(CONFIG_MAPS, name) if each.before is None]


def _install_hooks(record, vault):
    life = record.life(DEPLOYED, vault)
    ready = next((each for each in life if status_of(each.after).get("state") == "Ready"), None)
    for change in _created(record, f"{vault}-install"):
        if ready and change.revision > ready.revision:
            yield Violation(Breach.HOOK_RERUN, str(change))


def _delete_hooks(record, vault):
    runs, began = [each.revision for each in _created(record, f"{vault}-farewell")], 0
    for change in record.life(DEPLOYED, vault):
        began = change.revision if is_active(change.before) else began
        if change.after is not None:
            continue
        if change.before["metadata"]["uid"] in record.deeds.wiped_uids:
            record.counts["restores from a backup"] += 1
        elif any(began < each < change.revision for each in runs):
            record.counts["delete hooks"] += 1
        else:
            yield Violation(Breach.HOOK_SKIPPED, str(change))


def _incomplete_renders(record, vault):
    for change in record.life(CONFIG_MAPS, vault):
        if change.after and payload(change.after)["v"].startswith(INCOMPLETE):
            yield Violation(Breach.INCOMPLETE_APPLIED, str(change))
    for change in record.life(CONFIG_MAPS, f"{vault}-extra"):
        owner = record.object_at(DEPLOYED, vault, change.revision)
        if record.is_services_deletion(change) and is_active(owner):
            yield Violation(Breach.INCOMPLETE_APPLIED, f"{change} was pruned")
    refused = {
        status["lastAttemptedRevision"]
        for status in (status_of(each.after) for each in record.life(DEPLOYED, vault))
        if re.search("leads nowhere|values-prod", str(status.get("conditions")))
    }
    record.counts["incomplete renders refused"] += len(refused)
