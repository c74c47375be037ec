"""A stand-in storage provisioner: volumes that hold nothing, for the real binder to bind."""

from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import CLAIMS, VOLUMES, Json, Resource, annotations_of, key_of

STORAGE_CLASS = "sandbox"

_CLASSES = Resource("storage.k8s.io/v1", "storageclasses", "StorageClass", False)
_PROVISIONER = "sandbox.holdfast.dev"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


async def register_class(client: Client) -> None:
    default = {"storageclass.kubernetes.io/is-default-class": "true"}
    storage_class = {
        "apiVersion": _CLASSES.api_version,
        "kind": _CLASSES.kind,
        "metadata": {"name": STORAGE_CLASS, "annotations": default},
        "provisioner": _PROVISIONER,
    }
    await client.apply(_CLASSES, storage_class, field_manager=_PROVISIONER)


async def provision(client: Client, claim: Json) -> None:
    """Create a volume for the claim if the binder has asked for one.

    The binder asks with an annotation, once it has found no volume that fits.
    """
    spec, uid = claim["spec"], claim["metadata"]["uid"]
    asked = annotations_of(claim).get("volume.kubernetes.io/storage-provisioner") == _PROVISIONER
    if not asked or spec.get("volumeName") or "deletionTimestamp" in claim["metadata"]:
        return
    volume = {
        "metadata": {"name": f"pvc-{uid}", "annotations": {_PROVISIONED_BY: _PROVISIONER}},
        "spec": {
            **{name: spec.get(name) for name in ("accessModes", "storageClassName", "volumeMode")},
            "capacity": {"storage": spec["resources"]["requests"]["storage"]},
            "claimRef": {"kind": CLAIMS.kind, **key_of(claim)._asdict(), "uid": uid},
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": _PROVISIONER, "volumeHandle": uid},
        },
    }
    await client.create(VOLUMES, volume)


async def reclaim(client: Client, volume: Json) -> None:
    metadata = volume["metadata"]
    if (
        annotations_of(volume).get(_PROVISIONED_BY) == _PROVISIONER
        and volume["status"].get("phase") == "Released"
        and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        and "deletionTimestamp" not in metadata
    ):
        version = metadata["resourceVersion"]
        await client.delete(VOLUMES, key_of(volume), uid=metadata["uid"], resource_version=version)
