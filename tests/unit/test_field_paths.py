"""The one syntax of field paths, and what references and ignore-fields each take of it."""

import pytest

from holdfast_common import Key, Reference
from holdfast_common.field_paths import Every, Match, parse_steps
from holdfast_component_reconciler.ssa.paths import parse_paths


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("spec.secret-name", ("spec", "secret-name")),
        ("a[*][*].b", ("a", Every(), Every(), "b")),
        ("a[name=x.y/z].b", ("a", Match("name", "x.y/z"), "b")),
        ('a["b.c/d"]', ("a", "b.c/d")),
        ("a['b.c/d']", ("a", "b.c/d")),
        ("""a["it's"]""", ("a", "it's")),
        ('a["*"]["k=v"]', ("a", "*", "k=v")),
    ],
)
def test_steps(text, steps, lenient):
    assert parse_steps(text, hint="", lenient=lenient) == steps


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (".spec.replicas", ("spec", "replicas")),
        ("a.$ref", ("a", "$ref")),
        ("labels.example.com/key", ("labels", "example", "com/key")),
        ("a[k=v]b", ("a", Match("k", "v"), "b")),
        ("""a['b"]""", ("a", "b")),
    ],
)
def test_loose_spellings_can_be_ignored_but_are_mistakes_in_a_reference(text, steps):
    assert parse_paths(text) == [steps]
    with pytest.raises(ValueError, match="is not a path"):
        Reference(text)


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    "text", ["", ".", "a.", "a..b", "a b", "a[0]", "a[]", "a[k=]", "/a", "[*]"]
)
def test_what_is_no_path(text, lenient):
    with pytest.raises(ValueError, match=r"is not a path: cannot read it from .* on; try this$"):
        parse_steps(text, hint="try this", lenient=lenient)


@pytest.mark.parametrize(
    "options", [{"name": "a[k=v].b"}, {"namespaces": ["a[k=v].b"]}, {"when": {"a[k=v].b": ["x"]}}]
)
def test_a_reference_refuses_to_pick_an_item(options):
    with pytest.raises(ValueError, match=r"cannot pick a list's item .* write \[\*\]"):
        Reference(**{"name": "n", **options})


def test_ignore_fields_refuses_every_item():
    with pytest.raises(ValueError, match=r"containers\[\*\].image cannot be ignored: \[\*\]"):
        parse_paths("spec.replicas, spec.containers[*].image")


def test_only_a_reference_is_limited_in_depth():
    assert len(Reference(".".join("a" * 32)).name.steps) == 32
    with pytest.raises(ValueError, match="more than 32 steps"):
        Reference(".".join("a" * 33))
    assert parse_paths(".".join("a" * 33)) == [("a",) * 33]


def test_a_reference_follows_lists_and_quoted_names():
    reference = Reference("uses[*]['a.b/c']", namespaces=["uses[*].in"])
    referrer = {"uses": [{"a.b/c": "x", "in": "far"}, {}, {"a.b/c": "y"}]}
    assert list(reference.targets(referrer, "own")) == [Key("far", "x"), Key("own", "y")]
