"""A chart's .helmignore and values.schema.json."""

import json

import pytest

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.gotemplate.schemas import self_contained
from holdfast_component_reconciler.render.helm.helmignore import without_ignored
from holdfast_component_reconciler.render.notes import Notes


@pytest.mark.parametrize(
    ("schema", "result"),
    [
        ({"$ref": "#"}, {"$ref": "#"}),
        ({"a/b": {"$anchor": "x"}, "$ref": "#x"}, {"a/b": {"$anchor": "x"}, "$ref": "#/a~1b"}),
        ({"id": "https://example.com/s", "$ref": "s#/a"}, {"$ref": "#/a"}),
        ({"default": [{"$dynamicRef": "/a.json"}]}, {"default": [{}]}),
        ({"properties": {"$ref": {}, "id": {}}}, {"properties": {"$ref": {}, "id": {}}}),
        ({"enum": [{"id": "data"}]}, {"enum": [{"id": "data"}]}),
    ],
)
def test_a_schema_refers_only_to_itself(schema, result):
    assert json.loads(self_contained(json.dumps(schema).encode(), "s", Notes())) == result


@pytest.mark.parametrize(
    ("raw", "complaint"),
    [(b"{", "not a JSON"), (b"[" * 99_999, "not a JSON"), (b" " * (6 << 20), "5 MiB")],
    ids=["broken", "deep", "large"],
)
def test_a_bad_schema_is_refused(raw, complaint):
    with pytest.raises(ComponentError, match=complaint):
        self_contained(raw, "s", Notes())


@pytest.mark.parametrize(
    ("rules", "complaint"), [(b"a/**", "does not support"), (b"a\n" * 9999, "too many")], ids=len
)
def test_a_bad_helmignore_is_refused(rules, complaint):
    with pytest.raises(ComponentError, match=complaint):
        without_ignored({".helmignore": rules} | {str(each): b"" for each in range(999)})
