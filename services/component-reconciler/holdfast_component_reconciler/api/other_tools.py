"""Reading the instructions for Flux and Argo CD that an object carries."""

from holdfast_common.kube.objects import Json, annotations_of, labels_of
from holdfast_component_reconciler.api.names import ARGO_SYNC_OPTIONS

FLUX = "kustomize.toolkit.fluxcd.io/"
FLUX_DRIFT = "helm.toolkit.fluxcd.io/driftDetection"


def flux_marks(obj: Json) -> dict[str, str]:
    """Return Flux's instructions by their names. Flux takes labels too, and any case."""
    given = labels_of(obj) | annotations_of(obj)
    return {
        str(key).rpartition("/")[2]: str(value).strip().lower()
        for key, value in given.items()
        if str(key).startswith(FLUX) or key == FLUX_DRIFT
    }


def is_skipped(manifest: Json) -> bool:
    """Tell whether Flux would neither create nor change the object."""
    marks = flux_marks(manifest)
    return marks.get("reconcile") == "disabled" or marks.get("ssa") == "ignore"


def sync_options(obj: Json) -> set[str]:
    """Return Argo CD's sync options of an object, in lower case."""
    given = str(annotations_of(obj).get(ARGO_SYNC_OPTIONS, "")).lower().split(",")
    return set(map(str.strip, given)) - {""}


def implied_policies(obj: Json) -> dict[str, str]:
    """Return the policies that the other tools' instructions stand for."""
    ssa, options = flux_marks(obj).get("ssa"), sync_options(obj)
    policies = {"reconcile": "Once"} if ssa == "ifnotpresent" else {}
    if ssa == "merge":
        policies["update"] = "SsaMerge"
    if "replace=true" in options:
        policies["update"] = "Recreate" if "force=true" in options else "Replace"
    return policies


def is_forced(manifest: Json) -> bool:
    """Tell whether the object is to be made anew if a change to an immutable field is refused."""
    return flux_marks(manifest).get("force") == "enabled" or "force=true" in sync_options(manifest)
