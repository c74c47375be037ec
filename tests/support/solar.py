"""SolAr's kinds, under their own group or a private copy of it."""

import yaml

from holdfast_cli.catalog import crd_manifests
from tests.support.api import CRD, Kind, Refused
from tests.support.waiting import eventually

GROUP = "solar.opendefense.cloud"
COMPONENT_REF = f"{GROUP}/component-ref"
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


def wait_served(api, kind):
    def served():
        try:
            listing = api.request("GET", f"/apis/{kind.api_version}").json()
            api.list(kind)
        except Refused:
            return False
        return any(each["name"] == kind.plural for each in listing["resources"])

    eventually(served, f"{kind.plural} is served")
