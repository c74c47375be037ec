"""Work on the event loop whose size users decide.

Each function builds inputs of a size, and gives the work. That returns how many results it found,
which has to be the size.
"""

import base64
import json
import random

from holdfast_common import ApiError
from holdfast_component_reconciler.api.bookkeeping import StoredRevision
from holdfast_component_reconciler.api.inventory import Inventory
from holdfast_component_reconciler.api.names import IGNORE_FIELDS, OPERATOR
from holdfast_component_reconciler.objects import writes
from holdfast_component_reconciler.plan import prune_limits
from holdfast_component_reconciler.plan.decision import applied_body
from holdfast_component_reconciler.plan.planner import plan_apply, removal_stages
from holdfast_component_reconciler.redaction.api_errors import sanitize_api_error
from holdfast_component_reconciler.redaction.redactor import HIDDEN, Redactor
from holdfast_component_reconciler.ssa import drift, field_sets, refusals
from holdfast_component_reconciler.takeover.random_values import with_deployed_values
from tests.unit.component_reconciler.builders import config_map, deployed, manifests, obj


def _widget(items, **annotations):
    body = obj("Widget", "a", body={"spec": {"items": items}})
    body["metadata"]["annotations"] = annotations
    return body


def _env(size, value="a"):
    return [{"name": f"V{at}", "value": f"{value}{at}"} for at in range(size)]


def _owning(manager, items, *fields):
    owned = {
        f'k:{{"name":"{each["name"]}"}}': {f"f:{name}": {} for name in fields} for each in items
    }
    return _entry(manager, owned)


def _entry(manager, owned):
    operation = "Apply" if manager == OPERATOR else "Update"
    return {"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {"f:items": owned}}}


def _live(items, *entries):
    live = _widget(items)
    live["metadata"]["managedFields"] = list(entries)
    return live


def edited_items(size):
    wanted, items = _widget(_env(size)), _env(size, "b")[::-1]
    live = _live(items, _owning(OPERATOR, items, "name"), _owning("kubectl", items, "value"))
    return lambda: len(drift.edited_fields(drift.without_placeholders(wanted, live), live))


def items_that_others_own(size):
    wanted, items = _widget(_env(size)), _env(size, "b")[::-1]
    live = _live(items, _entry(OPERATOR, {".": {}}), _owning("kubectl", items, "name", "value"))
    return lambda: len(drift.edited_fields(wanted, live))


def items_without_keys(size):
    before, after = ([f"{each}{at}" for at in range(size)] for each in "ab")
    live = _live(after, _entry(OPERATOR, {f'v:"{each}"': {} for each in after}))

    def work():
        assert field_sets.absent_from(field_sets.ours(live), _widget(before))
        return len(drift.edited_fields(_widget(before), live))

    return work


def fields_taken_over(size):
    items = _env(2 * size)
    (manifest,) = manifests(_widget(items[:size]), updatePolicy="SsaOverride")
    live = _live(items, _owning("kubectl-edit", items, "name"), _owning("helm", items, "value"))

    def work():
        helms = field_sets.entries(writes.with_fields_taken(manifest, live))[-1]
        return len(helms["fieldsV1"]["f:spec"]["f:items"])

    return work


def ignored_fields(size):
    paths = ",".join(f"spec.items[name=V{at}]" + ".value" * (at % 2) for at in range(2 * size))
    (manifest,) = manifests(_widget(_env(2 * size), **{IGNORE_FIELDS: paths}))
    items = _env(2 * size, "b")[1::2]
    live = _live(items, _owning("kubectl-edit", items, "value"))

    def work():
        assert writes.with_fields_taken(manifest, live) is live
        return len(applied_body(manifest, live)["spec"]["items"])

    return work


def refused_fields(size):
    wanted, live = _widget([{"name": e["name"]} for e in _env(size)]), _widget(_env(size)[::-1])
    fields = frozenset(f"spec.items[{at}].value" for at in range(size))

    def work():
        assert refusals.with_new_choice(wanted, live, fields) is None
        cleared = refusals.unblocked(wanted, live, fields)["spec"]["items"]
        return sum("value" not in each for each in cleared)

    return work


def random_values(size):
    first, second, live = _env(size), _env(size, "b"), _env(size, "c")[::-1]
    return lambda: sum(e["value"][0] == "c" for e in with_deployed_values(first, second, live))


def _secrets(size):
    """Each has a password and a text of 25 lines."""
    rng = random.Random(size)

    def drawn(length):
        return base64.b64encode(rng.randbytes(length)).decode()

    return [(drawn(18), "\n".join(drawn(48) for _ in range(25))) for _ in range(size)]


def a_message_for_each_secret(size):
    pairs = _secrets(size)

    def work():
        redactor = Redactor(value for pair in pairs for value in pair)
        return sum(HIDDEN in redactor(f"cannot log in with {each}") for each, _ in pairs)

    return work


def a_refusal_of_every_item(size):
    values = [each for each, _ in _secrets(size)]
    causes = (f'spec.items[{at}]: Invalid value: "{e}": no' for at, e in enumerate(values))
    error = ApiError(422, f'Widget "a" is invalid: [{", ".join(causes)}]')
    return lambda: size * (HIDDEN in sanitize_api_error(error, Redactor(values), _widget(values)))


def secrets_in_a_render(size):
    pairs = _secrets(size)
    # It has the passwords, and other texts of the same length.
    render = json.dumps([(password, text[::-1]) for password, text in pairs])
    return lambda: len(Redactor(value for pair in pairs for value in pair).found_in(render))


def _operators(size):
    """Each has a Namespace, a CRD, an instance, a webhook, its Service and its workload."""
    for at in range(size):
        name, labels = f"o{at}", {"team": "a", "app": f"o{at}"}
        names = {"group": "example.com", "names": {"kind": f"Kind{at}"}}
        hooks = [{"clientConfig": {"service": {"namespace": name, "name": name}}}]
        yield obj("Namespace", name)
        yield obj("CustomResourceDefinition", name, body={"spec": names})
        yield obj("Widget", name, name) | {"kind": f"Kind{at}"}
        yield obj("ValidatingWebhookConfiguration", name, body={"webhooks": hooks})
        yield obj("Service", name, name, {"spec": {"selector": labels}})
        yield obj(
            "Deployment", name, name, {"spec": {"template": {"metadata": {"labels": labels}}}}
        )


def related_objects(size):
    objects = list(_operators(size))
    return lambda: len(plan_apply(manifests(*objects), Inventory(), ()).manifests) // 6


def waves_with_purges(size):
    planned = manifests(
        *(config_map(f"c{at}", apply_order=at, purge_order=size) for at in range(size))
    )
    return lambda: len(plan_apply(planned, Inventory(), ()).steps[-1].purge)


def pruned_namespaces(size):
    inventory = deployed(*_operators(size))
    inventory = inventory.updated(
        each.changed(digest="")
        for each in inventory
        if each.kind in ("Namespace", "CustomResourceDefinition")
    )

    def work():
        assert prune_limits.objects_before(inventory, StoredRevision(1, "digest"), 2) == 6 * size
        return sum(map(len, removal_stages(inventory, (), deleting=False))) // 2

    return work


WORK = {
    "drift": [
        edited_items,
        items_that_others_own,
        items_without_keys,
        fields_taken_over,
        ignored_fields,
        refused_fields,
        random_values,
    ],
    "masking": [a_message_for_each_secret, a_refusal_of_every_item, secrets_in_a_render],
    "planning": [related_objects, waves_with_purges, pruned_namespaces],
}
