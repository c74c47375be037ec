"""SolAr's kinds, under their own group or a private copy of it."""

import yaml

from holdfast_cli.catalog import crd_manifests
from tests.support.api import CRD, Kind
from tests.support.crds import wait_served
from tests.support.waiting import eventually

GROUP = "solar.opendefense.cloud"
COMPONENT_REF = f"{GROUP}/component-ref"
REGISTRY_REF = f"{GROUP}/registry-ref"
BINDING_FINALIZER = f"{GROUP}/registrybinding-finalizer"
#: Settings under which component-gc does not wait for the versions of an orphan.
SWEEP_AT_ONCE = {"sweepDelay": "0s"}
_CRDS = crd_manifests([GROUP])


class Solar:
    """Tests that install or delete CRDs take a group of their own."""

    def __init__(self, api, group=GROUP):
        self.api = api
        self.group = group
        version = f"{group}/v1alpha1"
        self.component = Kind(version, "components", "Component")
        self.version = Kind(version, "componentversions", "ComponentVersion")
        self.registry = Kind(version, "registries", "Registry")
        self.binding = Kind(version, "registrybindings", "RegistryBinding")
        self.target = Kind(version, "targets", "Target")
        self.grant = Kind(version, "referencegrants", "ReferenceGrant")

    def watched(self, *kinds):
        return {"watchedResources": {k.plural: {"apiVersion": k.api_version} for k in kinds}}

    def crd_name(self, kind):
        return f"{kind.plural}.{self.group}"

    def install(self, *kinds):
        crds = {
            c["metadata"]["name"]: c for c in yaml.safe_load_all(_CRDS.replace(GROUP, self.group))
        }
        for kind in kinds:
            spec = crds[self.crd_name(kind)]["spec"]
            if self.group != GROUP:
                del spec["names"]["shortNames"]  # or they would be ambiguous for other tests
            self.api.create(CRD, self.crd_name(kind), spec)
        for kind in kinds:
            wait_served(self.api, kind)

    def add_component(self, name, **metadata):
        spec = {"scheme": "https", "registry": "registry.example", "repository": name}
        return self.api.create(self.component, name, spec, metadata)

    def add_version(self, name, component, **metadata):
        return self.api.create(self.version, name, {"componentRef": {"name": component}}, metadata)

    def add_protected(self, name, **metadata):
        """A Component with the version `<name>-1`, once the service has protected it."""
        self.add_component(name, **metadata)
        self.add_version(f"{name}-1", name)
        self.wait_protected(name)
        return self.api.get(self.component, name)

    def protected(self, name):
        return COMPONENT_REF in (self.api.finalizers(self.component, name) or ())

    def wait_protected(self, name):
        eventually(lambda: self.protected(name), f"{name} is protected")

    def catch_up(self, name="canary"):
        """Return once the service has acted on everything before: it collects a newer Component."""
        self.add_protected(name)
        self.api.delete(self.version, f"{name}-1")
        self.api.wait_gone(self.component, name)

    @property
    def registry_kinds(self):
        return self.registry, self.binding, self.target, self.grant

    def add_registry(self, name, **metadata):
        return self.api.create(self.registry, name, {"hostname": f"{name}.example"}, metadata)

    def add_binding(self, name, registry, **metadata):
        return self.api.create(self.binding, name, {"registryRef": {"name": registry}}, metadata)

    def add_target(self, name, registry, namespace="", **metadata):
        reference = {"name": registry, "namespace": namespace}
        return self.api.create(self.target, name, {"renderRegistryRef": reference}, metadata)

    def add_grant(self, name, namespace, from_kind="Target", to_kind="Registry"):
        spec = {
            "from": [{"group": self.group, "kind": from_kind, "namespace": namespace}],
            "to": [{"group": self.group, "kind": to_kind}],
        }
        return self.api.create(self.grant, name, spec)

    def add_bound(self, name):
        """A Registry with the binding `<name>-1`, once the service has protected it."""
        self.add_registry(name)
        self.add_binding(f"{name}-1", name)
        self.wait_registry(name, protected=True)

    def registry_protected(self, name):
        return REGISTRY_REF in self.api.finalizers(self.registry, name)

    def wait_registry(self, name, protected):
        eventually(lambda: self.registry_protected(name) == protected, f"{name}: {protected=}")

    def catch_up_registries(self):
        """Return once the service has protected and released a newer Registry."""
        self.add_bound("canary")
        self.api.delete(self.registry, "canary")
        self.api.delete(self.binding, "canary-1")
        self.api.wait_gone(self.registry, "canary")
        self.api.wait_gone(self.binding, "canary-1")
