"""Which APIs a chart's text asks about."""

import pytest

from holdfast_component_reconciler.render.helm.capabilities import (
    EVERY_API,
    among,
    asked_apis,
    served_by,
)

APIS = ".Capabilities.APIVersions"
SERVED = ["v1", "v1/Pod", "a.io/v1", "a.io/v1/A", "a.io/v1/B", "a.io/v1beta1", "b.a.io/v1"]


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("apiVersion: a.io/v1\nb: b.io/v1 {{ .Capabilities.KubeVersion }}", []),
        ('{{ if APIS.Has "a.io/v1" }} b.io/v1', ["a.io/v1"]),
        ('{{ if $APIS.Has\n  "a.io/v1/A" -}}', ["a.io/v1/A"]),
        ("{{ if APIS.Has `v1/Pod` }}", ["v1/Pod"]),
        ('{{ or (APIS.Has "b/v1") (APIS.Has "a/v1") (APIS.Has "b/v1") }}', ["a/v1", "b/v1"]),
        ('{{ if and (has "a.io/v1" $APIS) .b }} b.io/v1', ["a.io/v1"]),
        ('{{ range .list }}{{ if $APIS.Has "a.io/v1" }}', ["a.io/v1"]),
        ('{{ $v := "a.io/v1" }}{{ if APIS.Has $v }}', ["a.io/v1"]),
        ('{{ if "a.io/v1beta1" | APIS.Has }}', ["a.io/v1beta1"]),
        ('{{ APIS.Has (printf "a.io/%s" .version) }}', ["a.io"]),
        ('{{ APIS.Has (printf "%s/%s" "a.io" .version) }}', ["a.io"]),
        ("{{ APIS.Has .Values.api }} api: a.io/v2", ["a.io/v2"]),
        ('{{ APIS.Has $v }} {{ APIS.Has "v1/Pod" }} batch/v1', ["batch/v1", "v1/Pod"]),
        ("{{ APIS.Has $v }}\napiVersion: apps/v1\nkind: Deployment", []),
        ('{{ if has "a.io/v1" APIS }}', ["a.io/v1"]),
        ("{{ APIS.Has $v }}\nmonitor:\n  apiVersion: a.io/v1", ["a.io/v1"]),
        ('{{ APIS.Has (printf "%s/%s" $g $v) }}\ng: a.io\n', ["a.io"]),
        ("{{ range APIS }}", [EVERY_API]),
        ("{{ range $i, $api := $APIS -}}", [EVERY_API]),
        ("{{ $all := APIS }}", [EVERY_API]),
        ("{{ toYaml APIS | indent 2 }}", [EVERY_API]),
        ('{{ APIS | join "," }} {{ APIS.Has "a.io/v1" }}', [EVERY_API]),
        ("{{ gt (len APIS) 9 }}", [EVERY_API]),
    ],
)
def test_what_a_chart_asks_about(text, asked):
    assert asked_apis(text.replace("APIS", APIS)) == asked


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ([], []),
        ([EVERY_API], SERVED),
        (["a.io"], ["a.io/v1", "a.io/v1/A", "a.io/v1/B", "a.io/v1beta1"]),
        (["a.io/v1"], ["a.io/v1", "a.io/v1/A", "a.io/v1/B"]),
        (["a.io/v1/A", "v1/Pod"], ["v1/Pod", "a.io/v1/A"]),
        (["a.io/v2", "a", "io"], []),
    ],
)
def test_which_served_apis_answer_it(asked, found):
    assert among(SERVED, asked) == found


@pytest.mark.parametrize(
    ("versions", "apis"),
    [
        (
            [{"name": "v1", "served": True}, {"name": "v2", "served": False}],
            ["a.io/v1", "a.io/v1/A"],
        ),
        (["v1"], []),
        (None, []),
    ],
)
def test_the_apis_that_a_crd_adds(versions, apis):
    spec = {"group": "a.io", "names": {"kind": "A"}, "versions": versions}
    assert list(served_by({"spec": spec})) == apis
