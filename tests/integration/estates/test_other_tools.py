"""Flux's and Argo CD's annotations on objects, on the real service."""

import pytest

from tests.support.api import CONFIG_MAP
from tests.support.deployed import JOB, config_map, files_of, job
from tests.support.hooks import story
from tests.support.waiting import eventually

FLUX, ARGO = "kustomize.toolkit.fluxcd.io", "argocd.argoproj.io"


def hook(name, phase, wave=0, policy=""):
    options = {"hook": phase, "sync-wave": wave, "hook-delete-policy": policy}
    return job(name, "1", {f"{ARGO}/{key}": value for key, value in options.items()})


@pytest.mark.usefixtures("workloads")
def test_hooks_and_waves_run_in_order_and_again_after_a_change(api, app, start, proxy):
    generated = hook("", "PreSync", 5)
    generated["metadata"] |= {"name": None, "generateName": "schema-"}
    hooks = generated, hook("mid", "Sync", 1), hook("post", "PostSync", -5, "HookSucceeded")
    hooks += hook("never", "Skip"), hook("bye", "PreDelete")

    def objects(value):
        waves = {"first": -1, "last": 2}
        return *hooks, *(config_map(k, value, {f"{ARGO}/sync-wave": v}) for k, v in waves.items())

    start(via=proxy)
    app.deploy(*objects("1"))
    app.wait("Ready")
    (schema,) = set(api.names(JOB)) - {"mid"}
    once = story(proxy)
    assert schema.startswith("schema-") and once == [
        schema,
        "first",
        "mid",
        "last",
        "post",
        "-post",
    ]
    app.update(*objects("2"))
    assert story(proxy)[len(once) :] == [
        f"-{schema}",
        schema,
        "first",
        "-mid",
        "mid",
        "last",
        "post",
        "-post",
    ]
    before = len(story(proxy))
    app.remove()
    assert [step for step in story(proxy)[before:] if step in ("bye", "-last", "-first")] == [
        "bye",
        "-last",
        "-first",
    ]


def test_flux_objects_are_created_once_skipped_paused_and_forced(api, app, start):
    def objects(value):
        marks = {"once": ("ssa", "IfNotPresent"), "skipped": ("reconcile", "disabled")}
        marked = (config_map(k, value, {f"{FLUX}/{key}": v}) for k, (key, v) in marks.items())
        forced = config_map("forced", value, {f"{FLUX}/force": "enabled"}, immutable=True)
        return *marked, forced, config_map("paused", value)

    api.create(CONFIG_MAP, "once", data={"v": "theirs"})
    start()
    app.deploy(*objects("1"))
    app.wait("Ready")
    api.patch(CONFIG_MAP, "paused", {"metadata": {"labels": {f"{FLUX}/reconcile": "disabled"}}})
    app.update(*objects("2"))
    assert [app.value(name) for name in ("once", "skipped", "forced", "paused")] == [
        "theirs",
        None,
        "2",
        "1",
    ]
    app.wait("Ready", f"as {FLUX}/reconcile asks")
    api.delete(CONFIG_MAP, "once")
    eventually(lambda: app.value("once") == "2")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (f"{ARGO}/hook", "SyncFail"),
        (f"{ARGO}/sync-wave", "soon"),
        (f"{ARGO}/sync-options", "Frobnicate=true"),
        (f"{FLUX}/ssa", "Sometimes"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(refusal, name, value):
    errors = refusal(files_of(job("a", "1", {name: value})))
    assert f"Job a: {name}" in errors and value.lower() in errors.lower()
