"""What is still stuck, leaked or out of date in the cluster."""

import base64
import json
import zlib

import yaml

from tests.chaos.checks.progress import unreached
from tests.chaos.checks.protection import rules_on, users_that_count
from tests.chaos.checks.record import CATALOG, CONFIG_MAPS, PODS, REGISTRIES, uses
from tests.chaos.checks.releases import PROTECTED
from tests.chaos.checks.revisions import owner_of
from tests.chaos.checks.store import content_of, digest_of, payload, place, running_in, status_of
from tests.chaos.fleet import MOVING
from tests.chaos.history import NAMESPACE, finalizers, is_active
from tests.chaos.violations import Breach, Violation
from tests.chaos.workload.actor import is_foreign
from tests.chaos.workload.apps import APPS
from tests.chaos.workload.shops import REVISION_TYPE, SHOPS
from tests.chaos.workload.solar import solar_of
from tests.support.api import API_WATCH, CONFIG_MAP, CRD, DEPLOYMENT, PROTECTION_RULE, SECRET
from tests.support.deployed import BLUEPRINT, BLUEPRINT_VERSION, COMPONENT, POD, P
from tests.support.solar import BINDING_FINALIZER, GROUP

_JOURNAL = "ConfigMap", f"holdfast-component-gc-{NAMESPACE}-keep"


def unconverged(crew, fleet):
    api = crew.api
    components = _by_name(api, COMPONENT)
    objects = {
        (kind.kind, name): {**obj, "kind": kind.kind}
        for kind in (CONFIG_MAP, SECRET, DEPLOYMENT, POD)
        for name, obj in _by_name(api, kind).items()
    }
    stored = {digest_of(e): e for e in objects.values() if e.get("type") == REVISION_TYPE}
    latest = crew.actors["shops"].latest if "shops" in crew.actors else {}
    found = [
        *_protection(api),
        *_journal(api, objects),
        *_rules(api, objects),
        *_apps(api, components, objects),
        *_shops(latest, components, objects, stored),
        *_store(components, stored, crew.deeds.forged_digests),
        *unreached(crew),
        *_services(api, fleet),
    ]
    return [Violation(*each) for each in found]


def _by_name(api, kind):
    return {each["metadata"]["name"]: each for each in api.list(kind)}


def _used_by(resource, objects):
    mine = (obj for (kind, _), obj in objects.items() if f"{kind.lower()}s" == resource)
    return {each for obj in mine for each in uses(resource, obj)}


def _protection(api):
    solar = solar_of(api)
    kinds = {
        f"{GROUP}/{e.plural}": e for e in (solar.component, solar.version, *solar.registry_kinds)
    }
    for resource in (CATALOG, REGISTRIES):
        finalizer, referrers, _ = PROTECTED[resource]
        used = {
            e for each in referrers for obj in api.list(kinds[each]) for _, e in uses(each, obj)
        }
        for name, obj in _by_name(api, kinds[resource]).items():
            if (finalizer in finalizers(obj)) != (name in used):
                detail = f"{resource} {name} has {finalizers(obj)}, and in use is {name in used}"
                yield Breach.UNSETTLED_PROTECTION, detail
    for name, obj in _by_name(api, solar.binding).items():
        if not is_active(obj) or BINDING_FINALIZER not in finalizers(obj):
            yield Breach.BINDING_STUCK, f"{name} has {finalizers(obj)}, active: {is_active(obj)}"


def _rules(api, objects):
    rules, used = _by_name(api, PROTECTION_RULE), {}
    for name, rule in rules.items():
        status = status_of(rule)
        seen = status.get("observedGeneration"), status.get("conditions", [{}])[0].get("status")
        if not is_active(rule) or seen != (rule["metadata"]["generation"], "True"):
            yield Breach.UNSETTLED_RULE, f"{name} is not Ready: {status}"
    for (kind, name), obj in objects.items():
        resource, has, due = f"{kind.lower()}s", rules_on(obj), set()
        for rule in rules:
            for users in users_that_count(rules[rule], resource, obj):
                used[users] = used.get(users) or _used_by(users, objects)
                due |= {rule} if (resource, name) in used[users] else set()
        # One that was deleted takes no new finalizer.
        if has - due or (due - has and is_active(obj)):
            yield Breach.UNSETTLED_RULE, f"{kind} {name} is held by {has}, not by {due}"


def _apps(api, components, objects):
    blueprints, wanted, versions = _by_name(api, BLUEPRINT), set(), set()
    for name, obj in blueprints.items():
        if not is_active(obj) and name not in components:
            yield Breach.UNSETTLED_BLUEPRINT, f"{name} is unused, but has not gone"
        elif P not in finalizers(obj):
            yield Breach.UNSETTLED_BLUEPRINT, f"{name} is not protected"
    for name in components.keys() & APPS:
        obj, blueprint = components[name], blueprints.get(name)
        status = obj["status"]
        # Its deletion counts a generation, but is no revision.
        number = blueprint and blueprint["metadata"]["generation"] - (not is_active(blueprint))
        latest = blueprint and f"generation:{number}"
        seen = status.get("state"), status.get("lastAppliedRevision"), status["observedGeneration"]
        due = "Ready" if blueprint else "Pending", latest, obj["metadata"]["generation"]
        if not is_active(obj) or seen != due:
            yield Breach.BEHIND, f"{name} is not at {latest}: {status.get('conditions')}"
        elif blueprint:
            versions.add(f"{name}--{status['lastAppliedDigest']}")
            for each in yaml.safe_load_all(blueprint["spec"]["files"]["all.yaml"]):
                wanted.add(place(each))
                if payload(objects.get(place(each))) != payload(each):
                    yield Breach.DRIFT, str(place(each))
    ours = {
        (kind, name)
        for (kind, name), obj in objects.items()
        if kind != "Secret" and not is_foreign(obj) and owner_of(obj) not in SHOPS
    }
    if odd := ((ours - {_JOURNAL}) ^ wanted) | (versions ^ set(api.names(BLUEPRINT_VERSION))):
        yield Breach.LEAK, str(odd)


def _journal(api, objects):
    """A row may stay while a dead leader's delete can still land, or its object is terminating."""
    content = objects.get(_JOURNAL, {}).get("binaryData", {}).get("collections.v1")
    rows = json.loads(zlib.decompress(base64.b64decode(content))) if content else []
    live = {each["metadata"]["uid"]: each for each in api.list(solar_of(api).component)}
    for row in rows:
        obj = live.get(row["uid"])
        has_moved_on = obj and obj["metadata"]["resourceVersion"] != row["resource_version"]
        if not obj or (has_moved_on and is_active(obj)):
            yield Breach.LEAK, f"the journal still has {row['key']}"


def _shops(latest, components, objects, stored):
    in_use = {("ConfigMap", name) for kind, name in _used_by(PODS, objects) if kind == CONFIG_MAPS}
    for name, release in latest.items():
        obj, content = components.get(name), {}
        if (
            obj
            and not is_active(obj)
            and any(owner_of(objects.get(e)) == name for e in in_use & objects.keys())
        ):
            continue  # its deletion rightly waits for a Pod of the workload
        if obj:
            status, running = obj["status"], running_in(obj)
            seen = status.get("conditions", [{}])[0].get("reason"), status["observedGeneration"]
            runs = payload(objects.get(("Deployment", name)))
            due = "Ready", obj["metadata"]["generation"]
            if not is_active(obj) or seen != due or runs != release.image:
                yield Breach.BEHIND, f"{name} is not at {release}: {status.get('conditions')}"
                continue
            if running.digest not in stored:
                continue  # which is reported with the store
            content = content_of(stored[running.digest])
        for each, wanted in content.items():
            if payload(objects.get(each)) != wanted:
                yield Breach.DRIFT, str(each)
        own = {where for where, each in objects.items() if owner_of(each) == name}
        if leaked := own - content.keys() - in_use:
            yield Breach.LEAK, str(leaked)


def _store(components, stored, forged):
    vouched = set()
    for name, obj in components.items():
        named = *status_of(obj).get("history", ()), status_of(obj).get("plan")
        vouched |= {each["digest"] for each in named if each}
        # Nothing puts back the revision of a Component that is being deleted.
        if is_active(obj) and (running := running_in(obj)) and running.digest not in stored:
            yield Breach.UNSETTLED_STORE, f"{name} lacks {running}"
    # A forged one starts no reconcile, so it may stay until the next.
    for digest in stored.keys() - vouched - forged:
        yield Breach.UNSETTLED_STORE, f"{stored[digest]['metadata']['name']} is left over"


def _services(api, fleet):
    for replica in fleet.running:
        if not replica.process.logged("listening")[1:]:
            yield Breach.UNHEALTHY, f"a replica of {replica.service} is starting"
        elif (answer := replica.process.probe("/healthz/iteration"))[0] != 200:
            yield Breach.UNHEALTHY, f"{replica.service}: {answer[1]}"
    watches = _by_name(api, API_WATCH)
    for service, plural in MOVING.items() if "crdwatch" in fleet.services else ():
        status = watches.get(f"holdfast-{service}-{api.namespace}", {}).get("status", {})
        group, _, version = status.get("resolved", {}).get(plural, "/").partition("/")
        crd = group and api.get(CRD, f"{plural}.{group}")
        served = [each["name"] for each in crd["spec"]["versions"] if each["served"]] if crd else []
        if version != ("v2" if "v2" in served else "v1alpha1") or version not in served:
            yield Breach.STALE_WATCH, f"{service}'s resolves {plural} to {version!r}"
