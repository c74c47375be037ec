"""Version ranges, compared with the real helm."""

import json
import random

import pytest

from holdfast_component_reconciler import semver
from holdfast_component_reconciler.errors import ComponentError
from tests.support.pulling import run

VERSIONS = [
    f"{major}.{minor}.{patch}{suffix}"
    for major in range(3)
    for minor in range(3)
    for patch in range(2)
    for suffix in ("", "-rc.2")
] + ["v1.1.1", "1.2", "2", "1.1.0+b7", "01.1.0", "1.1.0-0", "1.1.0-rc.10", "1.1.0-rc", "1.1.0-1a"]
OPERATORS = ["", "=", "!=", ">", "<", ">=", "<=", "=>", "=<", "~", "~>", "^"]
TEMPLATE = """\
{{- $rows := list }}
{{- range $range := .Values.ranges }}
{{- $row := "" }}
{{- range $.Values.versions }}
{{- $row = print $row (ternary "y" "n" (semverCompare $range .)) }}
{{- end }}
{{- $rows = append $rows $row }}
{{- end }}
rows: {{ toJson $rows }}
"""


def any_range(chance):
    def version():
        parts = ".".join(chance.choice("000111222xX*") for _ in range(chance.choice((1, 2, 3, 3))))
        suffix = chance.choice(["", "", "", "", "-0", "-rc.2", "-rc.3+b", "+b"])
        return chance.choice(["", "", "v"]) + parts + suffix

    def term():
        return chance.choice(OPERATORS) + chance.choice(["", "", " "]) + version()

    def group():
        terms = [term() for _ in range(some())]
        if chance.random() < 0.15:  # helm can read this only at the start or after a comma
            terms[0] = f"{version()} - {version()}"
        return chance.choice([" ", ",", ", ", " , "]).join(terms)

    def some():
        return chance.choice((1, 1, 1, 2))

    groups = [group() for _ in range(some())]
    # Beside "A - B", helm takes the bars for a part of a version unless they have spaces.
    return (" || " if " - " in "".join(groups) else "||").join(groups)


def asked_of_helm(home, ranges, versions):
    """For each range, a y or n for each version. None if helm refuses a range."""
    (home / "templates").mkdir(exist_ok=True)
    (home / "Chart.yaml").write_text("{apiVersion: v2, name: ranges, version: 1.0.0}")
    (home / "templates/rows.yaml").write_text(TEMPLATE)
    (home / "values.yaml").write_text(json.dumps({"ranges": ranges, "versions": versions}))
    output = run("helm", "template", ".", home=home, check=False)
    return output and json.loads(output.partition("rows: ")[2])


def test_a_range_admits_the_versions_that_it_does_for_helm(tmp_path):
    chance = random.Random(1)
    ranges = sorted({any_range(chance) for _ in range(800)})
    parsed = [semver.parse_version(each) for each in VERSIONS]
    for text, row in zip(ranges, asked_of_helm(tmp_path, ranges, VERSIONS), strict=True):
        admits = semver.parse_range(text)
        assert "".join("y" if admits(each) else "n" for each in parsed) == row, text


@pytest.mark.parametrize("text", ["latest", "1.2.3.4", ">=1 ||", ">1<2", "1,", "1 -2", "1.0.0-01"])
def test_what_helm_refuses_is_refused(tmp_path, text):
    assert asked_of_helm(tmp_path, [text], ["1.0.0"]) is None
    with pytest.raises(ComponentError, match="is not a version range"):
        semver.highest(text, [])


def test_the_highest_keeps_its_spelling_and_short_tags_can_be_skipped():
    tags = ["main", "v1.9.0", "1.10", "1.11.0-rc.1", "9" * 5000]
    assert semver.highest("1.x", tags) == "1.10"
    assert semver.highest("1.x", tags, three_parts=True) == "v1.9.0"
    assert semver.highest("2.x", tags) is None
    with pytest.raises(ComponentError, match="longer than 512"):
        semver.highest("1 " * 300, tags)
