"""Charts that name an object twice, share their crds/, or fail at their first hook."""

import json

import pytest

from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, SECRET, SERVICE_ACCOUNT, Kind
from tests.support.deployed import JOB, chart, config_map, crd_of, deployment, files_of, manifest
from tests.support.hooks import chart_of, hook
from tests.support.waiting import eventually
from tests.support.workloads import wait_all_ready

PRE_INSTALL = {"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "-10"}


@pytest.fixture
def widget(api):
    return Kind(f"{api.namespace}.example.com/v1", "widgets", "Widget")


def with_crds(widget, *objects, name="main"):
    files = chart(files_of(config_map(name), *objects))
    return files | {"crds/widget.json": json.dumps(crd_of(widget))}


def test_a_crd_may_come_twice_and_goes_before_a_hook_of_its_kind(api, app, start, widget):
    start()
    inner = {f"charts/inner/{k}": v for k, v in with_crds(widget, name="inner").items()}
    patch = {"patch": json.dumps(config_map("main", "patched"))}
    files = with_crds(widget, manifest(widget, "first", PRE_INSTALL)) | inner
    app.deploy(files=files, postBuild={"patches": [patch]})
    app.wait("Ready")
    assert api.names(widget) == ["first"] and app.value("main") == "patched"


def test_two_components_share_the_crds_of_one_chart(api, app, start, widget):
    def owner():
        annotations = api.get(CRD, widget.crd_name)["metadata"]["annotations"]
        return annotations["component-operator.cs.sap.com/owner-id"].rpartition("/")[2]

    start()
    for name in ("first", "second", "third"):
        app.deploy(files=with_crds(widget, manifest(widget, name), name=name), name=name)
        app.wait("Ready", name=name)
    app.wait("Ready", "crds/ are used as Component", name="second")
    uid = api.uid(CRD, widget.crd_name)
    app.remove("third")
    assert owner() == "first"
    app.remove("first")
    assert (owner(), api.uid(CRD, widget.crd_name)) == ("second", uid)
    assert api.names(widget) == ["second"]
    app.remove("second")
    api.wait_gone(CRD, widget.crd_name)


def test_a_hook_may_have_the_name_of_an_object_or_of_another_hook(api, app, start):
    def files(value):
        passing = PRE_INSTALL | {
            "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded"
        }
        return chart_of(
            manifest(SERVICE_ACCOUNT, "app"),
            manifest(SERVICE_ACCOUNT, "app", passing),
            config_map("twice", "before", PRE_INSTALL),
            config_map("twice", "after", {"helm.sh/hook": "post-install"}),
            hook("work", "pre-install,pre-upgrade"),
            hook("work", "post-install"),
            value=value,
        )

    start()
    app.deploy(files=files("1"))
    eventually(lambda: api.get(JOB, "work"), "the first hook runs")
    assert api.get(SERVICE_ACCOUNT, "app") and app.value("main") is None
    wait_all_ready(app)
    assert api.names(JOB) == ["work", "work-post"] and app.value("twice") == "after"
    app.publish(files=files("2"))
    app.wait("Processing", revision=2)
    wait_all_ready(app)
    assert api.get(SERVICE_ACCOUNT, "app") and app.value("main") == "2"


def test_a_hook_that_is_no_job_holds_up_no_wave(api, app, start):
    start()
    app.deploy(files=chart_of(deployment("early", options=PRE_INSTALL)))
    app.wait("Ready")
    assert api.names(DEPLOYMENT) == ["early"] and api.names(CONFIG_MAP) == ["main"]


@pytest.mark.parametrize("tag", ["failing", "never-ready"])
def test_it_stays_an_install_until_the_first_hooks_have_passed(api, app, start, workloads, tag):
    def files(image):
        guarded = '{{ if .Release.IsUpgrade }}{{ fail "needs a password" }}{{ end }}'
        hooks = hook("init", "pre-install", image, backoffLimit=0), hook("backup", "pre-upgrade")
        return chart(files_of(manifest(SECRET, "db"), *hooks) | {"guard.yaml": guarded})

    start()
    app.deploy(files=files(tag))
    app.wait("Error/Failed" if tag == "failing" else "Processing", "Job")
    app.update(files=files("1"))
    assert api.names(JOB) == ["init"] and api.get(SECRET, "db")


def test_a_null_limit_is_not_set(api, app, start):
    workload = deployment("web")
    resources = {"requests": {"cpu": "100m"}, "limits": {"cpu": None, "memory": "64Mi"}}
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = resources
    start()
    app.deploy(workload)
    wait_all_ready(app)
    (container,) = api.get(DEPLOYMENT, "web")["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {"memory": "64Mi"}


def test_an_empty_first_render_is_an_error(app, start):
    start()
    app.deploy(files={"README.md": "nothing"})
    app.wait("Error", "the source renders no object, so spec.path may be wrong")


def test_a_chart_knows_its_own_object_by_helms_marks(api, app, start):
    own = """
{{ $found := lookup "v1" "ConfigMap" .Release.Namespace "b" }}
{{ $release := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found }}
{{ if or (not $found) (eq $release .Release.Name) }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}
{{ end }}
"""
    start()
    app.deploy(files=chart(files_of(config_map("a")) | {"b.yaml": own}))
    app.wait("Ready")
    app.update(files=chart(files_of(config_map("a", "2")) | {"b.yaml": own}))
    assert api.names(CONFIG_MAP) == ["a", "b"]
