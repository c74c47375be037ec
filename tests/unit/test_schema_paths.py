"""Paths against OpenAPI schemas."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfast_common.references.paths import FieldPath
from holdfast_common.references.schema_paths import SCALAR, Schema, spelled

TEXT = {"type": "string"}


def fields(**properties):
    return {"type": "object", "properties": properties}


SCHEMA = Schema(
    fields(
        spec=fields(
            refs={"type": "array", "items": {"allOf": [{"$ref": "#/components/schemas/Ref"}]}},
            labels={"type": "object", "additionalProperties": TEXT},
            free={"type": "object", "x-kubernetes-preserve-unknown-fields": True},
            port={"x-kubernetes-int-or-string": True},
        )
    ),
    {"Ref": fields(name=TEXT, optional={"type": "boolean"})},
)


def steps(text):
    return FieldPath.parse(text).steps


@pytest.mark.parametrize(
    "path", ["spec.refs[*].name", 'spec.labels["a.b/c"]', "spec.free.any[*].thing", "spec.port"]
)
def test_paths_that_can_exist(path):
    assert SCHEMA.allows(steps(path))


@pytest.mark.parametrize(
    "path",
    [
        "spec.refs[*].nmae",
        "spec.refs.name",
        "spec.refs[*]",
        "refs[*].name",
        "spec.refs[*].name[*]",
        "spec.refs[*].name.first",
        "spec.refs[*].optional",
        "spec.Refs[*].Name",
    ],
)
def test_a_path_that_cannot_gets_the_nearest(path):
    assert not SCHEMA.allows(steps(path))
    assert SCHEMA.nearest(steps(path)) == "spec.refs[*].name"


def test_a_condition_may_read_a_boolean():
    assert SCHEMA.allows(steps("spec.refs[*].optional"), SCALAR)


def test_a_schema_that_contains_itself_is_searched_in_bounded_time():
    itself = {"$ref": "#/components/schemas/Node"}
    schema = Schema(itself, {"Node": fields(name=TEXT, child=itself)})
    assert schema.nearest(steps("child.nam")) == "child.name"


schemas = st.recursive(
    st.just(TEXT),
    lambda inner: (
        st.builds(lambda item: {"type": "array", "items": item}, inner)
        | st.dictionaries(st.sampled_from(["a", "b-c", "d.e/f"]), inner, min_size=1).map(
            lambda properties: fields(**properties)
        )
    ),
    max_leaves=8,
)


@given(schemas)
def test_every_suggested_path_reads_back_and_is_allowed(inner):
    schema = Schema(fields(spec=inner), {})
    for leaf in schema.leaves():
        assert steps(spelled(leaf)) == leaf and schema.allows(leaf)
        assert not schema.allows((*leaf, "more"))
