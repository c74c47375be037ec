"""Run the services under faults, and check their history. Then show that the check can fail."""

import argparse
import collections
import shutil
import sys
import tempfile
import time
from pathlib import Path

from rich.progress import Progress

from tests.chaos.faults import WEIGHTS
from tests.chaos.mutants import MUTANTS
from tests.chaos.run import PACE, Plan, run
from tests.chaos.violations import Breach
from tests.chaos.workload.crew import ACTORS
from tests.support.arguments import positive

_TRIES_FOR_A_MUTANT = 4
_MUST_BE_CHECKED = (
    *("releases", "collections", "parents restored", "prunes", "pins", "foreign finalizers"),
    *("BlueprintVersions removed", "watches that expired", "applied objects", "approvals"),
    *("forged revisions", "passwords generated", "passwords kept by a later revision"),
    *("rollbacks after a failure", "rollbacks by hand", "retries that were asked for"),
    *("objects kept while in use", "releases by rules", "kinds that a rule gave up"),
    *("recreations under Deletions", "claims deleted with consent", "moves", "delete hooks"),
    *("restores from a backup", "incomplete renders refused", "revisions after a dependency"),
    *("members after a wave", "volumes kept", "namespaces restored", "deletions in the bin"),
)


def _run(plan, is_as_expected):
    """Keeps the logs and the history of a run that is not."""
    folder, began = Path(tempfile.mkdtemp(prefix="holdfast-chaos-")), time.monotonic()
    title = f"{plan.mutant or 'seed'} {plan.seed}"
    with Progress(transient=True) as progress:
        task = progress.add_task(title, total=plan.operations)
        report = run(plan, folder, lambda done: progress.update(task, completed=done))
    print(
        f"{title}: {report.operations} operations, {report.faults.total()} faults, "
        f"{report.settled_in:.0f}s to settle, {time.monotonic() - began:.0f}s in all, "
        f"{len(report.violations)} violations"
    )
    if is_as_expected(report.violations):
        shutil.rmtree(folder)
    else:
        print(*(f"  {kind}: {detail}\n" for kind, detail in report.violations), sep="", end="")
        print(f"  The logs are in {folder}")
    return report


def _plan_for(name, seed):
    """Only the actors and faults that can show it, and only until they have."""
    mutant = MUTANTS[name]
    pace = 1.5 * PACE * sum(ACTORS[each].share for each in mutant.actors)
    # A service that is whole settles within a second or two if there was no fault.
    at_the_end = any(each.shows_at_the_end for each in mutant.breaches)
    seconds = 12 if at_the_end else 90
    return Plan(
        seed,
        operations=round(seconds * pace),
        faults=seconds // mutant.between_faults if mutant.faults else 0,
        pace=pace,
        actors=mutant.actors,
        kinds_of_fault=mutant.faults,
        watched=mutant.watched,
        time_to_settle=10.0,
        mutant=name,
        looks_for=frozenset() if at_the_end else mutant.breaches,
    )


def _is_caught(name):
    missing = set(wanted := MUTANTS[name].breaches)

    def is_sound(violations):
        """A patch that no longer fits the code must not pass for a catch."""
        return Breach.CRASH in wanted or all(each.kind != Breach.CRASH for each in violations)

    for seed in range(1, _TRIES_FOR_A_MUTANT + 1):
        if not is_sound(violations := _run(_plan_for(name, seed), is_sound).violations):
            break
        for kind, detail in violations:
            if kind in missing:
                print(f"  caught, {kind}: {detail[:200]}")
                missing.remove(kind)
        if not missing:
            return True
    print(f"  NOT CAUGHT: {', '.join(missing)}")
    return False


def _sum_up(reports):
    """Returns whether every fault and every check has had its turn."""
    absent = []
    operations, faults = (
        sum(each.operations for each in reports),
        sum(each.faults.total() for each in reports),
    )
    print(f"In all: {operations} operations, {faults} faults")
    for title, field, wanted in (
        ("Faults", "faults", WEIGHTS),
        ("Checked", "counts", _MUST_BE_CHECKED),
    ):
        total = sum((getattr(each, field) for each in reports), collections.Counter())
        print(f"{title}: {', '.join(f'{count} {name}' for name, count in total.most_common())}")
        absent += [each for each in wanted if not total[each]]
    if absent:
        print(f"Too short to prove anything about: {', '.join(absent)}")
    return not absent


def main():
    parser = argparse.ArgumentParser("make chaos ARGS=", description=__doc__)
    parser.add_argument("--only", choices=["seeds", "mutants"], help="by default both")
    parser.add_argument("--seeds", type=int, nargs="*", default=list(range(1, 11)))
    parser.add_argument("--operations", type=positive(int), default=5000, help="for each seed")
    parser.add_argument("--faults", type=positive(int), default=100, help="for each seed")
    parser.add_argument(
        "--mutants",
        nargs="*",
        choices=MUTANTS,
        default=list(MUTANTS),
        metavar="NAME",
        help=f"by default all: {', '.join(MUTANTS)}",
    )
    given = parser.parse_args()
    seeds = [] if given.only == "mutants" else given.seeds
    mutants = [] if given.only == "seeds" else given.mutants
    if not seeds and not mutants:
        parser.error("there is nothing to do without seeds and mutants")
    sys.stdout.reconfigure(line_buffering=True)
    plans = (Plan(seed, given.operations, given.faults) for seed in seeds)
    reports = [_run(each, lambda violations: not violations) for each in plans]
    whole = not reports or _sum_up(reports)
    if escaped := [each for each in mutants if not _is_caught(each)]:
        print(f"Not caught: {', '.join(escaped)}")
    return 0 if whole and not escaped and not any(each.violations for each in reports) else 1


sys.exit(main())
