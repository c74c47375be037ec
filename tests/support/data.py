"""Claims, generated passwords and backups."""

import base64

from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET, Kind
from tests.support.deployed import BLUEPRINT, COMPONENT, JOB, deployment, manifest
from tests.support.waiting import eventually
from tests.support.workloads import STATEFUL_SET

CLAIM = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
SIZE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
#: A template of the Secret `db`.
PASSWORD = """
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: "{{ randAlphaNum 20 }}"}
"""
#: In the order in which Velero restores them.
_BACKED_UP = SECRET, CONFIG_MAP, CLAIM, DEPLOYMENT, STATEFUL_SET, JOB, BLUEPRINT, COMPONENT


def claim(name="data", options=None, **fields):
    return manifest(CLAIM, name, options, spec=SIZE, **fields)


def stateful_set(name="db", replicas=0):
    """Its claims are named `data-NAME-0` and so on."""
    templates = [{"metadata": {"name": "data"}, "spec": SIZE}]
    spec = deployment(name)["spec"] | {"replicas": replicas, "volumeClaimTemplates": templates}
    return manifest(STATEFUL_SET, name, spec=spec)


def bind(api, name="data"):
    """Stands in for the volume controller. Returns the claim's UID."""
    eventually(lambda: api.get(CLAIM, name), f"the claim {name} exists")
    api.patch(CLAIM, name, {"spec": {"volumeName": f"{api.namespace}-{name}"}})
    api.patch(CLAIM, name, {"status": {"phase": "Bound"}}, "status")
    return api.set_finalizers(CLAIM, name, [])["metadata"]["uid"]


def bound_claim(api, name="data", owner=None):
    """One that no Component has made."""
    api.create(CLAIM, name, SIZE, {"ownerReferences": [reference_to(owner)] if owner else []})
    return bind(api, name)


def reference_to(obj):
    named = {key: obj["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **named}


def password(api, name="db"):
    return base64.b64decode(api.get(SECRET, name)["data"]["password"]).decode()


def is_left_behind(api, kind, name):
    labels = api.get(kind, name)["metadata"].get("labels", {})
    return labels.get("holdfast.dev/retained") == "true" and not api.terminating(kind, name)


def back_up(api, *further_kinds):
    """As Velero does, it leaves out the Jobs that have ended."""
    return [
        (kind, obj)
        for kind in (*_BACKED_UP, *further_kinds)
        for obj in api.list(kind)
        if not (kind == JOB and obj["status"].get("succeeded"))
    ]


def wipe(api, *further_kinds):
    """Removes what a backup has, as the loss of a cluster does. No service may run."""
    for kind in reversed((*_BACKED_UP, *further_kinds)):
        for name in api.names(kind):
            api.set_finalizers(kind, name, [])
            api.request("DELETE", api.path(kind, name), {"propagationPolicy": "Background"})


def restore(api, backup):
    """With labels, annotations and finalizers, but with new UIDs and no status."""
    kept = "name", "labels", "annotations", "finalizers"
    for kind, obj in backup:
        metadata = {key: value for key, value in obj["metadata"].items() if key in kept}
        body = {key: value for key, value in obj.items() if key != "status"}
        body |= {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
        api.request("POST", f"{api.path(kind)}?fieldManager=velero-server", body)
