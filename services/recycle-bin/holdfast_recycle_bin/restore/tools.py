"""Telling which delivery tool would delete a restored object again."""

from holdfast_common.kube.objects import Json, annotations_of, labels_of


def pruning_tool(state: Json) -> str:
    """Name what deploys the object and prunes it once its source lacks it, or return ""."""
    labels, annotations = labels_of(state), annotations_of(state)
    for group, kind in (("kustomize", "Kustomization"), ("helm", "HelmRelease")):
        if name := labels.get(f"{group}.toolkit.fluxcd.io/name"):
            return f"Flux's {kind} {labels.get(f'{group}.toolkit.fluxcd.io/namespace')}/{name}"
    tracked = annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    if application := tracked or labels.get("argocd.argoproj.io/instance"):
        return f"Argo CD's Application {application}"
    if owner := annotations.get("component-operator.cs.sap.com/owner-id"):
        return f"the Component {owner.partition('/')[2]}"
    if "kapp.k14s.io/app" in labels:
        return "kapp"
    return "kubectl apply --prune" if "applyset.kubernetes.io/part-of" in labels else ""
