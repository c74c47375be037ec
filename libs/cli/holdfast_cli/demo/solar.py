"""SolAr objects for the story."""

from holdfast_common.kube.objects import Json


def solar(kind: str, name: str, **spec: object) -> Json:
    return {
        "apiVersion": "solar.opendefense.cloud/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }
