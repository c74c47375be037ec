"""A stand-in storage provisioner. Kubernetes' own controllers bind and release its volumes."""

import contextlib

from tests.support.api import Refused
from tests.support.data import CLAIM, SIZE
from tests.support.deployed import manifest
from tests.support.recycle_bin import VOLUME

CONTROLLERS = "persistentvolume-binder", "pvc-protection", "pv-protection"
_DRIVER = "chaos.example.com"
_SPEC = {**SIZE, "storageClassName": "chaos"}


def claim(name):
    return manifest(CLAIM, name, spec=_SPEC)


def provision(api):
    """Makes a volume for each claim in the namespace that has none. Returns whether it has."""
    made = False
    for each in api.list(CLAIM):
        metadata = each["metadata"]
        if each["spec"].get("volumeName") or "deletionTimestamp" in metadata:
            continue
        spec = {
            "accessModes": SIZE["accessModes"],
            "capacity": SIZE["resources"]["requests"],
            "storageClassName": "chaos",
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            "csi": {"driver": _DRIVER, "volumeHandle": metadata["uid"]},
        }
        marks = {"annotations": {"pv.kubernetes.io/provisioned-by": _DRIVER}}
        with contextlib.suppress(Refused):  # it exists, and the binder has yet to see it
            made = api.create(VOLUME, f"pvc-{metadata['uid']}", spec, marks)
    return made


def reclaim(api):
    """Deletes the released volumes whose policy says so. Returns whether there was one."""
    due = [
        each["metadata"]
        for each in api.list(VOLUME)
        if each["status"].get("phase") == "Released"
        if each["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    ]
    for metadata in due:
        guard = {"preconditions": {"resourceVersion": metadata["resourceVersion"]}}
        api.request("DELETE", api.path(VOLUME, metadata["name"]), guard)
    return due
