"""Prints the chart's values.schema.json, from its values.yaml and the services' own schemas."""

import json
from pathlib import Path
from typing import Any

import yaml

from holdfast_common.config.schema import json_schema
from holdfast_common.kube.objects import Json
from holdfast_inspect.services import SERVICES

CHART = Path(__file__).parents[1] / "charts" / "holdfast"
_KEYS = {
    "componentGc": "component-gc",
    "registryProtection": "registry-protection",
    "crdwatch": "crdwatch",
    "componentReconciler": "component-reconciler",
    "recycleBin": "recycle-bin",
    "notifier": "notifier",
}
# The chart sets these, or its probes, ports and roles rely on their defaults.
_CHARTS_OWN = (
    *("apiVersion", "kind", "metadata", "spec", "kubeconfig", "context", "cacheNamespace"),
    *("metricsBindAddress", "metrics", "health", "port", "host", "certDir", "webhook"),
    *("restartWorkloads", "selfSigned", "receiverBindAddress"),
)
_MAY_BE_NULL = "resources", "workVolume", "labels"
# `helm upgrade --reuse-values` from a release without these leaves them out.
_NEWER = "proxy", "caBundle", "admissionPolicy", "guardRights", "recycleBin", "notifier"
_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}


def _closed(**properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def _with_fields(names: str) -> Json:
    return _closed(**{name: {} for name in names.split()})


_SECURITY = "appArmorProfile runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile"
_ANY: Json = {"type": "object"}
_TEXT: Json = {"type": "string"}
_TEXTS = {"type": "object", "additionalProperties": _TEXT}
_COUNT = {"type": "integer", "minimum": 0}
_AMOUNT = {"type": ["integer", "string"]}
_QUANTITIES = {
    "type": "object",
    "propertyNames": {"pattern": "^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$"},
}
_RESOURCES = _closed(requests=_QUANTITIES, limits=_QUANTITIES, claims=_list_of(_ANY))
_SHARD_NAME = {"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,18}[a-z0-9])?$"}
_SHARD = _closed(name=_SHARD_NAME, replicaCount=_COUNT, resources=_RESOURCES)
#: By the end of a value's path, where its default does not tell enough.
_SPECIAL: dict[str, Json] = {
    ".image.pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
    ".image.digest": {"type": "string", "pattern": "^(sha256:[0-9a-f]{64})?$"},
    ".crds.componentOperator": {"enum": [True, False, "auto"]},
    ".crds.holdfast": {"enum": [True, False, "auto"]},
    ".defaultServiceAccount": {"type": "string", "minLength": 1},
    ".webhook.mode": {"enum": ["deny", "warn"]},
    ".webhook.failurePolicy": {"enum": ["Ignore", "Fail"]},
    ".webhook.timeoutSeconds": {"type": "integer", "minimum": 1, "maximum": 30},
    ".service.type": {"enum": ["ClusterIP", "NodePort", "LoadBalancer"]},
    ".issuerRef": _closed(name=_TEXT, kind=_TEXT, group=_TEXT),
    ".resources": _RESOURCES,
    ".shards": _list_of({**_SHARD, "required": ["name"]}),
    ".workVolume": _closed(sizeLimit=_AMOUNT, medium=_TEXT),
    ".podDisruptionBudget": _closed(
        enabled={"type": "boolean"}, maxUnavailable=_AMOUNT, minAvailable=_AMOUNT
    ),
    ".extraArgs": _list_of(_TEXT),
    ".image.tag": _AMOUNT,
    ".strategy": _closed(type={"enum": ["RollingUpdate", "Recreate"]}, rollingUpdate=_ANY),
    "Probe": _with_fields(
        "httpGet initialDelaySeconds timeoutSeconds periodSeconds successThreshold "
        "failureThreshold terminationGracePeriodSeconds"
    ),
    ".securityContext": _with_fields(
        f"{_SECURITY} allowPrivilegeEscalation capabilities privileged procMount "
        "readOnlyRootFilesystem"
    ),
    ".podSecurityContext": _with_fields(
        f"{_SECURITY} fsGroup fsGroupChangePolicy seLinuxChangePolicy supplementalGroups "
        "supplementalGroupsPolicy sysctls"
    ),
    **dict.fromkeys(("abels", "nnotations", ".nodeSelector"), _TEXTS),
}


def _from_default(path: str, value: object) -> Json:
    if special := [obj for end, obj in _SPECIAL.items() if path.endswith(end)]:
        return special[0]
    if value and isinstance(value, dict):
        closed = _closed(**{k: _from_default(f"{path}.{k}", each) for k, each in value.items()})
        # Helm drops a null, which must not turn a default of 1 or true into nothing.
        needed = [k for k, each in value.items() if each and k not in (*_MAY_BE_NULL, *_NEWER)]
        return (
            closed
            if path.startswith((".recycleBin", ".notifier"))
            else {**closed, "required": needed}
        )
    if isinstance(value, list):
        return _list_of(_ANY)
    return _COUNT if type(value) is int else {"type": _TYPES[type(value)]}


def _bare(schema: Any) -> Any:
    """Without the words for people, which the services' own schemas have."""
    if isinstance(schema, list):
        return [_bare(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {k: _bare(v) for k, v in schema.items() if k not in ("title", "description", "default")}


def values_schema() -> str:
    schema = _from_default("", yaml.safe_load((CHART / "values.yaml").read_text()))
    schema["properties"] |= {"global": _ANY, "enabled": {"type": "boolean"}}  # a parent chart's
    definitions: Json = {}
    for key, name in _KEYS.items():
        own = _bare(json_schema(SERVICES[name].config_type))
        definitions |= own["$defs"]
        settings = {k: v for k, v in own["properties"].items() if k not in _CHARTS_OWN}
        schema["properties"][key]["properties"]["config"] = _closed(**settings)
    header = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "See `make schema`.",
    }
    text = json.dumps({**header, **schema, "definitions": definitions}, indent=1)
    return text.replace("#/$defs/", "#/definitions/") + "\n"


if __name__ == "__main__":
    print(values_schema(), end="")
