"""The built-in rule: SolAr's Registries, kept by RegistryBindings and Targets."""

from holdfast_common import Reference, Referrer, Rule, WatchedResource
from holdfast_common.protection.rules import Grants

GROUP = "solar.opendefense.cloud"
NAME = "registry"
REGISTRY_FINALIZER = f"{GROUP}/registry-ref"
BINDING_FINALIZER = f"{GROUP}/registrybinding-finalizer"

RESOURCES = {
    plural: WatchedResource(resources=plural, api_version=f"{GROUP}/v1alpha1", optional=optional)
    for plural, optional in (
        ("registries", False),
        ("registrybindings", False),
        ("targets", True),
        ("referencegrants", True),
    )
}


def registry_rule(*, grant_needed_to_keep: bool) -> Rule:
    render_registry = Reference(
        "spec.renderRegistryRef.name",
        namespaces=["spec.renderRegistryRef.namespace", "spec.renderRegistryNamespace"],
    )
    return Rule(
        name=NAME,
        protected="registries",
        finalizer=REGISTRY_FINALIZER,
        referrers=[
            Referrer("registrybindings", [Reference("spec.registryRef.name")], BINDING_FINALIZER),
            Referrer("targets", [render_registry]),
        ],
        grants=Grants("referencegrants", grant_needed_to_keep),
    )
