"""The Component's CRD, its types, the table of sources and the `secrets` preset agree."""

import typing

import msgspec.inspect
import pytest
import yaml

from holdfast_cli.catalog import crd_manifests
from holdfast_common.references import catalog
from holdfast_component_reconciler.api.inventory import Item
from holdfast_component_reconciler.api.remotes import PolledSpec
from holdfast_component_reconciler.api.spec import SourceRef, Spec
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.sources.kinds import KINDS

CRDS = {crd["metadata"]["name"]: crd for crd in yaml.safe_load_all(crd_manifests()) if crd}
CRD = CRDS["components.core.cs.sap.com"]
SCHEMA = CRD["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
#: Only upstream's CRD has these. The types read them, so that they are refused and not ignored.
REFUSED = [
    "spec.decryption.secretRef.key is in only one",
    "spec.postBuild.substituteFrom[].key is in only one",
]
SCALARS = {"StrType": "string", "IntType": "integer", "BoolType": "boolean"}


def differences(info, schema, path):
    kind = type(info).__name__
    if kind == "UnionType":
        for member in info.types:
            yield from differences(member, schema, path)
    elif kind == "VarTupleType":
        yield from differences(info.item_type, schema["items"], f"{path}[]")
    elif kind == "StructType":
        fields, declared = {f.encode_name: f.type for f in info.fields}, schema["properties"]
        yield from (f"{path}.{name} is in only one" for name in fields.keys() ^ declared.keys())
        for name in fields.keys() & declared.keys():
            yield from differences(fields[name], declared[name], f"{path}.{name}")
    elif kind == "LiteralType" and set(info.values) != set(schema["enum"]):
        yield f"{path} has other values"
    elif kind in SCALARS and SCALARS[kind] != schema["type"]:
        yield f"{path} has another type"


def test_the_crd_declares_exactly_the_fields_of_the_types():
    status = dict(SCHEMA["status"]["properties"])
    parts = {
        "spec": (Spec, SCHEMA["spec"]),
        "status.inventory[]": (Item, status.pop("inventory")["items"]),
        "status": (Status, {"properties": status}),
    }
    found = (differences(msgspec.inspect.type_info(t), s, path) for path, (t, s) in parts.items())
    assert sorted(line for lines in found for line in lines) == REFUSED


SOURCES = [typing.get_args(field.type)[0] for field in msgspec.structs.fields(SourceRef)]


@pytest.mark.parametrize("spec", [spec for spec in SOURCES if hasattr(spec, "DEFAULT_INTERVAL")])
def test_each_polled_source_has_a_row_a_field_and_protection_for_its_secret(spec):
    assert spec in typing.get_args(PolledSpec)
    (one_of,) = SCHEMA["spec"]["properties"]["sourceRef"]["x-kubernetes-validations"]
    assert f"self.{spec.FIELD}" in one_of["rule"]
    assert spec in KINDS and spec.FIELD in SourceRef.__struct_encode_fields__
    assert spec.FIELD in catalog.POLLED_SOURCES
