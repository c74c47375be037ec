"""The chart's admission policies, on a real API server: no more rights than the author has."""

import copy
import re
import types

import pytest

from holdfast_cli.main import main
from holdfast_sandbox.control_plane import ControlPlane
from tests.support.api import NAMESPACE, ROLE, ROLE_BINDING, SERVICE_ACCOUNT, Api, Kind, Refused
from tests.support.chart import Helm, run_deployment
from tests.support.crds import install_kind
from tests.support.deployed import BLUEPRINT, COMPONENT, Deployer, config_map, manifest
from tests.support.notifying import NOTIFIER
from tests.support.sets import COMPONENT_SET, spec_of
from tests.support.waiting import eventually

ADMISSION = "admissionregistration.k8s.io/v1"
POLICY = Kind(ADMISSION, "validatingadmissionpolicies", "", False)
BINDING = Kind(ADMISSION, "validatingadmissionpolicybindings", "", False)
GIT_REPOSITORY = Kind("source.toolkit.fluxcd.io/v1", "gitrepositories", "GitRepository")
GROUPS = ["core.cs.sap.com", "source.toolkit.fluxcd.io"]
EVERY_VERB = {"apiGroups": GROUPS, "resources": ["*"], "verbs": ["*"]}
READING_SECRETS = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}
WRITING = ["get", "list", "watch", "create", "patch", "delete"]
SOURCE = {"sourceRef": {"blueprint": {"name": "app"}}}
OWN_RIGHTS = "deploys with the rights of Holdfast itself"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as running:
        Api(running).create(NAMESPACE, "holdfast")
        yield running


@pytest.fixture(scope="module")
def install(plane, tmp_path_factory):
    """Installs or upgrades the chart, unless it has these values already."""
    helm, installed = Helm(tmp_path_factory.mktemp("helm"), plane), []

    def run(**values):
        if installed[-1:] != [values]:
            helm.with_values("upgrade", values, "--install", "--reset-values")
            installed.append(values)

    return run


@pytest.fixture
def api(new_namespace):
    """In a namespace apart from the release's."""
    return new_namespace()


def with_token(api, token):
    other = copy.copy(api)
    other.plane = types.SimpleNamespace(token=token)
    return other


def author_in(api, name="author", *rules):
    """Someone with every verb on Components and their sources, in this one namespace."""
    api.create(SERVICE_ACCOUNT, name)
    api.create(ROLE, name, rules=[EVERY_VERB, *rules])
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    api.create(
        ROLE_BINDING, name, roleRef=role, subjects=[{"kind": "ServiceAccount", "name": name}]
    )
    author = with_token(api, api.token_of(name))
    eventually(lambda: "cannot" not in creating(author, SOURCE), "the role is in force")
    return author


def refusal(api, method, path, body=None, content_type="application/json"):
    """Why a dry run is refused. Empty if it is not."""
    try:
        api.request(method, f"{path}?dryRun=All", body, content_type)
    except Refused as refused:
        return str(refused)
    return ""


def creating(api, spec, kind=COMPONENT, name="new", **metadata):
    return refusal(api, "POST", api.path(kind), manifest(kind, name, spec=spec, metadata=metadata))


def patching(api, patch, kind=COMPONENT, name="app"):
    return refusal(api, "PATCH", api.path(kind, name), patch, "application/merge-patch+json")


def guarded_author(api):
    author = author_in(api)
    eventually(lambda: OWN_RIGHTS in creating(author, SOURCE), "the policy is in force")
    return author


def test_a_spec_takes_the_rights_that_it_would_use(install, api):
    install()
    author, reader = guarded_author(api), author_in(api, "reader", READING_SECRETS)
    said = creating(author, SOURCE)
    assert said.startswith("403") and "spec.serviceAccountName" in said
    assert "deploy-as-service" in said
    verbs = ["create", "deploy-as-service"]
    trusted = with_token(api, api.token_with("trusted", [EVERY_VERB | {"verbs": verbs}]))
    eventually(lambda: not creating(trusted, SOURCE), "the verb is in force")
    secret, account = {"secretRef": {"name": "s"}}, {"serviceAccountName": "deployer"}
    elsewhere = {"name": "app", "namespace": "other"}
    for spec, why in [
        (account, ""),
        (account | {"kubeConfig": secret}, ""),
        (account | {"sourceRef": {"blueprint": elsewhere | {"namespace": api.namespace}}}, ""),
        (account | {"valuesFrom": [{"kind": "ConfigMap", "name": "c"}]}, ""),
        ({"serviceAccountName": ""}, OWN_RIGHTS),
        ({"kubeConfig": secret}, OWN_RIGHTS),
        ({"suspend": True}, OWN_RIGHTS),
        (account | {"sourceRef": {"blueprint": elsewhere}}, "another namespace"),
        (account | {"sourceRef": {"fluxHelmChart": elsewhere}}, "another namespace"),
        (account | {"valuesFrom": [{"name": "s"}]}, "reads Secrets"),
        (account | {"postBuild": {"substituteFrom": [{"name": "s"}]}}, "reads Secrets"),
        (account | {"postBuild": {"substituteFrom": [{"name": "c", "kind": "ConfigMap"}]}}, ""),
        (account | {"valuesFiles": [{"path": "a"}, {"path": "a", "git": {"url": "u"}}]}, ""),
        (
            account | {"valuesFiles": [{"path": "a", "git": {"url": "u", **secret}}]},
            "reads Secrets",
        ),
        (account | {"decryption": secret}, "reads Secrets"),
        (account | {"sourceRef": {"git": {"url": "https://host/a", **secret}}}, "reads Secrets"),
    ]:
        said = creating(author, SOURCE | spec)
        assert why in said and bool(said) == bool(why), spec
        assert bool(creating(reader, SOURCE | spec)) == (why not in ("", "reads Secrets")), spec
        assert creating(trusted, SOURCE | spec) == creating(api, SOURCE | spec) == ""
    neighbour = author_in(Api(api.plane, "holdfast"))
    own = SOURCE | {"serviceAccountName": "holdfast-component-reconciler"}
    assert "an account of Holdfast itself" in creating(neighbour, own)
    assert creating(neighbour, SOURCE | account) == creating(author, own) == ""


def test_operating_takes_no_verb_but_changing_does(install, api):
    def annotation(name, value="1"):
        return {"metadata": {"annotations": {name: value}}}

    install()
    author = guarded_author(api)
    metadata = {"finalizers": ["example.com/f"], "annotations": {"holdfast.dev/prune-limit": "1%"}}
    Deployer(api).create(metadata=metadata, path="prod", values={"a": {"b": 1}})
    for patch in (
        {"spec": {"suspend": True}},
        {"spec": {"deletePolicy": "Orphan"}},
        {"spec": {"serviceAccountName": "deployer", "path": "mine"}},
        {"metadata": {"finalizers": None, "labels": {"team": "a"}}},
        *map(annotation, ("holdfast.dev/approve", "holdfast.dev/rollback-to", "example.com/a")),
        annotation("reconcile.fluxcd.io/requestedAt"),
    ):
        assert patching(author, patch) == "", patch
    assert patching(author, {"status": {"state": "Ready"}}, name="app/status") == ""
    assert refusal(author, "DELETE", author.path(COMPONENT, "app")) == ""
    widening = "allow-empty", "prune-limit", "confirm-prune", "prune-in-use"
    for patch in (
        {"spec": {"path": None}},
        {"spec": {"values": {"a": {"b": 2}}}},
        {"spec": {"suspend": True, "namespace": "other"}},
        *(annotation(f"holdfast.dev/{name}") for name in widening),
        annotation("holdfast.dev/prune-limit", None),
    ):
        assert OWN_RIGHTS in patching(author, patch), patch
    Deployer(api).edit(suspend=True, deletePolicy="Orphan")
    assert patching(author, {"spec": {"suspend": None}}) == ""
    assert OWN_RIGHTS in patching(author, {"spec": {"deletePolicy": "Delete"}})
    Deployer(api).edit(serviceAccountName="deployer")
    assert OWN_RIGHTS in patching(author, {"spec": {"serviceAccountName": None}})


def test_a_source_takes_the_rights_of_the_components_that_deploy_it(install, api):
    install()
    install_kind(api, GIT_REPOSITORY)
    author, app, edit = guarded_author(api), Deployer(api), {"spec": {"files": {"a": "b"}}}
    app.deploy(config_map("a"), name="own", serviceAccountName="deployer")
    app.publish(config_map("a"), name="unused")
    app.create("missing")
    app.create("flux", sourceRef={"fluxGitRepository": {"name": "unused"}})
    app.deploy(config_map("a"))
    eventually(lambda: OWN_RIGHTS in patching(author, edit, BLUEPRINT), "sources are guarded", 60)
    # This policy fails open, so the size of a Blueprint must not use up its budget.
    many = {"spec": {"files": dict.fromkeys(map(str, range(30_000)), "a")}}
    assert OWN_RIGHTS in patching(author, many, BLUEPRINT)
    assert "Component missing" in creating(author, edit["spec"], BLUEPRINT, "missing")
    assert "Component flux" in creating(author, {}, GIT_REPOSITORY, "unused")
    assert patching(author, edit, BLUEPRINT, "own") == ""
    assert patching(author, edit, BLUEPRINT, "unused") == patching(api, edit, BLUEPRINT) == ""
    assert patching(author, {"metadata": {"finalizers": ["example.com/f"]}}, BLUEPRINT) == ""


def test_doctor_reports_a_policy_that_is_not_in_force(install, api, capsys):
    def report():
        where = f"--kubeconfig={api.plane.kubeconfig}", "-n", api.namespace
        main(["doctor", "--service=component-reconciler", *where])
        out = capsys.readouterr().out
        return re.findall(r"FAULT  (?!Lease).*", out), out  # no Pod runs, so none holds the Lease

    def fault():
        return "\n".join(report()[0])

    install()
    assert report()[0] == [] and "is enforced" in report()[1]
    name = "holdfast-component-reconciler-components.holdfast"
    nowhere = {"namespaceSelector": {"matchLabels": {"a": "b"}}}
    for kind, change, why in (
        (BINDING, {"validationActions": ["Warn"]}, "does not deny"),
        (BINDING, {"matchResources": nowhere}, "does not deny"),
        (BINDING, {"policyName": "other"}, "has no binding"),
        (POLICY, {"failurePolicy": "Ignore"}, "failurePolicy"),
        (POLICY, {"matchConstraints": nowhere}, "other namespaces"),
    ):
        before = api.get(kind, name)
        changed = api.patch(kind, name, {"spec": change})
        assert why in fault()
        before["metadata"]["resourceVersion"] = changed["metadata"]["resourceVersion"]
        api.request("PUT", api.path(kind, name), before)
    Deployer(api).create(sourceRef={"blueprint": {"name": "app", "namespace": "other"}})
    assert "whoever may edit other/app" in report()[1]
    install(admissionPolicy={"enabled": False})
    assert "is missing" in fault()
    install(admissionPolicy={"enabled": False}, multitenancy={"enabled": True})
    assert report()[0] == []


def test_an_upgrade_keeps_components_running_and_nested_ones_follow_their_parent(
    install, api, launch, tmp_path
):
    def nesting(name):
        return manifest(COMPONENT, name, spec=SOURCE | {"suspend": True})

    install(admissionPolicy={"enabled": False}, multitenancy={"enabled": True})
    author, app = author_in(api), Deployer(api)
    eventually(lambda: not creating(author, SOURCE), "there is no policy")
    Deployer(author).deploy(config_map("a"))
    impersonating = {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]}
    rules = [
        impersonating,
        {"apiGroups": ["", *GROUPS], "resources": ["configmaps", "components"], "verbs": WRITING},
    ]
    install(componentReconciler={"clusterAdmin": False, "extraRules": rules})
    eventually(lambda: creating(author, SOURCE), "the policy is in force")
    run_deployment(Api(api.plane, "holdfast"), launch, "holdfast-component-reconciler", tmp_path)
    app.wait("Ready")
    app.deploy(nesting("of-the-service"), name="root")
    app.deploy(nesting("of-the-author"), name="team", serviceAccountName="author")
    eventually(lambda: api.get(COMPONENT, "of-the-service"), "the service has made its child")
    app.wait("Error", OWN_RIGHTS, name="team")
    Deployer(author).remove()


def test_a_release_guards_only_the_components_that_it_takes(install, api, new_namespace):
    config = {"namespace": api.namespace, "watchLabelSelector": "tier in (a, b),!old,team!=x"}
    install(componentReconciler={"config": config, "shards": [{"name": "s"}]})
    author, outsider, taken = author_in(api), author_in(new_namespace()), {"tier": "a"}
    eventually(
        lambda: creating(author, SOURCE, labels=taken) and not creating(author, SOURCE),
        "the policy is in force",
    )
    assert creating(outsider, SOURCE, labels=taken) == ""
    assert OWN_RIGHTS in creating(author, SOURCE, labels=taken | {"holdfast.dev/shard": "s"})
    for labels in ({"tier": "c"}, taken | {"old": ""}, taken | {"team": "x"}):
        assert creating(author, SOURCE, labels=labels) == ""
    Deployer(author).create()
    assert OWN_RIGHTS in patching(author, {"metadata": {"labels": taken}})

    install(componentReconciler={"config": {"defaultServiceAccount": "deployer"}})
    elsewhere = {"sourceRef": {"blueprint": {"name": "app", "namespace": "other"}}}
    eventually(lambda: "another namespace" in creating(outsider, elsewhere), "the new policy")
    assert creating(outsider, SOURCE) == ""


def test_values_from_a_release_without_the_switch_get_the_policies(template):
    kinds = [each["kind"] for each in template({"admissionPolicy": None}).values()]
    assert kinds.count("ValidatingAdmissionPolicyBinding") == 7


def test_a_set_takes_the_rights_that_its_members_would(install, api):
    install()
    sets = {"apiGroups": ["holdfast.dev"], "resources": ["*"], "verbs": ["*"]}
    author = author_in(api, "author", sets)
    account, secret = {"serviceAccountName": "deployer"}, {"secretRef": {"name": "s"}}

    def asking(who, member, **fields):
        return creating(
            who, spec_of("https://example.com/a", member=member, **fields), COMPONENT_SET
        )

    eventually(lambda: OWN_RIGHTS in asking(author, {}), "the policy is in force")
    assert asking(author, account) == asking(api, {}) == ""
    for member in (
        {"valuesFrom": [{"name": "s", "kind": "${set.env}"}]},
        {"sourceRef": {"git": {"url": "u", **secret}}},
        {"decryption": secret},
    ):
        assert "reads Secrets" in asking(author, account | member)
    assert "lists Secrets" in asking(author, account, generators=[{"clusters": {"selector": {}}}])
    only_sets = with_token(api, api.token_with("only-sets", [sets]))
    eventually(lambda: "writes Components" in asking(only_sets, account), "it is refused")

    api.create(COMPONENT_SET, "app", spec_of("https://example.com/a"))
    assert patching(author, {"spec": {"suspend": True}}, COMPONENT_SET) == ""
    rows = {"generators": [{"list": [{"env": "other"}]}]}
    assert OWN_RIGHTS in patching(author, {"spec": rows}, COMPONENT_SET)
    api.patch(COMPONENT_SET, "app", {"spec": {"template": {"spec": account}}})
    forged = {"status": {"history": [{"revision": 1, "digest": "mine"}]}}
    assert "Only Holdfast" in patching(author, forged, COMPONENT_SET, "app/status")


def test_nobody_gives_anothers_name_or_sends_with_a_secret_that_they_may_not_read(install, api):
    install()
    own_kinds = {"apiGroups": ["holdfast.dev"], "resources": ["*"], "verbs": ["*"]}
    author = author_in(api, "author", own_kinds)
    name = f"system:serviceaccount:{api.namespace}:author"
    api.create(
        COMPONENT, "app", SOURCE, {"annotations": {"acted-by.holdfast.dev/suspend": "0 1 ada"}}
    )

    def giving(value):
        annotations = {"acted-by.holdfast.dev/suspend": value}
        return patching(
            author, {"metadata": {"annotations": annotations}, "spec": {"suspend": True}}
        )

    eventually(lambda: name in giving("0 2 ada"), "the policy is in force")
    assert name in giving(f"0 2 ada {name}") and name in giving(name)
    assert giving(f"0 2 {name}") == giving("0 1 ada") == giving(None) == ""
    forged = {
        "status": {"actions": [{"verb": "approve", "at": "2026-01-01T00:00:00Z", "user": "ada"}]}
    }
    assert "Only Holdfast" in patching(author, forged, name="app/status")

    spec = {"type": "Slack", "secretRef": {"name": "chat"}}
    eventually(lambda: "reads the Secret chat" in creating(author, spec, NOTIFIER), "it is refused")
    assert creating(api, spec, NOTIFIER) == ""
