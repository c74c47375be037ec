"""The prune limit, and the refusal of an empty render."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.api.bookkeeping import StoredRevision
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import ALLOW_EMPTY, CONFIRM_PRUNE, PRUNE_LIMIT
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.plan import prune_limits
from holdfast_component_reconciler.plan.planner import plan_apply
from tests.unit.component_reconciler.builders import (
    component,
    config_map,
    deployed,
    manifests,
    obj,
)

NOW = datetime(2030, 1, 1, tzinfo=UTC)
TEN = "abcdefghij"


def maps(names, **options):
    return [config_map(each, **options) for each in names]


def after(*revisions):
    """The inventory and the status once these revisions are applied, with no prune done."""
    inventory, status = Inventory(), Status()
    for number, objects in enumerate(revisions, 1):
        for _ in ("the first pass", "a retry"):
            before = prune_limits.objects_before(inventory, status.stored_revision, number)
            stored = StoredRevision(number, "f" * 64, before)
            status = status.changed(revision=number).with_stored_revision(stored, NOW)
            inventory = plan_apply(manifests(*objects), inventory, ()).inventory
            inventory = inventory.updated(e.changed(last_applied_at="then") for e in inventory)
    return inventory, status


def held(limit, *revisions, annotations=None):
    inventory, status = after(*revisions)
    return prune_limits.unconfirmed_prune(
        component(annotations), inventory, prune_limits.PruneLimit(limit), status
    )


@pytest.mark.parametrize(
    ("limit", "later", "share"),
    [
        (0, [TEN], None),
        (0, ["abcdefghi"], "1 of 10"),
        (30, ["abcdefg"], None),
        (29, ["abcdefg"], "3 of 10"),
        (100, ["z"], None),
        (99, ["z"], "10 of 10"),
        (30, ["abcdefklmnopqrst"], "4 of 10"),
        (30, ["abcdefklmnopqrst"] * 3, "4 of 10"),
        (30, ["abcdefklmnopqrst", "abcdefklmnopqrstuvwxyz"], "4 of 10"),
        (30, ["abcdefgh", "abcdef"], "4 of 10"),
        (30, ["ab", TEN], None),
        (30, [TEN + "klmnopqrst", "abcdefklmnopqrst"], None),
        (100, ["klmnopqrst", "z"], None),
    ],
)
def test_the_limit_is_a_share_of_what_was_there_before(limit, later, share):
    why = held(limit, *map(maps, [TEN, *later]))
    assert why.partition(" objects")[0] == (f"pruning {share}" if share else "")


@given(
    st.integers(1, 10), st.integers(0, 100), st.lists(st.integers(0, 12), min_size=1, max_size=3)
)
def test_no_new_objects_dilute_the_limit(dropped, limit, additions):
    later = [
        maps([*TEN[dropped:], *(f"new{at}" for at in range(count))]) for count in sorted(additions)
    ]
    assert bool(held(limit, maps(TEN), *later)) == (10 * dropped > limit)


def test_a_namespace_that_cannot_be_pruned_does_not_freeze_the_count():
    inside = maps("a", namespace="ns")
    inventory, status = after([obj("Namespace", "ns"), *inside], [*inside, *maps("bcdefghi")])
    assert prune_limits.objects_before(inventory, status.stored_revision, 3) == 10


@pytest.mark.parametrize("running", [None, StoredRevision(4)])
def test_without_a_stored_revision_the_whole_inventory_counts(running):
    assert prune_limits.objects_before(deployed(*maps(TEN)), running, 4) == 10


@pytest.mark.parametrize(
    ("policy", "counts"),
    [("orphan", False), ("orphan-on-apply", False), ("orphan-on-delete", True)],
)
def test_only_what_would_be_deleted_counts(policy, counts):
    assert bool(held(0, maps(TEN, delete_policy=policy), maps("z"))) is counts


@pytest.mark.parametrize(
    ("confirmed", "goes"), [("2", True), ("1", False), ("3", False), ("true", False)]
)
def test_a_confirmation_counts_for_its_own_revision(confirmed, goes):
    why = held(30, maps("ab"), maps("a"), annotations={CONFIRM_PRUNE: confirmed})
    refusal = (
        "pruning 1 of 2 objects is over the limit of 30%; "
        "the annotation holdfast.dev/confirm-prune=2 confirms it: ConfigMap home/b"
    )
    assert why == ("" if goes else refusal)


@pytest.mark.parametrize(("given", "limit"), [(None, 70), ("0%", 0), ("30%", 30), ("100%", 100)])
def test_the_annotation_wins_over_the_default(given, limit):
    assert prune_limits.prune_limit(
        component(given and {PRUNE_LIMIT: given}), 70
    ) == prune_limits.PruneLimit(limit)


@pytest.mark.parametrize("given", ["", "30", "101%", "-1%", "0.5%", "30 %"])
def test_what_is_no_limit(given):
    with pytest.raises(ComponentError, match="not a percentage"):
        prune_limits.prune_limit(component({PRUNE_LIMIT: given}), 70)


@pytest.mark.parametrize(
    ("allowed", "count", "names", "refusal"),
    [
        (None, 1, "ab", ""),
        (None, 0, "", "the source renders no object"),
        ("true", 0, "ab", ""),
        (None, 0, "ab", "the source renders no object"),
        ("false", 0, "ab", "the source renders no object"),
        ("yes", 1, "ab", 'holdfast.dev/allow-empty must be "true" or "false"'),
    ],
)
def test_an_empty_render_needs_leave_to_prune(allowed, count, names, refusal):
    why = ""
    try:
        prune_limits.refuse_empty(
            component(allowed and {ALLOW_EMPTY: allowed}), count, deployed(*maps(names))
        )
    except ComponentError as error:
        why = str(error)
    assert why.partition(",")[0] == refusal


@pytest.mark.parametrize(
    ("before", "left", "is_held"), [(6, 1, False), (7, 1, True), (12, 6, False), (13, 6, True)]
)
def test_the_default_limit_is_more_than_half_and_more_than_five(before, left, is_held):
    names = [f"c{number}" for number in range(before)]
    inventory, status = after(maps(names), maps(names[:left]))
    limit = prune_limits.prune_limit(component(), None)
    assert bool(prune_limits.unconfirmed_prune(component(), inventory, limit, status)) is is_held


def test_the_default_limit_spares_what_failed_revisions_of_a_small_component_have_left():
    inventory, status = after(*(maps(["web", f"settings{number}"]) for number in range(9)))
    limit = prune_limits.prune_limit(component(), None)
    assert len(inventory.obsolete) == 8
    assert not prune_limits.unconfirmed_prune(component(), inventory, limit, status)
