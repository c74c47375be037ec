"""What an upgrade must leave alone: deployed objects, among them a bound claim."""

from holdfast_component_reconciler.facade import REVISION_TYPE
from tests.support.api import Kind
from tests.support.deployed import manifest
from tests.support.recording import DEPENDENTS, snapshot
from tests.support.waiting import eventually

CLAIM = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return manifest(CLAIM, name, spec=spec)


def bind(api, name):
    """Stands in for the volume binder."""
    eventually(lambda: api.get(CLAIM, name), f"the claim {name} exists")
    api.patch(CLAIM, name, {"spec": {"volumeName": name}}, manager="binder")
    api.patch(CLAIM, name, {"status": {"phase": "Bound"}}, "status", manager="binder")


def deployed(api):
    """Each deployed object whole, with its UID and resourceVersion, by kind and name."""
    found = snapshot(api, (*DEPENDENTS, CLAIM))
    return {
        (kind, name): obj
        for (kind, name), obj in found.items()
        if obj.get("type") != REVISION_TYPE and not name.startswith("holdfast-")
    }
