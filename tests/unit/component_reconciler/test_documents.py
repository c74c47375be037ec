import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.kustomize.dates import quote_dates
from holdfast_component_reconciler.render.postbuild.substitution import expand
from holdfast_component_reconciler.render.yaml.documents import (
    as_yaml,
    read_documents,
    read_objects,
)
from holdfast_component_reconciler.render.yaml.values import merge

OBJECT = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    ["y", "No", "1e3", "0o7", "1_0", "<<", "~", "2026-01-02", ".inf", "="]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(each, each) for each in ("2026-01-02", "2026-01-02T03:04:05Z", "1:30", "1.2.3", "=")],
        *[("y", True), ("off", False), ("~", None), ("'no'", "no"), ("!!str 1", "1")],
        *[("0644", 420), ("0x1F", 31), ("1_000", 1000), ("1e3", 1000), ("1.50", 1.5)],
        ("{<<: {a: 1, b: 1}, b: 2}", {"a": 1, "b": 2}),
        ("{1: a, true: b}", {"1": "a", "true": "b"}),
    ],
)
def test_scalars_mean_what_they_mean_to_kubectl(text, value):
    assert read_documents(f"k: {text}", "f") == [({"k": value}, 1)]


def test_lists_and_empty_documents():
    text = f"---\n# none\n---\n{OBJECT}\n---\nkind: List\nitems: [{OBJECT}, {OBJECT}]\n---\n{{}}\n"
    assert [each.origin for each in read_objects(text, "f")] == ["f:4", "f:6", "f:6"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("a: b\n\tc: d", "f:2: "),
        ("a: b\nc: \x00", "f:2: not valid YAML"),
        ("\n\nkind: A", "f:3: not a Kubernetes object: it has no apiVersion"),
        ("a: .nan", "no form in JSON"),
        ("a: *b", "no anchor"),
        ("[" * 200 + "]" * 200, "nested deeper than the limit"),
        ("[" * 100_000, "nest"),
        ('{"a":' * 100_000, "nested deeper than the limit"),
        (BOMB, "aliases repeat more than the limit"),
    ],
    ids=lambda each: each[:12],
)
def test_bad_yaml_is_refused_with_its_place(text, complaint):
    with pytest.raises(ComponentError, match=complaint):
        read_objects(text, "f")


@given(JSON)
def test_what_is_written_reads_back_the_same(value):
    for text in (as_yaml({"k": value}), json.dumps({"k": value})):
        assert [each for each, _ in read_documents(text, "f")] == [{"k": value}]


def test_dates_are_quoted_for_kustomize_and_nothing_else_is():
    text = "é: &d 2026-01-02 # a\nb: [2026-1-2 03:04:05]\nc: |\n  2026-01-02\nd: 2026-01-02x\n"
    assert yaml.safe_load(quote_dates(text)) == {
        "é": "2026-01-02",
        "b": ["2026-1-2 03:04:05"],
        "c": "2026-01-02\n",
        "d": "2026-01-02x",
    }
    inline = "patches:\n- patch: |-\n    a: 2026-01-02\n  target: {}\n"
    (patch,) = yaml.safe_load(quote_dates(inline, kustomization=True))["patches"]
    assert patch == {"patch": 'a: "2026-01-02"', "target": {}}


def test_values_merge_deeply_and_all_else_replaces():
    first = {"map": {"a": 1, "b": 1}, "list": [1, 2], "null": 1, "scalar": {"a": 1}}
    second = {"map": {"b": 2}, "list": [3], "null": None, "scalar": 5}
    assert merge(first, second) == {**second, "map": {"a": 1, "b": 2}}
    assert first["map"] == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("${A} $A $${A} ${NONE:-}.", "a.b.c $A ${A} ."),
        ("${NONE:=x} ${NONE:-${A}} ${A:=x}", "x a.b.c a.b.c"),
        ("${#A} ${A^} ${A^^} ${A:2} ${A:0:1}", "5 A.b.c A.B.C b.c a"),
        ("${A#*.} ${A##*.} ${A%.*} ${A%%.*}", "b.c c a.b a"),
        ("${A/./-} ${A//./-} ${A/#a/x} ${A/%c/x}", "a-b.c a-b-c x.b.c a.b.x"),
        ("${LOOP}", "${LOOP}"),
    ],
)
def test_substitution(text, result):
    assert expand(text, {"A": "a.b.c", "LOOP": "${LOOP}"}) == result


@pytest.mark.parametrize("text", ["${", "${A", "${A:=", "${}", "${A:x}", "${A:-" * 99])
def test_broken_substitutions_are_refused(text):
    with pytest.raises(ValueError, match=r"\$\{"):
        expand(text, {"A": "a"})
