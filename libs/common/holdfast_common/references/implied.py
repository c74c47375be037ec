"""References that no field spells out: names that Kubernetes derives or fills in."""

from collections.abc import Iterator

from holdfast_common.kube.objects import Json, Key
from holdfast_common.references.reference import Reference

_MOST_REPLICAS = 10_000


class ClaimOfAStatefulSet(Reference):
    """The claims that a StatefulSet makes from its templates, one for each replica."""

    def targets(self, referrer: Json, default_namespace: str) -> Iterator[Key]:
        spec, name = referrer["spec"], referrer["metadata"]["name"]
        first = (spec.get("ordinals") or {}).get("start", 0)
        for namespace, template in super().targets(referrer, default_namespace):
            for ordinal in range(first, first + min(spec.get("replicas", 1), _MOST_REPLICAS)):
                yield Key(namespace, f"{template}-{name}-{ordinal}")


class EphemeralClaim(Reference):
    """The claim behind a Pod's ephemeral volume."""

    def targets(self, referrer: Json, default_namespace: str) -> Iterator[Key]:
        for volume in referrer["spec"].get("volumes") or ():
            if "ephemeral" in volume:
                yield Key(default_namespace, f"{referrer['metadata']['name']}-{volume['name']}")


class DefaultAccount(Reference):
    """The account `default`, if the path to a Pod spec's `serviceAccountName` leads nowhere."""

    def targets(self, referrer: Json, default_namespace: str) -> Iterator[Key]:
        if not any(self.name.find(referrer)):
            yield Key(default_namespace, "default")
