"""Judges a run from etcd's history and the proxy's log. It shares no code with the services."""

from tests.chaos.checks import (
    approvals,
    data,
    foreign,
    late_writes,
    lost_state,
    pins,
    proofs,
    protection,
    prunes,
    recycling,
    releases,
    revisions,
    rollbacks,
)
from tests.chaos.checks.store import Store
from tests.chaos.violations import Breach, Violation


def violations(record):
    store = Store(record)
    return [
        *releases.violations(record),
        *foreign.violations(record),
        *late_writes.violations(record),
        *pins.violations(record),
        *revisions.violations(record, store),
        *approvals.violations(record, store),
        *rollbacks.violations(record, store),
        *prunes.violations(record),
        *protection.violations(record),
        *data.violations(record),
        *lost_state.violations(record),
        *proofs.violations(record),
        *recycling.violations(record),
        *(
            Violation(Breach.CRASH, str(each.process.log))
            for each in record.replicas
            if "Traceback" in each.process.output()
        ),
    ]
