"""A ProtectionRule from a backup, which has its finalizer and no status."""

from tests.support.api import DEPLOYMENT, PROTECTION_RULE, SECRET
from tests.support.data import back_up, restore, wipe
from tests.support.rules import pod_spec, workload


def test_a_restored_rule_holds_what_is_in_use_and_lets_it_go_afterwards(api, start, new_rule):
    service, rule = start(), new_rule(preset="secrets")
    api.create(SECRET, "db")
    api.create(DEPLOYMENT, "app", workload("app", pod_spec("db")))
    rule.wait(count=1)
    backup = [*back_up(api), (PROTECTION_RULE, api.get(PROTECTION_RULE, rule.name))]
    service.kill()
    wipe(api)
    rule.remove()

    start()
    restore(api, backup)

    rule.wait(count=1)
    rule.wait_holding(SECRET, "db")
    api.delete(DEPLOYMENT, "app")
    rule.wait_holding(SECRET)
