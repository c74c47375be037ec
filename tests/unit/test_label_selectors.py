import pytest

from holdfast_common.kube.labels import Selector


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        *[
            (each, True)
            for each in ("", "a=1", "a==1, !b", "a in (1, 2)", "b!=1", "b notin (1)", "a")
        ],
        *[(each, False) for each in ("a=2", "!a", "a=1,b", "a notin (1)", "a=")],
    ],
)
def test_label_selectors(text, matches):
    assert Selector.parse(text).matches({"a": "1"}) is matches
