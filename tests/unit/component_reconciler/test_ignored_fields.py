import pytest

from holdfast_component_reconciler.ssa.paths import parse_paths, with_live_values


def test_ignored_fields_take_their_live_values():
    def obj(image, **data):
        return {
            "items": [{"name": "a", "image": image}, {"name": "b", "image": image}],
            "data": data,
        }

    paths = parse_paths("items[name=b].image, data['x.y'], data.gone, no.such.field")
    manifest = obj("ours", **{"x.y": 1, "gone": 1, "kept": 1})
    result = with_live_values(manifest, obj("theirs", **{"x.y": 2, "kept": 2}), paths)
    assert [each["image"] for each in result["items"]] == ["ours", "theirs"]
    assert result["data"] == {"x.y": 2, "kept": 1} and manifest["data"]["x.y"] == 1


@pytest.mark.parametrize("text", ["/spec/replicas", "a[0]", "a b", "kind", "metadata.labels"])
def test_paths_that_cannot_be_ignored(text):
    with pytest.raises(ValueError, match=r"is not a path|cannot be ignored"):
        parse_paths(text)
