"""The built-in rule."""

import threading

import pytest

from tests.support.api import NAMESPACE
from tests.support.launcher import wait_logged, wait_metric
from tests.support.solar import BINDING_FINALIZER, REGISTRY_REF, Solar
from tests.support.waiting import eventually

TARGET_FINALIZER = "solar.opendefense.cloud/target-finalizer"


@pytest.fixture
def outside(new_namespace):
    return Solar(new_namespace())


def test_bindings_protect_until_the_last_goes_and_the_registry_is_released_first(
    api, solar, start, proxy
):
    service = start(via=proxy)
    solar.add_bound("main")
    assert api.finalizers(solar.binding, "main-1") == [BINDING_FINALIZER]
    solar.add_binding("main-2", "main")
    api.wait_finalizers(solar.binding, "main-2", [BINDING_FINALIZER])

    api.delete(solar.binding, "main-1")
    api.wait_gone(solar.binding, "main-1")
    assert solar.registry_protected("main")

    api.delete(solar.binding, "main-2")
    api.wait_gone(solar.binding, "main-2")
    assert api.finalizers(solar.registry, "main") == []
    last = [each.url.rpartition("/")[2] for each in proxy.writes() if each.status == 200][-2:]
    assert last == ["main", "main-2"]
    assert not proxy.seen("^DELETE")
    wait_metric(service, "holdfast_released_total", 1, rule="registry")


def test_a_deleted_registry_waits_for_binding_and_target_even_when_they_go_together(
    api, solar, start, proxy
):
    start(via=proxy)
    solar.add_bound("main")
    solar.add_target("edge", "main", finalizers=[TARGET_FINALIZER])
    api.delete(solar.registry, "main")
    api.wait_event("main", "DeletionBlocked", "RegistryBinding main-1, Target edge")
    api.delete(solar.target, "edge")
    api.delete(solar.binding, "main-1")
    api.wait_gone(solar.registry, "main")
    api.wait_gone(solar.binding, "main-1")
    assert api.finalizers(solar.target, "edge") == [TARGET_FINALIZER]
    assert not proxy.seen("^(?!GET).*/targets")


@pytest.mark.parametrize(
    ("kind", "field"), [("binding", "registryRef"), ("target", "renderRegistryRef")]
)
def test_a_referrer_may_come_first_and_repointing_moves_the_protection(
    api, solar, start, kind, field
):
    start()
    getattr(solar, f"add_{kind}")("user", "one")
    solar.catch_up_registries()
    solar.add_registry("one")
    solar.add_registry("two")
    solar.wait_registry("one", protected=True)
    api.patch(getattr(solar, kind), "user", {"spec": {field: {"name": "two"}}})
    solar.wait_registry("two", protected=True)
    solar.wait_registry("one", protected=False)


def test_a_binding_removed_by_force_while_we_were_down_leaks_nothing(api, solar, start):
    service = start()
    solar.add_bound("main")
    service.kill()
    api.set_finalizers(solar.binding, "main-1", [])
    api.delete(solar.binding, "main-1")
    start()
    solar.wait_registry("main", protected=False)


def test_bindings_that_name_nothing_real_can_be_deleted_even_while_counts_fail(
    api, solar, start, proxy
):
    start(via=proxy)
    proxy.inject(r"\?limit", status=500)
    api.create(solar.binding, "bare")
    names = {"empty": "", "dangling": "nowhere", "odd": "../x"}
    for name, registry in names.items():
        solar.add_binding(name, registry)
    for name in ("bare", *names):
        api.wait_finalizers(solar.binding, name, [BINDING_FINALIZER])
        api.delete(solar.binding, name)
        api.wait_gone(solar.binding, name)


def test_a_target_that_the_cache_has_not_seen_keeps_the_registry(api, solar, outside, start, proxy):
    start(via=proxy)
    solar.add_bound("main")
    proxy.freeze_watches("targets")
    outside.add_target("edge", "main", api.namespace)
    api.delete(solar.registry, "main")
    api.delete(solar.binding, "main-1")
    api.wait_gone(solar.binding, "main-1")
    api.wait_event("main", "DeletionBlocked", f"Target {outside.api.namespace}/edge")
    assert solar.registry_protected("main")


def test_a_stale_cache_repeats_no_write_and_a_new_user_is_protected_again(api, solar, start, proxy):
    service = start(via=proxy)
    solar.add_bound("main")
    held, patch = threading.Event(), "PATCH .*/registries/main"

    def is_releasing():
        return any(not each.body["metadata"]["finalizers"] for each in proxy.seen(patch))

    proxy.inject(patch, before=lambda: is_releasing() and held.wait(30))
    api.delete(solar.binding, "main-1")
    eventually(is_releasing, "the release is on its way")
    proxy.freeze_watches("/registries")
    proxy.freeze_watches("/registrybindings")
    held.set()
    api.wait_gone(solar.binding, "main-1")
    solar.add_target("edge", "main")
    api.wait_finalizers(solar.registry, "main", [REGISTRY_REF])
    assert [each.status for each in proxy.seen("PATCH .*/registrybindings/")].count(404) == 0
    assert service.metric("holdfast_released_total") == 1


def test_a_binding_to_a_terminating_registry_causes_no_retries(api, solar, start, proxy):
    solar.add_registry("late", finalizers=["example.com/other"])
    api.delete(solar.registry, "late")
    service = start(via=proxy)
    solar.add_binding("late-1", "late")
    api.wait_event("late", "ProtectionTooLate")
    assert not proxy.seen("PATCH .*/registries/")
    assert service.metric("controller_runtime_reconcile_errors_total") == 0


def test_a_concurrent_finalizer_on_a_binding_survives_and_a_refusal_stops_no_protection(
    api, solar, start, proxy
):
    start(via=proxy)
    proxy.inject(
        "PATCH .*/registrybindings/a",
        times=1,
        before=lambda: api.set_finalizers(solar.binding, "a", ["x.io/y"]),
    )
    solar.add_binding("a", "one")
    api.wait_finalizers(solar.binding, "a", ["x.io/y", BINDING_FINALIZER])
    proxy.inject("PATCH .*/registrybindings/", status=403)
    solar.add_bound("two")
    api.wait_event("two-1", "WriteFailed")


@pytest.mark.parametrize("older_field", [False, True])
def test_across_namespaces_adding_needs_a_grant_and_keeping_does_not(
    api, solar, outside, start, older_field
):
    start()
    solar.add_registry("main")
    if older_field:
        spec = {"renderRegistryRef": {"name": "main"}, "renderRegistryNamespace": api.namespace}
        outside.api.create(solar.target, "edge", spec)
    else:
        outside.add_target("edge", "main", api.namespace)
    solar.add_grant("wrong-from", outside.api.namespace, from_kind="Release")
    solar.add_grant("wrong-to", outside.api.namespace, to_kind="ComponentVersion")
    solar.add_grant("wrong-namespace", "elsewhere")
    solar.catch_up_registries()
    assert not solar.registry_protected("main")

    solar.add_grant("right", outside.api.namespace)
    solar.wait_registry("main", protected=True)
    api.delete(solar.grant, "right")
    solar.catch_up_registries()
    assert solar.registry_protected("main")
    outside.api.delete(solar.target, "edge")
    solar.wait_registry("main", protected=False)


def test_a_setting_requires_the_grant_for_keeping_and_reads_it_live(
    api, solar, outside, start, proxy
):
    start(config={"registryRule": {"requireGrantToKeep": True}}, via=proxy)
    solar.add_bound("main")
    outside.add_target("edge", "main", api.namespace)
    proxy.freeze_watches("referencegrants")
    solar.add_grant("right", outside.api.namespace)
    api.delete(solar.binding, "main-1")
    api.wait_gone(solar.binding, "main-1")
    assert solar.registry_protected("main")
    proxy.thaw()
    api.delete(solar.grant, "right")
    solar.wait_registry("main", protected=False)


def test_it_coexists_with_another_writer_of_the_shared_finalizer(api, solar, start, proxy):
    start(via=proxy)
    solar.add_registry("main")
    proxy.inject(
        "PATCH .*/registries/main",
        times=1,
        before=lambda: api.set_finalizers(solar.registry, "main", [REGISTRY_REF]),
    )
    solar.add_binding("main-1", "main")
    eventually(lambda: any(each.status == 409 for each in proxy.seen("PATCH .*/registries/main")))
    solar.catch_up_registries()
    assert api.finalizers(solar.registry, "main") == [REGISTRY_REF]
    api.set_finalizers(solar.registry, "main", [])  # the other one's cache missed our binding
    api.wait_finalizers(solar.registry, "main", [REGISTRY_REF])


def test_a_namespace_is_deleted_unless_a_target_outside_holds_it(
    api, solar, outside, start, controller_manager
):
    controller_manager("namespace")
    start()
    solar.add_bound("main")
    solar.add_bound("shared")
    solar.add_target("inside", "main")
    outside.add_target("edge", "shared", api.namespace)
    api.delete(NAMESPACE, api.namespace)

    outside.api.wait_event("edge", "BlocksDeletion", f"Registry {api.namespace}/shared")
    eventually(lambda: api.names(solar.registry) == ["shared"] and not api.names(solar.binding))
    outside.api.delete(solar.target, "edge")
    api.wait_gone(NAMESPACE, api.namespace)


def test_a_dry_run_reports_bindings_too(api, solar, start, proxy):
    solar.add_registry("main")
    solar.add_binding("main-1", "main")
    dry = start("--dry-run", via=proxy, config={"deletionWebhook": {"mode": "deny"}})
    wait_logged(dry, "dry run", would="add-finalizer")
    wait_logged(dry, "dry run", would="protect")
    api.delete(solar.binding, "main-1")
    wait_logged(dry, "dry run", would="release")
    assert not proxy.seen("^(?!GET)")
