"""Whether a commit went on only once its dependency or its earlier waves were Ready at it."""

from tests.chaos.checks.record import DEPLOYED
from tests.chaos.checks.store import running_in, status_of
from tests.chaos.violations import Breach, Violation
from tests.chaos.workload.stages import WAVES, Stages
from tests.chaos.workload.tree import BASE, TOP, Tree

_WAVE_OF = {f"shop-{name}": at for at, wave in enumerate(WAVES) for name in wave}


def violations(record):
    return [*_dependencies(record.within(Tree.namespace)), *_waves(record.within(Stages.namespace))]


def ready_commit(component):
    """The commit that it is Ready at with its present spec, if any."""
    status = status_of(component)
    if status.get("state") != "Ready":
        return None
    is_current = status["observedGeneration"] == component["metadata"]["generation"]
    return status["lastAppliedRevision"].rpartition(":")[2] if is_current else None


def _dependencies(record):
    proved = set()
    for change in record.of(DEPLOYED):
        if change.name == BASE:
            proved.add(ready_commit(change.after))
        elif change.name == TOP and running_in(change.after) != running_in(change.before):
            record.counts["revisions after a dependency"] += 1
            if change.after["status"]["lastAttemptedRevision"].rpartition(":")[2] not in proved:
                yield Violation(Breach.DEPENDENCY_SKIPPED, str(change))


def _pin_of(member):
    return member and member["spec"]["sourceRef"]["git"]["commit"]


def _waves(record):
    proved = set()
    for change in record.of(DEPLOYED):
        proved.add((change.name, ready_commit(change.after)))
        if (commit := _pin_of(change.after)) in (None, _pin_of(change.before)):
            continue
        earlier = [name for name, wave in _WAVE_OF.items() if wave < _WAVE_OF[change.name]]
        record.counts["members after a wave"] += bool(earlier)
        if lacking := [name for name in earlier if (name, commit) not in proved]:
            yield Violation(Breach.WAVE_SKIPPED, f"{change} got {commit} before {lacking}")
