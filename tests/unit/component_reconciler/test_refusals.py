"""The ways round what the API server refuses."""

import pytest

from holdfast_component_reconciler.ssa import refusals

ROLLING = {"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}}
A, B = {"name": "a", "value": "1"}, {"name": "b", "value": "2"}


@pytest.mark.parametrize(
    ("body", "fields", "sent"),
    [
        ({"a": {"b": None, "c": None}}, ["a.b"], {"a": {"c": None}}),
        ({"a": {"x.io/b": None}}, ["a.x.io/b"], {"a": {}}),
        ({"a": [None, 1, None]}, ["a[0]", "a[2]"], {"a": [1]}),
        ({"a": {"b": "wrong", "c": None}}, ["a.b"], None),
    ],
)
def test_only_refused_nulls_are_dropped(body, fields, sent):
    assert refusals.without_refused_nulls(body, fields) == sent


@pytest.mark.parametrize(
    ("wanted", "live", "field", "written"),
    [
        (
            {"strategy": {"type": "Recreate"}},
            ROLLING,
            "strategy.rollingUpdate",
            {"strategy": {"type": "Recreate"}},
        ),
        ({"spec": {"a": {}}}, {"spec": {"a": {"b": 1}}}, "spec.a", {"spec": {"a": {}}}),
        ({"env": [{"name": "b"}, A]}, {"env": [A, B]}, "env[1].value", {"env": [A, {"name": "b"}]}),
        ({"spec": {"a": {"b": None}}}, {"spec": {"a": {"b": 1}}}, "spec.a", {"spec": {"a": {}}}),
        (ROLLING, ROLLING, "strategy.rollingUpdate", None),
        ({}, ROLLING, "strategy", None),
    ],
)
def test_only_the_field_in_the_way_is_cleared(wanted, live, field, written):
    assert refusals.unblocked(wanted, live, [field]) == written
