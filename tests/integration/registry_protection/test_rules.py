"""Rules for other kinds, the shipped examples among them."""

from pathlib import Path

import pytest
import yaml

from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, Kind
from tests.support.crds import install_kind
from tests.support.launcher import wait_exit, wait_healthy
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[3] / "examples"
IN_USE = "example.com/in-use"


def example(name):
    return yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())


def only_rule(protected, referrer, *references):
    def resource(kind):
        return {"resources": kind.plural, "apiVersion": kind.api_version}

    rule = {
        "name": "test",
        "protected": resource(protected),
        "finalizer": IN_USE,
        "referrers": [{**resource(referrer), "references": list(references)}],
    }
    return {"registryRule": {"enabled": False}, "rules": [rule]}


def test_secrets_used_by_deployments(api, start, proxy):
    service = start("--log-level=debug", config=example("secrets-used-by-deployments"), via=proxy)
    used = ["volume", "projected", "env", "env-from", "init", "pull"]
    for name in (*used, "unused", "unlabelled"):
        labels = {} if name == "unlabelled" else {"holdfast.dev/protect": "true"}
        api.create(SECRET, name, metadata={"labels": labels}, stringData={"password": "hunter2"})
    env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "env", "key": "password"}}}]
    pod = {
        "containers": [
            {
                "name": "a",
                "image": "a",
                "env": env,
                "envFrom": [{"secretRef": {"name": "env-from"}}],
            }
        ],
        "initContainers": [
            {"name": "i", "image": "a", "envFrom": [{"secretRef": {"name": "init"}}]}
        ],
        "imagePullSecrets": [{"name": "unlabelled"}, {"name": "pull"}],
        "volumes": [
            {"name": "e", "emptyDir": {}},
            {"name": "v", "secret": {"secretName": "volume"}},
            {"name": "p", "projected": {"sources": [{"secret": {"name": "projected"}}]}},
        ],
    }
    labels = {"app": "a"}
    template = {"metadata": {"labels": labels}, "spec": pod}
    api.create(DEPLOYMENT, "app", {"selector": {"matchLabels": labels}, "template": template})

    def protected():
        return {
            each["metadata"]["name"]
            for each in api.list(SECRET)
            if "finalizers" in each["metadata"]
        }

    eventually(lambda: protected() == set(used))
    api.delete(SECRET, "volume")
    api.wait_event("volume", "DeletionBlocked", "Deployment app")
    api.patch(SECRET, "pull", {"metadata": {"labels": None}})
    api.wait_finalizers(SECRET, "pull", [])

    api.delete(DEPLOYMENT, "app")
    eventually(lambda: not protected())
    assert len(api.list(SECRET)) == 7
    assert all("PartialObjectMetadata" in each.headers["Accept"] for each in proxy.seen("/secrets"))
    assert not proxy.seen("solar") and "hunter2" not in service.output()
    wait_healthy(service)


def test_releases_protect_component_versions(api, solar, new_namespace, start, holdfast):
    release = Kind(solar.version.api_version, "releases", "Release")
    install_kind(api, release)
    config = example("versions-used-by-releases")
    start(config=config)
    other = new_namespace()
    here = api.namespace
    api.create(release, "local", {"componentVersionRef": {"name": "a"}})
    other.create(release, "new", {"componentVersionRef": {"name": "b", "namespace": here}})
    other.create(
        release, "old", {"componentVersionRef": {"name": "c"}, "componentVersionNamespace": here}
    )
    solar.add_component("shop")
    for name in "abc":
        solar.add_version(name, "shop")
        api.wait_finalizers(solar.version, name, ["holdfast.dev/used-by-release"])

    tree = holdfast("why", "comp/shop", config=config)[1]
    assert tree.index(f"ComponentVersion {here}/b") < tree.index(f"Release {other.namespace}/new")
    api.delete(solar.version, "b")
    other.patch(release, "new", {"spec": {"componentVersionRef": {"name": "a"}}})
    api.wait_gone(solar.version, "b")
    api.delete(CRD, f"releases.{solar.group}")


def test_cluster_scoped_kinds_and_a_sibling_condition(api, new_namespace, start):
    version = f"{api.namespace}.example.com/v1"
    issuer = Kind(version, "clusterissuers", "ClusterIssuer", namespaced=False)
    certificate = Kind(version, "certificates", "Certificate")
    for kind in (issuer, certificate):
        install_kind(api, kind)
    when = {"path": "spec.issuerRef.kind", "values": ["ClusterIssuer"]}
    start(config=only_rule(issuer, certificate, {"name": "spec.issuerRef.name", "when": when}))
    other = new_namespace()
    for name, kind in (("namesake", "Issuer"), ("used", "ClusterIssuer")):
        api.create(issuer, name)
        other.create(certificate, name, {"issuerRef": {"name": name, "kind": kind}})
    api.wait_finalizers(issuer, "used", [IN_USE])
    assert api.finalizers(issuer, "namesake") == []

    api.delete(issuer, "used")
    other.wait_event("used", "BlocksDeletion")
    other.delete(certificate, "used")
    api.wait_gone(issuer, "used")


ROLE = Kind("rbac.authorization.k8s.io/v1", "clusterroles", "ClusterRole", namespaced=False)
HINT = 'metadata.annotations["example.com/{}"]'


def test_a_cluster_scoped_referrer_names_a_namespace(api, start):
    reference = {"name": HINT.format("name"), "namespace": HINT.format("namespace")}
    start(config=only_rule(CONFIG_MAP, ROLE, reference))
    api.create(CONFIG_MAP, "map")
    hints = {"example.com/name": "map", "example.com/namespace": api.namespace}
    api.create(ROLE, api.namespace, metadata={"annotations": hints})
    api.wait_finalizers(CONFIG_MAP, "map", [IN_USE])
    api.delete(ROLE, api.namespace)
    api.wait_finalizers(CONFIG_MAP, "map", [])


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (only_rule(CONFIG_MAP, ROLE, {"name": "a"}), "needs a namespace path"),
        (only_rule(ROLE, CONFIG_MAP, {"name": "a", "namespace": "b"}), "takes no namespace path"),
        (only_rule(NAMESPACE, CONFIG_MAP, {"name": "a"}), "its contents are deleted"),
    ],
)
def test_a_scope_mismatch_is_refused_at_start(start, config, reason):
    service = start(config=config, ready=False)
    assert wait_exit(service) == 2
    assert "rule test" in service.output() and reason in service.output()
