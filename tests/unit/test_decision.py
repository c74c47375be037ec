"""The reference engine's decisions and paths."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common import Key, Reference
from holdfast_common.protection.decision import Facts, Verdict, decide

ALL_FACTS = [
    facts
    for facts in itertools.starmap(
        Facts, itertools.product([False, True], repeat=len(Facts._fields))
    )
    if facts.held or not facts.wanted
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["a", "name", "ns"]), inner),
)


def facts_with(*verdicts):
    found = [facts for facts in ALL_FACTS if decide(facts) in verdicts]
    assert found
    return found


def test_nothing_in_use_or_unknown_is_ever_released_or_collected():
    for facts in facts_with(Verdict.RELEASE, Verdict.COLLECT):
        assert facts.has_finalizer and facts.complete and not facts.held


def test_only_a_collecting_rule_deletes_and_never_the_exempt_or_terminating():
    for facts in facts_with(Verdict.COLLECT):
        assert facts.collects and facts.selected and not (facts.exempt or facts.terminating)


def test_protection_needs_a_referrer_but_no_complete_view():
    protecting = facts_with(Verdict.PROTECT)
    assert all(facts.wanted and not facts.terminating for facts in protecting)
    assert not all(facts.complete for facts in protecting)


def test_a_terminating_object_is_freed_or_told_why_not():
    verdicts = {decide(facts) for facts in ALL_FACTS if facts.terminating and facts.has_finalizer}
    assert verdicts == {Verdict.RELEASE, Verdict.OPT_OUT, Verdict.BLOCKED, Verdict.UNKNOWN}


def test_siblings_come_from_the_same_list_item():
    reference = Reference(
        "spec.uses[*].refs[*].name",
        namespaces=["spec.uses[*].refs[*].namespace", 'metadata.annotations["a.b/ns"]'],
        when={"spec.uses[*].kind": ["Issuer", ""]},
    )
    uses = [
        {"kind": "Issuer", "refs": [{"name": "a", "namespace": "x"}, {"name": ""}, {"name": "b"}]},
        {"kind": "Other", "refs": [{"name": "c"}]},
        {"refs": [{"name": "d", "namespace": ""}]},
    ]
    obj = {"spec": {"uses": uses}}
    assert list(reference.targets(obj, "home")) == [
        Key("x", "a"),
        Key("home", "b"),
        Key("home", "d"),
    ]
    obj["metadata"] = {"annotations": {"a.b/ns": "y"}}
    assert [key.namespace for key in reference.targets(obj, "home")] == ["x", "y", "y"]


@pytest.mark.parametrize(
    "path", ["", "a..b", ".a", "a.", "a[0]", "a[*", "a b", "$.a", "a." * 40 + "a"]
)
def test_a_malformed_path_is_refused(path):
    with pytest.raises(ValueError, match=r"not a path|more than 32"):
        Reference(path)


def test_a_sibling_in_another_list_is_refused():
    with pytest.raises(ValueError, match="passes through a list"):
        Reference("a[*].name", namespaces=["b[*].namespace"])


@given(JSON)
def test_any_json_gives_only_named_targets(value):
    reference = Reference("a[*].name", namespaces=["a[*].ns", "ns.a"], when={"a[*].a": ["", "x"]})
    assert all(
        key.name and key.namespace for key in reference.targets({"a": value, "ns": value}, "home")
    )
