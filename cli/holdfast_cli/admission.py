"""The webhooks and the admission policy of the sandbox, which a chart would install."""

import base64

import yaml

from holdfast_cli.catalog import chart_files
from holdfast_common.kube.objects import WEBHOOK_CONFIGURATIONS, Json
from holdfast_common.protection import webhook as protection
from holdfast_inspect.services import BIN
from holdfast_recycle_bin import facade as recycle_bin


def guard_policy() -> list[Json]:
    """Return the policy that refuses what is marked, and its binding."""
    policy = yaml.safe_load((chart_files() / "guard-policy.yaml").read_bytes())
    spec = {"policyName": policy["metadata"]["name"], "validationActions": ["Deny"]}
    return [policy, policy | {"kind": f"{policy['kind']}Binding", "spec": spec}]


def webhook_configuration(service: str, port: int, authority: bytes) -> Json:
    """Register a service that listens on loopback. registry-protection adds its own rules."""
    path, fields = protection.WEBHOOK_PATH, {"sideEffects": "None", "failurePolicy": "Ignore"}
    if service == BIN:
        path = recycle_bin.WEBHOOK_PATH
        fields = yaml.safe_load((chart_files() / "bin-webhook.yaml").read_bytes())
    address = {
        "url": f"https://127.0.0.1:{port}{path}",
        "caBundle": base64.b64encode(authority).decode(),
    }
    webhook = {"name": f"{service}.holdfast.dev", "admissionReviewVersions": ["v1"]}
    return {
        "apiVersion": WEBHOOK_CONFIGURATIONS.api_version,
        "kind": WEBHOOK_CONFIGURATIONS.kind,
        "metadata": {"name": f"holdfast-{service}"},
        "webhooks": [{**webhook, "clientConfig": address, **fields}],
    }
