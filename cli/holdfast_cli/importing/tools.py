"""The tools that can be imported from."""

from collections.abc import Callable
from dataclasses import dataclass

from holdfast_cli.importing import argocd, flux
from holdfast_cli.importing.translation import Estate, Place, Translation
from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of, labels_of


@dataclass(frozen=True)
class Tool:
    """How to recognize and translate one tool's objects."""

    name: str
    #: The kinds that become Components.
    kinds: tuple[str, ...]
    is_own: Callable[[Json], bool]
    translate: Callable[[Json, Estate], Translation | None]

    def translate_all(self, estate: Estate) -> list[Translation]:
        translations = [
            made for obj in estate.objects.values() if (made := self.translate(obj, estate))
        ]
        for translation in translations:
            translation.check()
        return sorted(translations, key=lambda translation: translation.place[::-1])


TOOLS = {
    "flux": Tool("Flux", flux.KINDS, flux.is_own, flux.translate),
    "argocd": Tool("Argo CD", argocd.KINDS, argocd.is_own, argocd.translate),
}


def parent_of(obj: Json, estate: Estate) -> Json | None:
    """Find the Kustomization, HelmRelease or Application that deploys an object."""
    labels, home = labels_of(obj), obj["metadata"].get("namespace", "")
    places = [
        Place(kind, Key(labels.get(f"{group}/namespace", ""), labels.get(f"{group}/name", "")))
        for kind, group in (
            ("Kustomization", "kustomize.toolkit.fluxcd.io"),
            ("HelmRelease", "helm.toolkit.fluxcd.io"),
        )
    ]
    tracked = annotations_of(obj).get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
    names = (
        tracked,
        labels.get("argocd.argoproj.io/instance"),
        labels.get("app.kubernetes.io/instance"),
    )
    for instance in filter(None, names):
        namespace, _, name = instance.rpartition("_")
        places.append(Place("Application", Key(namespace or home, name)))
    found = (estate.objects.get(place) for place in places)
    return next((parent for parent in found if parent and parent is not obj), None)
