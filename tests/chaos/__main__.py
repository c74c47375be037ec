"""Run the services under faults, and check their history. Then show that the check can fail."""

import argparse
import collections
import shutil
import sys
import tempfile
from pathlib import Path

from rich.progress import Progress

from tests.chaos.faults import WEIGHTS
from tests.chaos.mutants import MUTANTS
from tests.chaos.run import run
from tests.support.arguments import positive

_TRIES_FOR_A_MUTANT = 4
_MUST_BE_CHECKED = (
    *("releases", "collections", "parents restored", "prunes", "pins", "foreign finalizers"),
    *("BlueprintVersions removed", "watches that expired"),
)


def _run(seed, operations, faults, mutant=None):
    folder = Path(tempfile.mkdtemp(prefix="holdfast-chaos-"))
    with Progress(transient=True) as progress:
        task = progress.add_task(f"{mutant or 'seed'} {seed}", total=operations)
        report = run(
            seed,
            operations,
            faults,
            folder,
            mutant,
            lambda done, _: progress.update(task, completed=done),
        )
    print(
        f"{mutant or 'seed'} {seed}: {report.operations} operations, "
        f"{report.faults.total()} faults, {report.settled_in:.0f}s to settle, "
        f"{len(report.violations)} violations"
    )
    if report.violations and not mutant:
        print(*(f"  {kind}: {detail}" for kind, detail in report.violations), sep="\n")
        print(f"  The logs and the history are in {folder}")
    else:
        shutil.rmtree(folder)
    return report


def _is_caught(mutant):
    for seed in range(1, _TRIES_FOR_A_MUTANT + 1):
        violations = _run(seed, 800, 12, mutant).violations
        if found := [each for each in violations if each.kind == MUTANTS[mutant][1]]:
            print(f"  caught {len(found)} times, such as {found[0].kind}: {found[0].detail}")
            return True
    print("  NOT CAUGHT")
    return False


def _sum_up(reports):
    """Returns whether every fault and every check has had its turn."""
    absent = []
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
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3, 4, 5])
    parser.add_argument("--operations", type=positive(int), default=2000, help="for each seed")
    parser.add_argument("--faults", type=positive(int), default=40, help="for each seed")
    parser.add_argument("--mutants", nargs="*", choices=MUTANTS, default=list(MUTANTS))
    given = parser.parse_args()
    if not given.seeds and not given.mutants:
        parser.error("there is nothing to do without seeds and mutants")
    sys.stdout.reconfigure(line_buffering=True)
    reports = [_run(seed, given.operations, given.faults) for seed in given.seeds]
    whole = not reports or _sum_up(reports)
    caught = [_is_caught(each) for each in given.mutants]
    return 0 if whole and all(caught) and not any(each.violations for each in reports) else 1


sys.exit(main())
