"""Flux's sources as a Component's `sourceRef`."""

import posixpath
import re

from holdfast_cli.importing.translation import Estate, Fields, Place, Translation, compact
from holdfast_common import Key
from holdfast_common.kube.objects import Json

_CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
#: The sources that Holdfast can take from Flux's source-controller.
_THROUGH_FLUX = {
    "GitRepository": "fluxGitRepository",
    "OCIRepository": "fluxOciRepository",
    "Bucket": "fluxBucket",
    "HelmChart": "fluxHelmChart",
}
_BOOTSTRAPPED = Place("GitRepository", Key("flux-system", "flux-system"))


def source_at(reference: Fields, translation: Translation) -> Place:
    reference.skip("apiVersion")
    namespace = reference.text("namespace") or translation.place.key.namespace
    return Place(reference.text("kind"), Key(namespace, reference.text("name")))


def set_source(place: Place, path: str, estate: Estate, translation: Translation) -> None:
    """Give the Component this source, and this folder of it."""
    if place.kind == "ExternalArtifact":
        if not (copied := _copied_from(place, estate)):
            why = "it is no plain copy of one source's folders; set sourceRef and path by hand"
            translation.left.append(f"{place}: {why}")
            return
        place, path = copied[0], posixpath.join(copied[1], path.lstrip("/"))
    path = posixpath.normpath(path.lstrip("/") or ".")
    translation.spec |= {
        "sourceRef": _source(place, estate, translation),
        "path": "" if path == "." else path,
    }


def _source(place: Place, estate: Estate, translation: Translation) -> Json:
    if (obj := estate.objects.get(place)) and place.kind in ("GitRepository", "OCIRepository"):
        spec = Fields.of_spec(obj, translation)
        source = {"git": _git(spec)} if place.kind == "GitRepository" else {"oci": _oci(spec)}
        (fields,) = source.values()
        fields |= _access(place, spec, translation)
        advice = (
            f"to keep it, keep that source, and name it in sourceRef.{_THROUGH_FLUX[place.kind]}"
        )
        for name in ("ignore", "include", "sparseCheckout", "verify", "proxySecretRef"):
            spec.refuse(name, advice)
        spec.finish()
        return {kind: compact(fields) for kind in source}
    if not obj and place == _BOOTSTRAPPED and estate.origin:
        translation.notes.append(f"{place} is in no file; origin's default branch is taken")
        return {"git": {"url": estate.origin}}
    if obj and place.kind in _THROUGH_FLUX:
        translation.notes.append(f"{place} stays, and so does Flux's source-controller")
    else:
        translation.left.append(f"{place} was not found; add its file with -f")
    return {_THROUGH_FLUX[place.kind]: place.key._asdict()} if place.kind in _THROUGH_FLUX else {}


def helm_source(place: Place, chart: Json, estate: Estate, translation: Translation) -> Json:
    """Return the source for a chart of a HelmRepository. `chart` has its name and version."""
    if not (obj := estate.objects.get(place)):
        translation.left.append(f"{place} was not found; add its file with -f")
        return {}
    spec = Fields.of_spec(obj, translation)
    spec.skip("type")  # the URL tells
    fields = {"repository": spec.text("url"), **chart, "insecure": spec.flag("insecure") or None}
    fields |= {"passCredentials": spec.flag("passCredentials") or None}
    fields |= _access(place, spec, translation)
    spec.finish()
    return {"helm": compact(fields)}


def verification(spec: Fields) -> Json | None:
    if "verify" not in spec:
        return None
    verify = spec.section("verify")
    verify.refuse("provider", "only cosign's signatures can be verified", "cosign")
    if not (secret := verify.mapping("secretRef")):
        verify.report("secretRef", "keyless signatures cannot be verified; sign with a key")
    return {"secretRef": secret} if secret else None


def _git(spec: Fields) -> Json:
    ref = spec.section("ref")
    chosen = {name: ref.text(name) for name in ("commit", "name", "semver", "tag", "branch")}
    field, value = next(((k, v) for k, v in chosen.items() if v), ("branch", "master"))
    if field == "name":
        if named := re.fullmatch(r"refs/(heads|tags)/(.+)", value):
            field, value = "branch" if named[1] == "heads" else "tag", named[2]
        else:
            ref.report("name", "only a branch or a tag can be followed")
            field, value = "branch", ""
    submodules = spec.flag("recurseSubmodules") or None
    return {"url": spec.text("url"), field: value, "submodules": submodules}


def _oci(spec: Fields) -> Json:
    ref, layer = spec.section("ref"), spec.section("layerSelector")
    chosen = {name: ref.text(name) for name in ("digest", "semver", "tag")}
    layer.refuse("mediaType", "only a chart's layer can be chosen", _CHART_LAYER)
    layer.skip("operation")
    fields = {"url": spec.text("url"), **dict([*compact(chosen).items()][:1])}
    return fields | {"insecure": spec.flag("insecure") or None, "verify": verification(spec)}


def _access(place: Place, spec: Fields, translation: Translation) -> Json:
    """Translate what all sources have: an interval and credentials."""
    spec.refuse("provider", "cloud logins are not supported; use a secretRef", "generic")
    spec.refuse("suspend", "a source cannot be suspended; pin its revision instead")
    if spec.text("timeout") not in ("", "60s"):
        spec.note("timeout", "the service's own settings limit downloads")
    login, certificates = spec.mapping("secretRef"), spec.mapping("certSecretRef")
    if login and certificates and login != certificates:
        spec.report("certSecretRef", "put its keys into the Secret of secretRef")
    home = translation.place.key.namespace
    if (login or certificates) and place.key.namespace != home:
        spec.report(
            "secretRef", f"copy that Secret into {home}, since a Component reads only its own"
        )
    return {"interval": spec.text("interval"), "secretRef": login or certificates}


def _copied_from(artifact: Place, estate: Estate) -> tuple[Place, str] | None:
    """Find the source and folder of an artifact that only copies folders, each to its own name."""
    for generator in estate.of_kind("ArtifactGenerator"):
        unreported = Translation(generator)
        spec = Fields.of_spec(generator, unreported)
        sources = {s.text("alias"): source_at(s, unreported) for s in spec.sections("sources")}
        for made in spec.sections("artifacts"):
            if Key(unreported.place.key.namespace, made.text("name")) == artifact.key:
                roots = {_root_of(copy) for copy in made.items("copy")}
                alias, folder = roots.pop() if len(roots) == 1 else ("", "")
                return (sources[alias], folder) if alias in sources else None
    return None


def _root_of(copy: Json) -> tuple[str, str]:
    """Return the alias and folder that a copy makes the artifact's root, or two empty texts."""
    origin = re.fullmatch(r"@([^/]+)/([^*?\[{]*/|)\*\*", str(copy.get("from")))
    target = re.fullmatch(r"@artifact/(.*/|)", str(copy.get("to")))
    if (
        not origin
        or not target
        or copy.keys() - {"from", "to"}
        or not f"/{origin[2]}".endswith(f"/{target[1]}")
    ):
        return "", ""
    return origin[1], origin[2].removesuffix(target[1])
