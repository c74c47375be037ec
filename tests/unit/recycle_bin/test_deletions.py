"""Grouping records by their cause, and choosing the state to restore."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_recycle_bin.deletions import Stored, group
from holdfast_recycle_bin.records import DELETED, REQUESTED, TERMINATING, Record

KINDS = {
    "ns": ("v1", "namespaces", "Namespace"),
    "crd": ("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition"),
    "db": ("example.com/v1", "dbs", "Db"),
    "secret": ("v1", "secrets", "Secret"),
}


def history(*lines):
    """Each line is `KIND NAME EVENT OWNER...`, where `~` begins a deletion and `x` ends it.

    A `'` after the name is for a later object of that name. The lines are 10 s apart, and with
    `@2` after its event, a container has been emptied since the second line.
    """
    stored = []
    for version, line in enumerate(lines, 1):
        kind, uid, event, *owners = line.split()
        event, _, since = event.partition("@")
        name = "dbs.example.com" if kind == "crd" else uid.rstrip("'")
        namespace = "" if kind in ("ns", "crd") else "shop"
        created = "1970-01-01T01:00:00Z" if "'" in uid else ""
        fields = (
            *KINDS[kind],
            namespace,
            name,
            version,
            created,
            tuple(owners),
            10 * int(since or 0),
        )
        record = Record({"~": TERMINATING, "x": DELETED}[event], uid, 10 * version, "", *fields)
        stored.append(Stored(record, dict))
    return stored


def grouped(stored):
    return [" ".join(obj.record.uid for obj in each.objects) for each in reversed(group(stored))]


CASES = [
    (["secret a x", "ns shop ~", "secret b x", "ns shop x"], ["a", "shop b"]),
    (["secret held ~", "ns shop ~", "secret held x", "ns shop x"], ["held", "shop"]),
    (["ns shop ~", "ns shop x", "secret later' x"], ["shop", "later'"]),
    (["ns shop ~", "secret a x", "secret later' x"], ["shop a", "later'"]),  # its end was missed
    # The start of its deletion was missed.
    (["secret a x", "secret b x", "ns shop x@2"], ["a", "shop b"]),
    (["secret a x", "secret b x", "ns shop ~@2", "secret c x", "ns shop x@2"], ["a", "shop b c"]),
    (["db a x", "crd c ~@1", "crd c x@1"], ["c a"]),
    (["secret a x", "ns shop ~", "ns shop x@1"], ["a", "shop"]),
    (["db a x", "secret b x a", "secret c x b"], ["a b c"]),
    (["secret b x a", "db a x"], ["b", "a"]),
    (["db a ~", "secret b x a", "db a x"], ["a b"]),
    (["db a x b", "db b x a"], ["a b"]),
    (["crd c ~", "db a x", "crd c x", "secret b x a"], ["c a b"]),
    (["ns shop ~", "crd c ~", "db a x", "crd c x", "ns shop x"], ["shop a", "c"]),
    (
        ["ns shop ~", "secret a x", "ns shop x", "ns shop' ~", "secret a' x", "ns shop' x"],
        ["shop a", "shop' a'"],
    ),
]


@pytest.mark.parametrize(("lines", "deletions"), CASES)
def test_records_are_grouped_by_cause_in_any_order_and_with_repeats(lines, deletions):
    stored = history(*lines)
    assert grouped(stored) == deletions
    assert grouped(random.Random(0).sample(stored * 2, 2 * len(stored))) == deletions


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["ns shop", "crd c", "db a", "db b", "secret s", "secret t"]),
            st.sampled_from("~x"),
            st.sampled_from(["", "a", "b", "s", "shop"]),
        ).map(" ".join)
    )
)
def test_each_object_is_in_exactly_one_deletion(lines):
    deletions = group(history(*lines))
    found = [obj.record.uid for deletion in deletions for obj in deletion.objects]
    assert sorted(found) == sorted({line.split()[1] for line in lines})
    for deletion in deletions:
        for obj in deletion.objects:
            assert {obj} <= set(deletion.taken_along_by(obj)) <= set(deletion.objects)


def test_one_object_of_a_deletion_takes_along_what_it_owns_in_any_order():
    (deletion,) = group(history("ns shop ~", "secret b x a", "db a x", "secret c x", "ns shop x"))
    assert [obj.record.uid for obj in deletion.taken_along_by(deletion.objects[2])] == ["a", "b"]


def test_the_last_request_before_the_deletion_names_the_user():
    requests = [("long ago", -500), ("refused", -9), ("alice", 0.5), ("later", 60)]
    asked = [Stored(Record(REQUESTED, "a", at, user), dict) for user, at in requests]
    assert [each.user for each in group([*asked, *history("secret a x")])] == ["alice"]
    assert [each.user for each in group([asked[0], *history("secret a x")])] == [""]
    assert group(asked) == []


@pytest.mark.parametrize(
    ("last", "restored"),
    [
        ({"data": {"a": "rotated", "b": [1]}, "status": {}}, {"a": "rotated", "b": [1]}),
        ({"data": {"a": "rotated"}}, {"a": "rotated", "b": [1]}),
        ({"data": {"a": "rotated", "b": []}}, {"a": "rotated", "b": [1]}),
        ({}, {"a": "1", "b": [1]}),
    ],
)
def test_the_last_state_counts_with_the_fields_that_were_removed(last, restored):
    first = {"metadata": {"finalizers": ["a"]}, "data": {"a": "1", "b": [1]}, "status": {"id": 7}}
    begun, ended = history("secret a ~", "secret a x")
    stored = begun._replace(load=first.copy), ended._replace(load=({"metadata": {}} | last).copy)
    assert group(stored)[0].root.state == first | {"data": restored}


def test_a_volume_that_was_kept_while_terminating_remembers_its_own_policy():
    own = {"holdfast.dev/reclaim-policy": "Delete"}
    first = {"metadata": {}, "spec": {"policy": "Delete"}}
    last = {"metadata": {"annotations": own}, "spec": {"policy": "Retain"}}
    begun, ended = history("secret a ~", "secret a x")
    stored = begun._replace(load=first.copy), ended._replace(load=last.copy)
    assert group(stored)[0].root.state == last
