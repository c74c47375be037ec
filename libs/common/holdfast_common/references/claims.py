"""Which PersistentVolumeClaims hold data."""

from holdfast_common.kube.objects import Json


def holds_data(claim: Json) -> bool:
    """Tell whether a claim has a volume whose content is meant to last."""
    bound = claim["spec"].get("volumeName") or claim.get("status", {}).get("phase") == "Bound"
    return bool(bound) and not is_ephemeral(claim)


def is_ephemeral(claim: Json) -> bool:
    """Tell whether a claim is a Pod's scratch volume, which every restart loses anyway."""
    metadata = claim["metadata"]
    return any(
        owner["kind"] == "Pod" and metadata["name"].startswith(f"{owner['name']}-")
        for owner in metadata.get("ownerReferences") or ()
    )
