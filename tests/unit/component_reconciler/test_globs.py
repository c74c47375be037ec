import pytest

from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.folder_config import IGNORE_FILE, ignored
from holdfast_component_reconciler.render.kustomize.globs import matching

NAMES = ["../up/c.txt", ".d.txt", "a.txt", "b.yaml", "x/a.txt", "x/y/[b].txt"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.txt", [".d.txt", "a.txt"]),
        ("**", NAMES),
        ("**.yaml", ["b.yaml"]),
        ("**/?.txt", ["../up/c.txt", "x/a.txt"]),
        ("x**t", ["x/a.txt", "x/y/[b].txt"]),
        ("../*/*", ["../up/c.txt"]),
        ("{a,{b,c}}.{txt,yaml}", ["a.txt", "b.yaml"]),
        ("{a}.txt", ["a.txt"]),
        ("[!a].*", ["b.yaml"]),
        ("[^b-z].*", ["a.txt"]),
        (r"x/y/\[b\].txt", ["x/y/[b].txt"]),
        ("", []),
    ],
)
def test_patterns_of_list_files(pattern, found):
    assert matching(pattern, NAMES) == found


@pytest.mark.parametrize("pattern", ["*.txt", "a..txt", "{a..t,b}xt"])
def test_two_dots_in_a_name_are_not_the_parent_folder(pattern):
    assert matching(pattern, ["a..txt"]) == ["a..txt"]


@pytest.mark.parametrize(
    ("pattern", "complaint"), [("{a,?}" * 40, "1000 choices"), ("*a" * 12 + "*b", "5 stars")]
)
def test_a_pattern_that_would_run_away_is_refused(pattern, complaint):
    with pytest.raises(ComponentError, match=f"more than {complaint}"):
        matching(pattern, ["a" * 60])


@pytest.mark.parametrize("pattern", ["*a" * 12 + "*b", "*" * 23 + "/x"])
def test_an_ignore_file_may_have_any_number_of_stars(pattern):
    listed = {"a" * 60: b"", "a" * 60 + "b/x": b"", IGNORE_FILE: pattern.encode()}
    assert ignored(listed, "") & listed.keys() == {"a" * 60 + "b/x", IGNORE_FILE}


def test_an_ignore_file_may_have_thousands_of_lines():
    listed = {
        "a.ext3000": b"",
        "a.yaml": b"",
        IGNORE_FILE: b"".join(b"*.ext%d\n" % e for e in range(3200)),
    }
    assert ignored(listed, "") & listed.keys() == {"a.ext3000", IGNORE_FILE}
