"""Webhooks and admission policies on the real API server."""

import contextlib

from holdfast_cli.admission import guard_policy, webhook_configuration
from tests.support.api import Kind, Refused

_GROUP = "admissionregistration.k8s.io/v1"
WEBHOOKS = Kind(_GROUP, "validatingwebhookconfigurations", "ValidatingWebhookConfiguration", False)
POLICY = Kind(_GROUP, "validatingadmissionpolicies", "ValidatingAdmissionPolicy", False)
BINDING = Kind(_GROUP, "validatingadmissionpolicybindings", POLICY.kind + "Binding", False)


def listener(plane, folder):
    """The settings with which a service serves its webhook on loopback."""
    plane.authority.issue(folder / "certs")
    return {"port": 0, "host": "127.0.0.1", "certDir": str(folder / "certs")}


@contextlib.contextmanager
def registered(api, service, process):
    """Registers the webhook under the name of the test's namespace."""
    body = webhook_configuration(service, process.port("webhook"), api.plane.authority.pem)
    api.create(WEBHOOKS, api.namespace, webhooks=body["webhooks"])
    try:
        yield
    finally:
        api.delete(WEBHOOKS, api.namespace)


@contextlib.contextmanager
def guard_policy_in_force(api):
    policy, binding = guard_policy()
    api.create(POLICY, api.namespace, policy["spec"])
    api.create(BINDING, api.namespace, binding["spec"] | {"policyName": api.namespace})
    try:
        yield
    finally:
        api.delete(BINDING, api.namespace)
        api.delete(POLICY, api.namespace)


def refusal(api, kind, name="", **options):
    """What a DELETE would be refused with, or "". Without a name, it is one of the collection."""
    try:
        api.request("DELETE", api.path(kind, name), {"dryRun": ["All"], **options})
    except Refused as refused:
        return str(refused)
    return ""
