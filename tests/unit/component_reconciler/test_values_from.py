"""Values from Secrets and ConfigMaps."""

import base64

import pytest

from holdfast_component_reconciler.errors import ComponentError, Retriable
from holdfast_component_reconciler.inputs.references import read_references
from tests.unit.component_reconciler.builders import component

OBJECTS = {
    ("secrets", "db"): {"data": {"password": base64.b64encode(b"007,{x}=y").decode()}},
    ("configmaps", "db"): {
        "data": {"values.yaml": "{hosts: [{name: first}], port: 5432}", "flag": "false"},
        "binaryData": {"packed": base64.b64encode(b"port: 1").decode()},
    },
}
MAP = {"kind": "ConfigMap", "name": "db"}
PASSWORD = {"name": "db", "key": "password"}


async def references(*values_from, **spec):
    async def read(plural, key):
        return OBJECTS.get((plural, key.name))

    return await read_references(component(valuesFrom=list(values_from), **spec), read, None)


async def test_entries_apply_in_order_and_only_those_of_secrets_are_masked():
    found = await references(
        MAP,
        MAP | {"key": "packed"},
        MAP | {"key": "flag", "targetPath": r"labels.example\.com/flag"},
        MAP | {"key": "flag", "targetPath": "hosts[1]"},
        MAP | {"key": "flag", "targetPath": "inline"},
        MAP | {"key": "absent", "optional": True},
        {"name": "absent", "optional": True},
        PASSWORD | {"targetPath": "hosts[0].password"},
        values={"inline": "wins"},
    )
    assert found.values == {
        "hosts": [{"name": "first", "password": "007,{x}=y"}, "false"],
        "port": 1,
        "labels": {"example.com/flag": "false"},
        "inline": "wins",
    }
    assert found.secrets == {"007,{x}=y"}


@pytest.mark.parametrize(
    ("reference", "error", "complaint"),
    [
        (MAP | {"name": "absent"}, Retriable, "ConfigMap home/absent does not exist"),
        (MAP | {"key": "absent"}, Retriable, "ConfigMap home/db has no key absent"),
        (MAP | {"key": "flag", "optional": True}, ComponentError, "key flag:1: not a mapping"),
        (MAP | {"kind": "Pod"}, ComponentError, r"valuesFrom\[0\].kind"),
        (PASSWORD | {"targetPath": "a..b"}, ComponentError, "no path"),
        (PASSWORD | {"targetPath": "[0]"}, ComponentError, "no path"),
        (PASSWORD | {"targetPath": "a[999999999]"}, ComponentError, "gap"),
        (PASSWORD | {"targetPath": "a." * 999 + "a"}, ComponentError, "deeper"),
    ],
)
async def test_a_bad_entry_is_named(reference, error, complaint):
    with pytest.raises(error, match=complaint):
        await references(reference)
