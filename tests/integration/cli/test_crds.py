"""The SolAr CRDs take what SolAr's own server takes."""

import pytest

from holdfast_cli.main import main

CONDITIONS = {"conditions": [{"type": "Ready", "status": "True"}]}
OBJECTS = [
    ("component", {"spec": {"name": "a/b", "scheme": "", "future": {"x": 1}}, "status": {}}),
    ("component", {}),
    (
        "version",
        {"spec": {"componentRef": {"name": ""}, "resources": None, "entrypoint": {"type": ""}}},
    ),
    (
        "version",
        {
            "spec": {
                "componentName": "a",
                "resources": {"chart": {"insecure": False, "helm": {"valuesTemplate": "a: b"}}},
            }
        },
    ),
    ("registry", {"spec": {"scanInterval": "1h", "solarSecretRef": None}, "status": CONDITIONS}),
    (
        "binding",
        {"spec": {"targetRef": {"name": "t"}, "targetNamespace": "n"}, "status": CONDITIONS},
    ),
    ("target", {"spec": {"renderRegistryNamespace": "n", "userdata": [1, None, {"a": None}]}}),
    ("target", {"spec": {"renderRegistryRef": {"name": "r", "namespace": ""}, "userdata": None}}),
    ("grant", {"spec": {"from": [{"group": "", "kind": "Target", "namespace": "n"}], "to": None}}),
]


@pytest.mark.parametrize(("kind", "fields"), OBJECTS)
def test_nothing_is_refused_dropped_or_defaulted(api, solar, kind, fields):
    stored = api.create(getattr(solar, kind), "one", **fields)
    assert {
        k: v for k, v in stored.items() if k not in ("apiVersion", "kind", "metadata")
    } == fields
    api.delete(getattr(solar, kind), "one")


def test_the_printed_crds_apply_and_have_short_names_and_columns(plane, api, solar, capsys):
    assert main(["crds"]) == 0
    plane.kubectl("apply", "--server-side", "-f", "-", stdin=capsys.readouterr().out)
    solar.add_version("shop-1", "shop")
    table = plane.kubectl("get", "comp,cv,reg,rb,tgt,rg", f"--namespace={api.namespace}").split()
    assert table[:4] == ["NAME", "COMPONENT", "TAG", "AGE"] and table[5] == "shop"
