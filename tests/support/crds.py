"""Installing CRDs for a test."""

from tests.support.api import CRD, Refused
from tests.support.waiting import eventually


def install_kind(api, kind, versions=None):
    api.create(CRD, kind.crd_name, crd_spec(kind, versions))
    wait_served(api, kind)


def crd_spec(kind, versions=None):
    """Of a CRD that accepts anything."""
    group, version = kind.api_version.split("/")
    return {
        "group": group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"plural": kind.plural, "kind": kind.kind},
        "versions": versions or [crd_version(version)],
    }


def crd_version(name, schema=None, **changes):
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": name, "served": True, "storage": True, "subresources": {"status": {}}}
    return {**version, "schema": {"openAPIV3Schema": schema}, **changes}


def wait_served(api, kind):
    def served():
        try:
            listing = api.request("GET", f"/apis/{kind.api_version}").json()
            api.list(kind)
        except Refused:
            return False
        return any(each["name"] == kind.plural for each in listing["resources"])

    eventually(served, f"{kind.plural} is served")
