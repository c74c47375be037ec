"""Which of a chart's hooks take part in an operation, and in which wave."""

import random

import pytest

from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.render.helm import hooks
from tests.unit.component_reconciler.builders import deployed, obj, rendered


def hook(events, weight=0, name="job"):
    made = obj("Job", name)
    made["metadata"]["annotations"] = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}
    return made


def waves(objects):
    return [int(e.body["metadata"]["annotations"][f"{OPERATOR}/apply-order"]) for e in objects]


def sorted_out(*objects, install, inventory=None):
    translated = hooks.translate(rendered(objects), install=install, namespace="home")
    return hooks.sorted_out(translated, inventory or Inventory(), "home")


@pytest.mark.parametrize(
    ("events", "installing", "upgrading", "stored"),
    [
        ("pre-install", [-101], [], False),
        ("post-upgrade", [], [101], False),
        ("post-install,pre-upgrade", [101], [-101], False),
        ("pre-install, Post-Upgrade", [-101], [101], False),
        ("pre-install,post-install", [-101, 101], [], False),
        ("pre-upgrade,pre-rollback", [], [-101], True),
        ("post-delete", [], [], True),
        ("test", [], [], False),
    ],
)
def test_a_hook_runs_at_its_moments(events, installing, upgrading, stored):
    for install, wanted in ((True, installing), (False, upgrading)):
        now, later = sorted_out(hook(events), install=install)
        assert (waves(now), bool(later)) == (wanted, stored)


def test_an_upgrade_keeps_an_install_hook_that_has_run():
    as_hook, plain = (
        deployed(obj("Job", "job", reconcile_policy="once")),
        deployed(obj("Job", "job")),
    )
    assert sorted_out(hook("pre-install"), install=False, inventory=plain) == ((), ())
    now, _ = sorted_out(hook("pre-install"), install=False, inventory=as_hook)
    assert now[0].body["metadata"]["annotations"][f"{OPERATOR}/reconcile-policy"] == "once"


@pytest.mark.parametrize("seed", range(20))
def test_any_weights_keep_their_order_and_their_side(seed):
    chance = random.Random(seed)
    weights = sorted({chance.randint(-9, 9) * 10 ** chance.randint(0, 9) for _ in range(12)})
    objects = [hook("pre-install,post-upgrade,pre-delete", each, f"j{each}") for each in weights]
    before, later = sorted_out(*objects, install=True)
    after, _ = sorted_out(*objects, install=False)
    for each in (waves(before), waves(after), waves(hooks.for_event(later, "pre-delete"))):
        assert each == sorted(set(each)) and len(each) == len(weights)
    assert max(waves(before)) < 0 < min(waves(after))
