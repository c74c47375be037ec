"""Where Kubernetes keeps Pod specs, and every place in one that names another object."""

from typing import NamedTuple

from holdfast_common.kube.objects import PODS, Resource
from holdfast_common.references.reference import Reference


class Workload(NamedTuple):
    """A kind that has a Pod spec."""

    resource: Resource
    #: The path to its Pod spec.
    pod_spec: str

    def references(self, kind: str) -> list[Reference]:
        """List where it names objects of `kind`, which is a key of `POD_SPEC_PATHS`."""
        return [Reference(f"{self.pod_spec}.{path}") for path in POD_SPEC_PATHS[kind]]


_TEMPLATE = "spec.template.spec"

#: Owners come before what they make, since a message should name the Deployment first.
WORKLOADS = (
    Workload(Resource("apps/v1", "deployments", "Deployment"), _TEMPLATE),
    Workload(Resource("apps/v1", "statefulsets", "StatefulSet"), _TEMPLATE),
    Workload(Resource("apps/v1", "daemonsets", "DaemonSet"), _TEMPLATE),
    Workload(Resource("batch/v1", "cronjobs", "CronJob"), f"spec.jobTemplate.{_TEMPLATE}"),
    Workload(Resource("batch/v1", "jobs", "Job"), _TEMPLATE),
    Workload(Resource("v1", "replicationcontrollers", "ReplicationController"), _TEMPLATE),
    Workload(Resource("apps/v1", "replicasets", "ReplicaSet"), _TEMPLATE),
    Workload(Resource("v1", "podtemplates", "PodTemplate"), "template.spec"),
    Workload(PODS, "spec"),
)

#: The kinds of volume with a `secretRef`, in a Pod and in a PersistentVolume alike.
VOLUMES_WITH_SECRET = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")


def _in_containers(*paths: str) -> list[str]:
    lists = ("containers", "initContainers", "ephemeralContainers")
    return [f"{field}[*].{path}" for field in lists for path in paths]


#: The paths, by the kind that they name. An `optional` reference counts too, since the Pod would
#: start without it.
POD_SPEC_PATHS = {
    "Secret": [
        *_in_containers("env[*].valueFrom.secretKeyRef.name", "envFrom[*].secretRef.name"),
        "imagePullSecrets[*].name",
        "volumes[*].secret.secretName",
        "volumes[*].projected.sources[*].secret.name",
        "volumes[*].csi.nodePublishSecretRef.name",
        "volumes[*].azureFile.secretName",
        *(f"volumes[*].{volume}.secretRef.name" for volume in VOLUMES_WITH_SECRET),
    ],
    "ConfigMap": [
        *_in_containers("env[*].valueFrom.configMapKeyRef.name", "envFrom[*].configMapRef.name"),
        "volumes[*].configMap.name",
        "volumes[*].projected.sources[*].configMap.name",
    ],
    "PersistentVolumeClaim": ["volumes[*].persistentVolumeClaim.claimName"],
    "ServiceAccount": ["serviceAccountName", "serviceAccount"],
    "PriorityClass": ["priorityClassName"],
    "StorageClass": ["volumes[*].ephemeral.volumeClaimTemplate.spec.storageClassName"],
}
