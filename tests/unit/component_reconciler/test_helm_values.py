"""Keeping a Helm release's random values in a takeover."""

from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.takeover.helm_values import as_installed


def gateways(token):
    """Two objects that only their API group tells apart."""
    return tuple(
        Rendered(
            {
                "apiVersion": f"{group}/v1",
                "kind": "Gateway",
                "metadata": {"name": "shop"},
                "spec": {"class": group, "token": f"{token} for {group}"},
            },
            "gateways.yaml",
        )
        for group in ("networking.istio.io", "gateway.networking.k8s.io")
    )


def test_kinds_of_one_name_in_two_groups_keep_their_own_values():
    kept = as_installed(gateways("first"), gateways("second"), gateways("installed"))
    for own, installed in zip(kept, gateways("installed"), strict=True):
        assert own.body["apiVersion"] == installed.body["apiVersion"]
        assert own.body["spec"] == installed.body["spec"]
