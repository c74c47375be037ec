"""An APIWatch on a private API group, and that group's CRDs."""

from holdfast_common.kube.conditions import find_condition
from tests.support.api import API_WATCH, CRD, Kind
from tests.support.crds import crd_version, install_kind
from tests.support.waiting import eventually

QUICK = {"debounce": "100ms", "recheckInterval": "300ms", "restartCooldown": "0s"}


class Routes:
    def __init__(self, api, group=""):
        self.api = api
        self.group = group or f"{api.namespace}.example.com"
        self.crd = f"routes.{self.group}"

    def watch(self, name="w", optional=True, **spec):
        versions = [f"{self.group}/v1", f"{self.group}/v1beta1"]
        routes = {"resources": "routes", "apiVersions": versions, "optional": optional}
        return self.api.create(API_WATCH, name, {"watchedResources": {"routes": routes}, **spec})

    def install(self, version="v1beta1", schema=None):
        kind = Kind(f"{self.group}/{version}", "routes", "Route")
        install_kind(self.api, kind, [crd_version(version, schema)])

    def serve(self, *served, schema=None):
        versions = [
            crd_version(name, schema, served=name in served, storage=name == "v1beta1")
            for name in ("v1beta1", "v1", "v1alpha1")
        ]
        self.api.patch(CRD, self.crd, {"spec": {"versions": versions}})

    def uninstall(self):
        self.api.delete(CRD, self.crd)
        self.api.wait_gone(CRD, self.crd)

    def status(self, name="w"):
        return (self.api.get(API_WATCH, name) or {}).get("status", {})

    def condition(self, kind, name="w"):
        return find_condition(self.status(name), kind) or {}

    def wait(self, name="w", **wanted):
        """Returns the status once it has these values."""
        return eventually(
            lambda: (status := self.status(name)) and wanted.items() <= status.items() and status,
            f"{name} has {wanted}",
        )

    def wait_version(self, version, name="w"):
        return self.wait(name, resolved={"routes": f"{self.group}/{version}"} if version else {})

    def wait_reason(self, reason, name="w", kind="Ready"):
        eventually(
            lambda: self.condition(kind, name).get("reason") == reason, f"{kind} is {reason}"
        )
        return self.condition(kind, name)
