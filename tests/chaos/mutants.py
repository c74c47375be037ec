"""A service with one safeguard taken out, to show that the checker notices."""

import asyncio
import dataclasses
import importlib
import math
import os
import sys
from typing import NamedTuple

from holdfast_common import Key
from holdfast_common.kube.objects import SECRETS, entry_of
from holdfast_common.kube.parts import part_of
from holdfast_common.protection.decision import Verdict
from holdfast_common.protection.live_referrers import Count
from holdfast_common.protection.shared_reads import Answer
from holdfast_component_reconciler.api.revision import Blob
from holdfast_component_reconciler.health.kstatus import CURRENT, Health
from holdfast_component_reconciler.revisions.secrets import _stem
from tests.chaos.faults import WATCHED
from tests.chaos.patching import answering, around, instead
from tests.chaos.violations import Breach

_PROTECTION, _RUNTIME = "holdfast_common.protection", "holdfast_common.runtime"
_RULES, _RECONCILER = "holdfast_registry_protection.rule_objects", "holdfast_component_reconciler"
_BIN, _CHOSEN = "holdfast_recycle_bin", "CHAOS_MUTANT"
_STALLS = ("stalled watch",)


class Mutant(NamedTuple):
    #: It must cause all of these.
    breaches: frozenset
    #: The parts of the workload and the kinds of fault that it takes.
    actors: list
    patches: tuple
    faults: tuple
    between_faults: int
    watched: tuple


def _mutant(breaches, actors, *patches, faults=(), between_faults=2, watched=WATCHED):
    several = breaches if isinstance(breaches, list) else [breaches]
    return Mutant(frozenset(several), actors.split(), patches, faults, between_faults, watched)


def _deciding(wrong):
    """`wrong` gets the facts and the right verdict, and gives another or None."""

    def decide(original, facts):
        return wrong(facts, right := original(facts)) or right

    return around(f"{_PROTECTION}.reconciler:decide", decide)


def _turning(right, wrong):
    return _deciding(lambda _, verdict: verdict is right and wrong)


def _collect_unprotected(facts, _):
    unused = facts.complete and not (facts.held or facts.has_finalizer or facts.terminating)
    return facts.collects and unused and Verdict.COLLECT


async def _write_unguarded(client, resource, entry, names):
    patch = {"metadata": {"finalizers": names}}
    return entry_of(await client.merge_patch(resource, entry.key, patch), entry.fields)


async def _renew_for_ever(elector):
    while True:
        await asyncio.sleep(elector._timing.retry_period)
        await elector._attempt()


def _deadline_in_a_second(deadline, status, timing):
    return deadline(status, dataclasses.replace(timing, timeout=1.0))


def _name_the_first_attempt(attempt, status, artifact):
    digest = status.last_attempted_digest or artifact.digest
    return attempt(status, artifact).changed(last_attempted_digest=digest)


async def _read_unchecked(secrets, component, digest):
    key = Key(component.namespace, f"{_stem(component, digest)}.0")
    secret = await secrets._client.find(SECRETS, key)
    return secret and Blob(digest, part_of(secret))


async def _number_all_alike(revise, *given):
    return dataclasses.replace(await revise(*given), number=1)


def _hold_the_oldest(choose, situation):
    oldest = situation.held_revision and situation.status.history[-1].revision
    return choose(dataclasses.replace(situation, held_revision=oldest))


def _without_the_commit(require_ready, component, inputs, *rest):
    return require_ready(component, dataclasses.replace(inputs, pinned=True), *rest)


def _ready_unless_failed(membership_of, obj, status, ready):
    return membership_of(obj, status, ready=status.state in ("Ready", "Processing"))


def _without_data(encode, obj):
    return encode({**obj, "data": None} if obj and obj["kind"] == "ConfigMap" else obj)


def _never_retaining(next_step, *given, **named):
    step = next_step(*given, **named)
    return type(step).REMOVE_FINALIZER if step.name == "RETAIN_VOLUME" else step


def _with_this_mutant(start, workers, programs, preload):
    """A worker process then loads this module, and with it the patches."""
    start(workers, programs, [*preload, "tests.chaos.mutants"])


async def _crash(*_):
    raise RuntimeError


_NO_LIVE_COUNT = answering(
    f"{_PROTECTION}.reconciler:Reconciler._confirm_unused", Answer(Count([]), math.inf)
)
MUTANTS = {
    "no-live-count": _mutant(
        [Breach.COLLECTED_IN_USE, Breach.REGISTRY_RELEASED], "solar", _NO_LIVE_COUNT, faults=_STALLS
    ),
    "collects-unprotected": _mutant(Breach.NOT_OURS, "solar", _deciding(_collect_unprotected)),
    "strips": _mutant(Breach.STRIPPED, "solar", _turning(Verdict.COLLECT, Verdict.RELEASE)),
    "no-restore": _mutant(
        Breach.ORPHANED, "solar", answering(f"{_PROTECTION}.collector:Collector._restore")
    ),
    "no-guard": _mutant(
        [Breach.FINALIZER_LOST, Breach.FINALIZER_BACK],
        "solar",
        instead("holdfast_common.finalizers:_write", _write_unguarded),
        faults=(*_STALLS, "slow write"),
    ),
    "no-deadline": _mutant(
        Breach.LATE_WRITE,
        "apps",
        instead(f"{_RUNTIME}.election:Elector._keep_renewing", _renew_for_ever),
        instead(
            f"{_RUNTIME}.election:Elector.leading", property(lambda e: e._deadline > -math.inf)
        ),
        faults=("SIGSTOP",),
        between_faults=10,  # or it would be stopped again before it could write
    ),
    "blueprint-sees-no-versions": _mutant(
        Breach.BLUEPRINT_RELEASED,
        "apps",
        answering(f"{_RECONCILER}.controllers.blueprints:_stem_of", Key("", "none")),
    ),
    "version-sees-no-users": _mutant(
        Breach.VERSION_REMOVED,
        "apps",
        answering(f"{_RECONCILER}.controllers.summary:version_of"),
        instead(f"{_RECONCILER}.controllers.blueprints:_TIME_TO_BE_NAMED", 0.0),
    ),
    "adopts-all": _mutant(
        Breach.FOREIGN_TAKEN, "apps", answering(f"{_RECONCILER}.apply.adoption:_require_adoptable")
    ),
    "owns-all": _mutant(
        Breach.FOREIGN_PRUNED,
        "apps",
        answering(f"{_RECONCILER}.prune.inspector:Inspector.owns", True),
    ),
    "no-pin": _mutant(Breach.PIN_LEFT, "apps", answering(f"{_RECONCILER}.status.lifecycle:pin")),
    "always-ready": _mutant(
        Breach.FALSE_READY, "apps", answering(f"{_RECONCILER}.health.kstatus:_assess", CURRENT)
    ),
    "short-countdown": _mutant(
        Breach.EARLY_TIMEOUT,
        "apps",
        around(f"{_RECONCILER}.status.lifecycle:deadline", _deadline_in_a_second),
    ),
    "stale-attempt": _mutant(
        Breach.UNNAMED_APPLIED,
        "apps",
        around(f"{_RECONCILER}.status.lifecycle:attempt", _name_the_first_attempt),
    ),
    "no-store": _mutant(
        Breach.UNSTORED,
        "apps",
        answering(f"{_RECONCILER}.revisions.store:RevisionStore._write", ""),
    ),
    "no-digest-check": _mutant(
        Breach.NOT_RUNNING,
        "shops",
        instead(f"{_RECONCILER}.revisions.secrets:BlobSecrets.read", _read_unchecked),
        answering(f"{_RECONCILER}.revisions.blobs:BlobCache.find"),
    ),
    "no-approval": _mutant(
        Breach.UNAPPROVED,
        "shops",
        answering(f"{_RECONCILER}.reconcile.steps:may_need_approval", False),
    ),
    "plans-no-deletions": _mutant(
        Breach.UNAPPROVED, "shops", answering(f"{_RECONCILER}.plan.approval:_rows_of_removals", ())
    ),
    "one-number": _mutant(
        Breach.NUMBER_REUSED,
        "apps",
        around(f"{_RECONCILER}.revisions.loader:RevisionLoader.revise", _number_all_alike),
    ),
    "always-renders": _mutant(
        Breach.PASSWORD_CHANGED,
        "shops",
        answering(f"{_RECONCILER}.revisions.loader:RevisionLoader.holds", False),
    ),
    "no-rejection": _mutant(
        Breach.RETRIED,
        "shops",
        answering(f"{_RECONCILER}.revisions.loader:RevisionLoader.is_rejected", False),
    ),
    "holds-another": _mutant(
        Breach.WRONG_ROLLBACK,
        "shops",
        around(f"{_RECONCILER}.reconcile.reconcile:choose", _hold_the_oldest),
    ),
    "prune-sees-no-users": _mutant(
        Breach.PRUNED_IN_USE, "shops", answering(f"{_RECONCILER}.prune.inspector:holders", [])
    ),
    "rule-without-live-count": _mutant(
        Breach.COVERED_RELEASED, "rules", _NO_LIVE_COUNT, faults=_STALLS
    ),
    "trusts-cached-rule": _mutant(
        Breach.COVERED_RELEASED,
        "rules",
        answering(f"{_RULES}.record:Record.confirm"),
        faults=_STALLS,
        watched=("/protectionrules",),
    ),
    "no-sweep": _mutant(Breach.OUTLIVED_RULE, "rules", answering(f"{_RULES}.record:sweep", 0)),
    "recreates-unasked": _mutant(
        Breach.UNAPPROVED_RECREATION,
        "shops",
        instead(
            f"{_RECONCILER}.plan.approval:Row.destroys", property(lambda r: r.action == "Delete")
        ),
        answering(f"{_RECONCILER}.prune.inspector:_lacks_approval", False),
    ),
    "assumes-consent": _mutant(
        Breach.DATA_DELETED, "vaults", answering(f"{_RECONCILER}.plan.removal:_has_consent", True)
    ),
    "starts-afresh": _mutant(
        [Breach.VALUE_LOST, Breach.HOOK_RERUN],
        "vaults",
        answering(f"{_RECONCILER}.controllers.reconciler:recover"),
        answering(f"{_RECONCILER}.revisions.builder:RevisionBuilder._survivors"),
    ),
    "forgets-hooks": _mutant(
        Breach.HOOK_SKIPPED,
        "vaults",
        answering(f"{_RECONCILER}.reconcile.teardown:Deletion.lacks_hooks", False),
        answering(f"{_RECONCILER}.revisions.blobs:BlobCache.find"),
    ),
    "notes-no-gaps": _mutant(
        Breach.INCOMPLETE_APPLIED,
        "vaults",
        answering(f"{_RECONCILER}.gaps:record"),
        around(f"{_RECONCILER}.workers.pool:Workers.__init__", _with_this_mutant),
    ),
    "any-commit-will-do": _mutant(
        Breach.DEPENDENCY_SKIPPED,
        "tree",
        around(f"{_RECONCILER}.inputs.dependencies:require_ready", _without_the_commit),
    ),
    "waits-for-no-wave": _mutant(
        Breach.WAVE_SKIPPED,
        "stages",
        around(f"{_RECONCILER}.controllers.summary:membership_of", _ready_unless_failed),
        answering(f"{_RECONCILER}.sets.waves:Rollout._unproved"),
    ),
    "sees-no-heirs": _mutant(
        Breach.LOST_IN_MOVE,
        "tree",
        answering(f"{_RECONCILER}.prune.inspector:Inspector.heir_of"),
    ),
    "retains-no-volume": _mutant(
        Breach.VOLUME_LOST, "tenants", around(f"{_BIN}.keeper:next_for_claim", _never_retaining)
    ),
    "records-no-data": _mutant(
        Breach.NOT_RESTORED, "tenants", around(f"{_BIN}.store:encode_object", _without_data)
    ),
    "skips-secrets": _mutant(
        Breach.UNRECORDED,
        "tenants",
        instead(f"{_BIN}.watcher:is_noise", lambda resource, _: resource.kind == "Secret"),
    ),
    "sends-nothing": _mutant(
        Breach.UNTOLD, "chat", answering("holdfast_notifier.sending:Sender.post")
    ),
    "crashes": _mutant(
        Breach.CRASH, "apps", instead(f"{_RECONCILER}.revisions.store:RevisionStore.sweep", _crash)
    ),
    "never-releases": _mutant(
        Breach.UNSETTLED_PROTECTION, "solar", _turning(Verdict.RELEASE, Verdict.LEAVE)
    ),
    "forgets-bindings": _mutant(
        Breach.BINDING_STUCK,
        "solar",
        answering(f"{_PROTECTION}.running:RunningRule._referrers_due", []),
    ),
    "forgets-blueprints": _mutant(
        Breach.UNSETTLED_BLUEPRINT,
        "apps",
        answering(f"{_RECONCILER}.controllers.blueprints:BlueprintKeeper._hold"),
    ),
    "never-narrows": _mutant(
        Breach.UNSETTLED_RULE, "rules", _turning(Verdict.OPT_OUT, Verdict.LEAVE)
    ),
    "never-ready": _mutant(
        Breach.BEHIND,
        "apps",
        answering(f"{_RECONCILER}.health.kstatus:_assess", Health("InProgress", "for ever")),
    ),
    "sees-no-edits": _mutant(
        Breach.DRIFT, "apps shops", answering(f"{_RECONCILER}.ssa.drift:edited_fields", [])
    ),
    "never-prunes": _mutant(
        Breach.LEAK, "apps", answering(f"{_RECONCILER}.objects.client:ObjectClient.delete")
    ),
    "keeps-old-revisions": _mutant(
        Breach.UNSETTLED_STORE,
        "shops",
        answering(f"{_RECONCILER}.revisions.secrets:BlobSecrets.sweep"),
    ),
    "always-failing": _mutant(
        Breach.UNHEALTHY, "apps", answering(f"{_RUNTIME}.loop:IterationLoop.problems", ["a fault"])
    ),
    "resolves-nothing": _mutant(
        Breach.STALE_WATCH, "solar", answering("holdfast_crdwatch.resolving:Resolver._reconcile")
    ),
}

if __name__ == "__main__":
    os.environ[_CHOSEN], service, *arguments = sys.argv[1:]
for each in MUTANTS[os.environ[_CHOSEN]].patches if _CHOSEN in os.environ else ():
    each.apply()
if __name__ == "__main__":
    module = importlib.import_module(f"holdfast_{service.replace('-', '_')}.service")
    sys.exit(module.main(arguments))
