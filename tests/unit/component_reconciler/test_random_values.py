"""Putting the random values that are deployed into a new render."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.takeover.random_values import (
    reconstructed,
    same_but_for_chance,
    with_deployed_values,
)

VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.sampled_from("xyz"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "a", "b"]), inner)
    ),
    max_leaves=6,
)


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


@pytest.mark.parametrize(
    ("first", "second", "live", "wanted"),
    [
        ({"a": "r1"}, {"a": "r2"}, {"a": "r0"}, {"a": "r0"}),
        (
            {"a": "r1", "b": 1},
            {"a": "r2", "b": 1},
            {"a": "r0", "b": 2, "c": 3},
            {"a": "r0", "b": 1},
        ),
        ({"a": "r1"}, {"a": "r2"}, {}, {"a": "r1"}),
        ({"a": "r1"}, {"a": "r2"}, None, {"a": "r1"}),
        ({"a": "r1"}, {"a": "r2"}, {"a": 5}, {"a": "r1"}),
        (["x", "r1"], ["x", "r2"], ["edited", "r0", "more"], ["x", "r0"]),
        (["x", "r1"], ["x", "r2"], ["x"], ["x", "r1"]),
        (["r1"], ["r2", "r3"], ["r0", "r0"], ["r0", "r0"]),
        (env(a="r1"), env(a="r2"), env(injected="x", a="r0"), env(a="r0")),
        (env(a="r1"), env(a="r2"), env(other="x"), env(a="r1")),
        (env(r1="x"), env(r2="x"), env(r0="x"), env(r0="x")),
    ],
)
def test_what_differs_between_two_renders_takes_its_live_value(first, second, live, wanted):
    assert with_deployed_values(first, second, live) == wanted


@given(VALUES, VALUES, VALUES)
def test_a_steady_render_is_kept_and_no_argument_is_changed(first, second, live):
    before = copy.deepcopy((first, second, live))
    assert with_deployed_values(first, first, live) == first
    with_deployed_values(first, second, live)
    assert (first, second, live) == before


MOUNTS = [{"name": "v", "mountPath": f"/{at}", "subPath": f"s{at}"} for at in range(6)]


PEM = "-----BEGIN KEY-----\n{}\n-----END KEY-----"


@pytest.mark.parametrize(
    ("first", "second", "live", "same"),
    [
        ("r1", "r2", "r0", True),
        ("r!1", "r2", "r%0&", True),
        ("db=new salt=r1", "db=new salt=r2", "db=new salt=r0", True),
        ("db=new salt=r1", "db=new salt=r2", "db=old salt=r0", False),
        ("n=3 salt=r1 m=2", "n=3 salt=r2 m=2", "n=2 salt=r0 m=3", False),
        ("salt=r1", "salt=r2", "salt=r0 debug=on", False),
        (PEM.format("r1=="), PEM.format("r2=="), PEM.format("r0\nr0"), True),
        ("v2 " + PEM.format("r1"), "v2 " + PEM.format("r2"), "v1 " + PEM.format("r0"), False),
    ],
)
def test_a_change_beside_a_random_value_is_told_from_chance(first, second, live, same):
    assert same_but_for_chance(first, second, live) is same


def numbered(count, value):
    return {f"k{at}": value for at in range(count)}


@pytest.mark.parametrize(
    ("body", "live", "original"),
    [
        ({"date": "today"}, {"date": "then", "default": 1}, {"date": "then"}),
        (
            {"date": "today", "cpu": "1000m"},
            {"date": "then", "cpu": "1"},
            {"date": "then", "cpu": "1000m"},
        ),
        ({"env": env(a="new")}, {"env": env(injected="x", a="old")}, {"env": env(a="old")}),
        ([*MOUNTS, "today"], [*MOUNTS, "then"], [*MOUNTS, "then"]),
        (numbered(8, "new"), numbered(8, "old"), numbered(8, "new") | {"k3": "old"}),
        (numbered(50, "new"), numbered(50, "old"), numbered(50, "old")),
    ],
)
def test_the_applied_body_is_found_among_the_live_values(body, live, original):
    before = copy.deepcopy(body)
    assert reconstructed(body, live, lambda each: each == original) == original and body == before


@pytest.mark.parametrize("count", [1, 8, 9, 50])
def test_the_search_for_it_is_bounded(count):
    tried = []
    assert reconstructed(numbered(count, "new"), numbered(count, "old"), tried.append) is None
    assert 0 < len(tried) < 256


def test_lines_that_two_new_certificates_share_are_chance_too():
    def pem(*lines):
        return "\n".join(["-----BEGIN CERTIFICATE-----", *lines, "-----END CERTIFICATE-----"])

    first, second, live = pem("today", "a"), pem("today", "b", "c=="), pem("yesterday", "d")
    assert same_but_for_chance(first, second, live)
    assert not same_but_for_chance(pem("given") + first, pem("given") + second, pem("old") + live)
