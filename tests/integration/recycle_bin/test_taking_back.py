"""`holdfast restore` of an object that a rule still holds. No bin is installed."""

import itertools

from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET
from tests.support.data import password, reference_to
from tests.support.rules import pod_spec, workload


def test_a_held_deletion_is_taken_back_wherever_the_command_is_cut_off(
    api, launch, new_rule, holdfast, proxy, controller_manager
):
    controller_manager("garbagecollector")
    secret = api.create(SECRET, "db", stringData={"password": "made once"})
    api.create(CONFIG_MAP, "owned", metadata={"ownerReferences": [reference_to(secret)]})
    api.create(DEPLOYMENT, "web", workload("web", pod_spec("db")))
    launch("registry-protection")
    (rule := new_rule(preset="secrets")).wait_holding(SECRET, "db")
    writes = "^(POST|PATCH|DELETE) /api/v1/(?!.*dryRun)"
    for passing in itertools.count():
        rule.wait_holding(SECRET, "db")
        api.delete(SECRET, "db")
        faults = proxy.inject(writes, times=passing), proxy.inject(writes, status=400)
        status, out, errors = holdfast("restore", "secret/db", "--yes", via=proxy)
        for fault in faults:
            fault.lift()
        if status:
            assert "run this again" in out + errors and passing < 12
            assert holdfast("restore", "secret/db", "--yes")[0] == 0
        assert password(api) == "made once" and not api.terminating(SECRET, "db")
        (owner,) = api.get(CONFIG_MAP, "owned")["metadata"]["ownerReferences"]
        assert owner["uid"] == api.uid(SECRET, "db") and api.names(SECRET) == ["db"]
        if not status:
            break
    assert passing >= 6


def test_another_controllers_finalizer_is_never_removed(api, holdfast):
    finalizers = ["example.com/cleanup", "protection.holdfast.dev/secrets"]
    api.create(SECRET, "db", metadata={"finalizers": finalizers})
    api.delete(SECRET, "db")
    status, _, errors = holdfast("restore", "secret/db", "--yes", "--timeout=0s")
    assert status == 1 and "is still being deleted" in errors and "holdfast why" in errors
    assert api.finalizers(SECRET, "db") == finalizers
