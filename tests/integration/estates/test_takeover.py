"""`holdfast import` on a cluster. The tests write what Flux and Argo CD would have written."""

import base64

import pytest
import yaml

from tests.integration.component_reconciler.test_helm_releases import files, helm
from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, SECRET, Api, Kind
from tests.support.crds import install_kind
from tests.support.data import PASSWORD, password
from tests.support.deployed import COMPONENT, JOB, chart, config_map, deployment, files_of, job
from tests.support.hooks import hook

__all__ = ["helm"]

KUSTOMIZATION = Kind("kustomize.toolkit.fluxcd.io/v1", "kustomizations", "Kustomization")
RELEASE = Kind("helm.toolkit.fluxcd.io/v2", "helmreleases", "HelmRelease")
GIT = Kind("source.toolkit.fluxcd.io/v1", "gitrepositories", "GitRepository")
APPLICATION = Kind("argoproj.io/v1alpha1", "applications", "Application")
SOURCE = {"kind": "GitRepository", "name": "estate"}
FINALIZER = {"finalizers": ["finalizers.fluxcd.io"]}


@pytest.fixture(autouse=True)
def their_kinds(plane, api):
    added = [k for k in (KUSTOMIZATION, RELEASE, GIT, APPLICATION) if not api.get(CRD, k.crd_name)]
    for kind in added:
        install_kind(api, kind)
    yield
    for kind in added:
        for obj in api.request("GET", f"/apis/{kind.api_version}/{kind.plural}").json()["items"]:
            metadata = obj["metadata"]
            Api(plane, metadata["namespace"]).set_finalizers(kind, metadata["name"], None)
        api.delete(CRD, kind.crd_name)
        api.wait_gone(CRD, kind.crd_name)


def applied_by(plane, api, manager, *objects):
    flags = "--server-side", "--force-conflicts", f"--field-manager={manager}", f"-n{api.namespace}"
    plane.kubectl("apply", *flags, "-f-", stdin=yaml.safe_dump_all(objects))


def add_source(api, estate):
    api.create(GIT, "estate", {"url": estate.url, "ref": {"branch": "main"}, "interval": "1s"})


def workload(api):
    found = api.get(DEPLOYMENT, "web")
    return found["metadata"]["uid"], found["spec"]


def test_a_kustomization_is_refused_on_a_difference_and_survives_any_interruption(
    plane, api, app, start, estate, holdfast, proxy
):
    estate.commit(web=[deployment("web"), config_map("a")])
    add_source(api, estate)
    spec = {"sourceRef": SOURCE, "path": "./web", "prune": True, "targetNamespace": api.namespace}
    api.create(KUSTOMIZATION, "parent", spec | {"path": "./parent"})
    labels = {
        f"kustomize.toolkit.fluxcd.io/{k}": v
        for k, v in (("name", "parent"), ("namespace", api.namespace))
    }
    api.create(KUSTOMIZATION, "web", spec, FINALIZER | {"labels": labels})
    start()

    def take_over(*flags, **options):
        return holdfast("import", "flux", "kustomization/web", "--take-over", *flags, **options)

    def refusal():
        status, out, _ = take_over("--yes")
        assert status == 1 and api.names(COMPONENT) == []
        return out

    assert "parent would make it again" in refusal()
    api.patch(KUSTOMIZATION, "parent", {"spec": {"suspend": True}})
    more = config_map("a") | {"data": {"v": "1", "extra": "1"}}
    applied_by(plane, api, "kustomize-controller", deployment("web", "2"), more)
    entries = [{"id": f"{api.namespace}_system__old_rbac.authorization.k8s.io_Role", "v": "v1"}]
    api.patch(KUSTOMIZATION, "web", {"status": {"inventory": {"entries": entries}}}, "status")
    out = refusal()
    assert (
        "our render differs" in out and "the source lacks data.extra" in out and "system:old" in out
    )
    applied_by(plane, api, "kustomize-controller", deployment("web"), config_map("a"))
    itself = [{"id": f"{api.namespace}_web_kustomize.toolkit.fluxcd.io_Kustomization", "v": "v1"}]
    api.patch(KUSTOMIZATION, "web", {"status": {"inventory": {"entries": itself}}}, "status")
    before = workload(api)
    assert take_over("--dry-run")[0] == 0 and take_over()[0] == 2 and api.names(COMPONENT) == []

    for step in (
        "^POST .*/components",
        "^PATCH .*/kustomizations",
        "^DELETE .*/kustomizations",
        "^PATCH .*/components",
    ):
        fault = proxy.inject(step, status=400)
        assert "run this again" in take_over("--yes", via=proxy)[2]
        fault.lift()
    assert take_over("--yes")[0] == 0
    app.wait("Ready", name="web")
    assert api.names(KUSTOMIZATION) == ["parent"] and workload(api) == before
    (copy,) = (name for name in api.names(SECRET) if "taken-over" in name)
    assert b"suspend" not in base64.b64decode(api.get(SECRET, copy)["data"]["object.yaml"])
    assert take_over("--yes")[0] == 0
    app.wait("Ready", name="web", lastAppliedRevision=estate.commit(web=[deployment("web")]))
    assert not app.value("a")


def test_a_helm_release_keeps_its_passwords_and_runs_no_hook(
    api, app, start, estate, holdfast, helm, new_namespace
):
    given = files(hook("migrate", "pre-upgrade"))
    estate.repository.commit({f"chart/{name}": text for name, text in given.items()})
    assert helm("install", "--set-string=v=1", given=given).returncode == 0
    home = new_namespace()
    for record in api.list(SECRET, "labelSelector=owner%3Dhelm"):
        metadata = record["metadata"]
        home.create(
            SECRET,
            metadata["name"],
            None,
            {"labels": metadata["labels"]},
            type=record["type"],
            data=record["data"],
        )
        api.delete(SECRET, metadata["name"])
    add_source(home, estate)
    spec = {"chart": {"spec": {"chart": "./chart", "sourceRef": SOURCE}}, "values": {"v": "1"}}
    home.create(
        RELEASE, "shop", spec | {"releaseName": "app", "targetNamespace": api.namespace}, FINALIZER
    )
    start(f"--namespace={home.namespace}")
    app.report_ready()

    def facts():
        return workload(api), [api.get(SECRET, name)["data"] for name in ("kept", "random")]

    before = facts()
    status, out, errors = holdfast(
        "import",
        "flux",
        "--take-over",
        "--yes",
        "--timeout=0s",
        f"-n{home.namespace}",
        limited=False,
    )
    assert status == 0, (out, errors)
    theirs = type(app)(home)
    theirs.wait("Processing", "Deployment", name="shop")
    app.report_ready()
    theirs.wait("Ready", name="shop")
    assert facts() == before and api.names(JOB) == [] and home.names(RELEASE) == []
    theirs.edit("shop", values={"v": "2"})
    theirs.wait("Processing", "Job", name="shop")


def test_an_application_is_adopted_as_argo_cd_has_rendered_it(
    plane, api, app, start, estate, holdfast
):
    managed = config_map("by", "{{ .Release.Service }}")
    hooks = hook("init", "pre-install"), job("sync", "1", {"argocd.argoproj.io/hook": "PreSync"})
    given = chart(files_of(managed, *hooks) | {"db.yaml": PASSWORD})
    estate.repository.commit({f"shop/{name}": text for name, text in given.items()})
    drawn = yaml.safe_load(PASSWORD) | {"stringData": {"password": "x" * 20}}
    applied_by(plane, api, "argocd-controller", config_map("by", "Helm"), drawn)
    spec = {
        "source": {"repoURL": estate.url, "path": "shop", "targetRevision": "HEAD"},
        "destination": {"namespace": api.namespace, "name": "in-cluster"},
    }
    api.create(
        APPLICATION, "shop", spec, {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}
    )
    start()
    status, out, errors = holdfast("import", "argocd", "--take-over", "--yes")
    assert status == 0, (out, errors)
    assert (password(api), app.value("by"), api.names(JOB)) == ("x" * 20, "Helm", [])
    assert api.names(APPLICATION) == [] and api.uid(CONFIG_MAP, "by")


def test_a_value_that_flux_has_substituted_from_a_secret_is_not_printed(api, estate, holdfast):
    add_source(api, estate)
    api.create(SECRET, "vars", stringData={"TOKEN": "open-sesame"})
    variables = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
    api.create(KUSTOMIZATION, "apps", {"sourceRef": SOURCE, "prune": True, "postBuild": variables})
    labels = {
        "kustomize.toolkit.fluxcd.io/name": "apps",
        "kustomize.toolkit.fluxcd.io/namespace": api.namespace,
    }
    for name, value in (("secret", "Bearer open-sesame"), ("plain", "hello")):
        spec = {"chart": {"spec": {"chart": "a", "sourceRef": SOURCE}}, "values": {"v": value}}
        api.create(RELEASE, name, spec, {"labels": labels})
    status, out, errors = holdfast("import", "flux")
    assert status == 1 and "sesame" not in out + errors and "import it from git" in errors
    assert [each["metadata"]["name"] for each in yaml.safe_load_all(out)] == ["apps", "plain"]


def test_files_are_followed_into_the_checkout_as_flux_builds_them(estate, holdfast):
    def flux(kind, name, **spec):
        return {
            "apiVersion": kind.api_version,
            "kind": kind.kind,
            "metadata": {"name": name},
            "spec": spec,
        }

    patch = {
        "target": {"kind": "HelmRelease"},
        "patch": "- {op: add, path: /spec/timeout, value: 9m}",
    }
    spec = {
        "sourceRef": SOURCE,
        "path": "web",
        "prune": True,
        "patches": [patch],
        "namePrefix": "new-",
    }
    release = flux(RELEASE, "web", chart={"spec": {"chart": "a", "sourceRef": SOURCE}})
    estate.repository.commit(
        {"web/kustomization.yaml": "{namePrefix: old-, resources: [all.yaml]}"}
    )
    source = flux(GIT, "estate", url=estate.url, ref={"branch": "main"})
    estate.commit(cluster=[source, flux(KUSTOMIZATION, "new-web", **spec)], web=[release])
    status, out, errors = holdfast("import", "flux", f"-f{estate.folder / 'cluster'}")
    made = {each["metadata"]["name"]: each["spec"] for each in yaml.safe_load_all(out)}
    assert status == 0 and made.keys() == {"new-web", "new-web-release"}, errors
    assert made["new-web-release"].items() >= {"timeout": "9m", "name": "new-web"}.items()


def test_a_take_over_goes_to_no_older_commit_and_a_newer_one_runs_its_hooks(
    plane, api, app, start, estate, holdfast
):
    migration = job("migrate", "1", {"argocd.argoproj.io/hook": "PreSync"})
    estate.commit(
        other=[config_map("other")], a=[config_map("a", "1")], b=[config_map("b", "1"), migration]
    )
    start()
    app.create(sourceRef={"git": {"url": estate.url, "interval": "1h"}}, path="other")
    app.wait("Ready")
    estate.commit(a=[config_map("a", "2")])
    applied_by(plane, api, "argocd-controller", config_map("a", "2"), config_map("b", "1"))
    source = {"repoURL": estate.url, "path": "a"}
    api.create(APPLICATION, "a", {"source": source, "destination": {"namespace": api.namespace}})
    assert (
        holdfast("import", "argocd", "app/a", "--take-over", "--yes")[0] == 0
        and app.value("a") == "2"
    )

    add_source(api, estate)
    api.create(
        KUSTOMIZATION, "b", {"sourceRef": SOURCE, "path": "b", "prune": True, "suspend": True}
    )
    status, out, _ = holdfast("import", "flux", "--take-over", "--yes")
    assert status == 0 and "holdfast resume b" in out
    estate.commit(b=[config_map("b", "2"), migration])
    holdfast("resume", "b", "--timeout=0s")
    app.wait("Processing", "Job", name="b")
