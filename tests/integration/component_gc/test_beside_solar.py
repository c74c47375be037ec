"""The writes of SolAr's discovery and of its own controller, sent by hand."""

from tests.support.api import CONFIG_MAP, Refused
from tests.support.solar import COMPONENT_REF, SWEEP_AT_ONCE
from tests.support.waiting import eventually

KEEP = "holdfast.dev/keep"


def rediscover(solar, name):
    """A PUT with only the name, the resourceVersion and the spec."""
    api = solar.api

    def written():
        obj = api.get(solar.component, name)
        obj["metadata"] = {each: obj["metadata"][each] for each in ("name", "resourceVersion")}
        try:
            return api.request("PUT", api.path(solar.component, name), obj)
        except Refused as refusal:
            if refusal.status != 409:
                raise
            return None

    eventually(written)


def keep_of(solar, name):
    return solar.api.get(solar.component, name)["metadata"].get("annotations", {}).get(KEEP)


def wait_recorded(api, *names):
    def recorded():
        texts = [text for each in api.list(CONFIG_MAP) for text in each.get("data", {}).values()]
        return sorted(each.split()[0].partition("/")[2] for each in texts)

    eventually(lambda: recorded() == sorted(names), f"the record has {names}")


def test_an_erased_keep_comes_back_even_after_a_restart_but_a_removed_one_does_not(
    api, solar, start
):
    service = start()
    for name in ("shop", "removed"):
        solar.add_protected(name, annotations={KEEP: "for the audit"})
    solar.add_component("draft", annotations={KEEP: "true"})
    wait_recorded(api, "shop", "removed", "draft")
    for name in ("shop", "draft"):
        rediscover(solar, name)
        api.wait_event(name, "KeepRestored")
    assert keep_of(solar, "shop") == "for the audit"
    solar.wait_protected("shop")

    service.kill()
    rediscover(solar, "shop")
    api.set_finalizers(solar.component, "shop", [COMPONENT_REF])  # as SolAr's controller would
    api.annotate(solar.component, "removed", {KEEP: None})
    api.delete(solar.component, "draft")
    api.delete(solar.version)
    start(config=SWEEP_AT_ONCE)
    api.wait_gone(solar.component, "removed")
    api.wait_event("shop", "CollectionSkipped")
    assert keep_of(solar, "shop") == "for the audit"
    wait_recorded(api, "shop")


def test_keep_is_mended_from_memory_where_the_record_is_forbidden(api, solar, start, proxy):
    proxy.inject("/configmaps", status=403)
    start(via=proxy)
    solar.add_protected("shop", annotations={KEEP: "true"})
    rediscover(solar, "shop")
    api.wait_event("shop", "KeepRestored")
    solar.catch_up()
    assert keep_of(solar, "shop") == "true"


def test_a_terminating_component_that_vanishes_under_a_version_comes_back(api, solar, start):
    start()
    solar.add_protected("forced", annotations={"holdfast.dev/allow-delete": "true"})
    before = solar.add_protected("shop", labels={"team": "a"}, annotations={KEEP: "true"})
    for name in ("forced", "shop"):
        api.delete(solar.component, name)
        rediscover(solar, name)
    api.wait_event("shop", "Restored", "shop-1")
    now = api.get(solar.component, "shop")
    assert (now["spec"], now["metadata"]["labels"]) == (before["spec"], {"team": "a"})
    api.delete(solar.version, "shop-1")
    api.wait_gone(solar.component, "shop")
    assert api.get(solar.component, "forced") is None


def test_a_component_whose_finalizer_solar_took_first_is_collected_under_the_brakes(
    api, solar, start, proxy
):
    start(via=proxy)
    solar.add_protected("kept", annotations={KEEP: "true"})
    solar.add_protected("shop")
    solar.add_component("by-hand", finalizers=[COMPONENT_REF], annotations={KEEP: "true"})
    proxy.freeze_watches("componentversions")
    api.delete(solar.version)
    proxy.freeze_watches(r"components\?")
    for name in ("by-hand", "kept", "shop"):
        api.set_finalizers(solar.component, name, [])
    proxy.thaw("componentversions")
    eventually(lambda: proxy.seen(r"GET .*/components/shop$"), "it finds the finalizer gone")
    proxy.thaw()
    api.wait_gone(solar.component, "shop")
    api.wait_finalizers(solar.component, "kept", [COMPONENT_REF])
    solar.catch_up()
    assert not api.terminating(solar.component, "kept")
    assert api.finalizers(solar.component, "by-hand") == []
