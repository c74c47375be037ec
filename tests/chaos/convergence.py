"""What is still stuck, leaked or out of date in the cluster."""

import yaml

from tests.chaos.fleet import MOVING
from tests.chaos.history import finalizers, is_active
from tests.chaos.releases import CATALOG, PROTECTED, REGISTRIES, parent_of
from tests.chaos.workload import is_foreign
from tests.support.api import API_WATCH, CONFIG_MAP, CRD, DEPLOYMENT
from tests.support.deployed import BLUEPRINT, BLUEPRINT_VERSION, COMPONENT, P
from tests.support.solar import BINDING_FINALIZER, GROUP


def unconverged(workload, fleet):
    return [*_protection(workload), *_deployments(workload), *_services(workload.api, fleet)]


def _by_name(api, kind):
    return {each["metadata"]["name"]: each for each in api.list(kind)}


def _protection(workload):
    api, solar = workload.api, workload.solar
    kinds = {
        f"{GROUP}/{e.plural}": e for e in (solar.component, solar.version, *solar.registry_kinds)
    }
    for resource in (CATALOG, REGISTRIES):
        finalizer, referrers = PROTECTED[resource]
        used = {parent_of(each, obj) for each in referrers for obj in api.list(kinds[each])}
        for name, obj in _by_name(api, kinds[resource]).items():
            if (finalizer in finalizers(obj)) != (name in used):
                yield f"{resource} {name} has {finalizers(obj)}, and in use is {name in used}"
    for name, obj in _by_name(api, solar.binding).items():
        if not is_active(obj) or BINDING_FINALIZER not in finalizers(obj):
            yield f"binding {name} has {finalizers(obj)}, and active is {is_active(obj)}"


def _deployments(workload):
    api, wanted, versions = workload.api, set(), set()
    blueprints, config_maps = _by_name(api, BLUEPRINT), _by_name(api, CONFIG_MAP)
    components = _by_name(api, COMPONENT)
    for name, obj in blueprints.items():
        if not is_active(obj) and name not in components:
            yield f"Blueprint {name} is unused, but has not gone"
        elif P not in finalizers(obj):
            yield f"Blueprint {name} is not protected"
    for name, obj in components.items():
        status, blueprint = obj["status"], blueprints.get(name)
        # Its deletion counts a generation, but is no revision.
        number = blueprint and blueprint["metadata"]["generation"] - (not is_active(blueprint))
        latest = blueprint and f"generation:{number}"
        seen = status.get("state"), status.get("lastAppliedRevision"), status["observedGeneration"]
        due = "Ready" if blueprint else "Pending", latest, obj["metadata"]["generation"]
        if not is_active(obj) or seen != due:
            yield f"Component {name} is not at {latest}: {status.get('conditions')}"
        elif blueprint:
            versions.add(f"{name}--{status['lastAppliedDigest']}")
            for each in yaml.safe_load_all(blueprint["spec"]["files"]["all.yaml"]):
                wanted.add((each["kind"], own := each["metadata"]["name"]))
                if (
                    each["kind"] == "ConfigMap"
                    and config_maps.get(own, {}).get("data") != each["data"]
                ):
                    yield f"ConfigMap {own} has drifted"
    ours = {
        (kind.kind, name)
        for kind in (CONFIG_MAP, DEPLOYMENT)
        for name, obj in _by_name(api, kind).items()
        if not is_foreign(obj)
    }
    if odd := (ours ^ wanted) | (versions ^ set(api.names(BLUEPRINT_VERSION))):
        yield f"leaked or missing: {odd}"


def _services(api, fleet):
    for replica in fleet.running:
        if not replica.process.logged("listening")[1:]:
            yield f"a replica of {replica.service} is starting"
        elif (answer := replica.process.probe("/healthz/iteration"))[0] != 200:
            yield f"{replica.service} is not healthy: {answer[1]}"
    watches = _by_name(api, API_WATCH)
    for service, plural in MOVING.items():
        status = watches.get(f"holdfast-{service}-{api.namespace}", {}).get("status", {})
        group, _, version = status.get("resolved", {}).get(plural, "/").partition("/")
        crd = group and api.get(CRD, f"{plural}.{group}")
        served = [each["name"] for each in crd["spec"]["versions"] if each["served"]] if crd else []
        if version != ("v2" if "v2" in served else "v1alpha1") or version not in served:
            yield f"{service}'s APIWatch resolves {plural} to {version!r}"
