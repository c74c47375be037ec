"""Argo CD's waves and hooks as our orders."""

from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.render import other_tools
from holdfast_component_reconciler.render.helm import hooks
from tests.support.api import NAMESPACE
from tests.support.deployed import P, job, manifest

HOOK, WAVE = "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"
PHASES = "PreSync", "", "PostSync"


def orders(objects, *, of_chart=False):
    translated = other_tools.translate(objects, "shop", of_chart=of_chart)
    listed = (each.body["metadata"] for each in translated)
    return {m["name"]: int(m["annotations"].get(f"{P}/apply-order", 0)) for m in listed}


def rendered(*bodies):
    return [Rendered(body, "all.yaml") for body in bodies]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-9999, 9999)), min_size=1, unique=True))
def test_phases_come_before_waves_and_a_namespace_before_what_is_in_it(places):
    bodies = [
        job(str(at), "1", {WAVE: wave} | ({HOOK: PHASES[phase]} if PHASES[phase] else {}))
        for at, (phase, wave) in enumerate(places)
    ]
    found = orders(rendered(*bodies, manifest(NAMESPACE, "shop")))
    assert found.pop("shop") <= min(found.values())
    assert [places[int(name)] for name in sorted(found, key=found.get)] == sorted(places)
    assert all(abs(order) <= 32767 for order in found.values())


def test_a_charts_hooks_stay_around_its_waves():
    helms = [
        job(name, "1", {"helm.sh/hook": f"{name}-install", HOOK: "SyncFail"})
        for name in ("pre", "post")
    ]
    waves = [job(str(wave), "1", {WAVE: wave}) for wave in (-500, 500)]
    found = orders(
        hooks.translate(rendered(*helms, *waves), install=True, namespace="shop"), of_chart=True
    )
    assert sorted(found, key=found.get) == ["pre", "-500", "500", "post"]


def test_helms_hooks_in_plain_files_are_read_as_argo_cd_does():
    events = {"a": "post-upgrade", "b": "pre-install", "test": "test", "crd": "crd-install"}
    bodies = rendered(*(job(name, "1", {"helm.sh/hook": event}) for name, event in events.items()))
    found = orders(other_tools.with_helm_hooks_as_argos(bodies))
    assert sorted(found, key=found.get) == ["b", "crd", "a"]
