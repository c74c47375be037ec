"""Flux's Kustomizations and HelmReleases as Components, by pure functions."""

import hashlib
import posixpath
import re

from holdfast_cli.importing.flux_sources import helm_source, set_source, source_at, verification
from holdfast_cli.importing.translation import Estate, Fields, Place, Translation, compact, ignoring
from holdfast_common import Key
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.facade import (
    FLUX,
    HELM_STORAGE,
    LIKE_FLUX,
    OPERATOR,
    RENDER_LIKE,
)

#: The kinds that become Components.
KINDS = "Kustomization", "HelmRelease"
_LONGEST_RELEASE, _LONGEST_HISTORY = 53, 100
_ADVICE = {
    **dict.fromkeys(("Alert", "Provider"), "write a Notifier in its place"),
    "Receiver": "point the webhook at notifier, with a Secret that is labelled as a receiver",
}


def is_own(obj: Json) -> bool:
    return bool(re.search(r"(^|\.)fluxcd\.(controlplane\.)?io/", obj["apiVersion"]))


def translate(obj: Json, estate: Estate) -> Translation | None:
    """Translate an object. A source gives None, since it is translated where it is used."""
    translation = Translation(obj)
    if obj["apiVersion"].startswith("source."):
        return None
    if obj["kind"] not in KINDS:
        advice = _ADVICE.get(obj["kind"], "keep the controller that it is for")
        translation.left.append(f"Holdfast has no such kind; {advice}")
        return translation
    spec = Fields.of_spec(obj, translation)
    translation.annotations[RENDER_LIKE] = LIKE_FLUX
    translation.name = _name_of(translation.place, estate)
    (_kustomization if obj["kind"] == "Kustomization" else _release)(spec, estate, translation)
    _common(spec, estate, translation)
    spec.finish()
    return translation


def _name_of(place: Place, estate: Estate) -> str:
    """Name an object's Component. A Kustomization and a HelmRelease often share a name."""
    is_taken = Place("Kustomization", place.key) in estate.objects or (
        estate.components.get(place.key, str(place)) != str(place)
    )
    renamed = place.key._replace(name=f"{place.key.name}-release")
    was_renamed = estate.components.get(renamed) == str(place)
    return (
        renamed.name
        if place.kind == "HelmRelease" and (is_taken or was_renamed)
        else place.key.name
    )


def _common(spec: Fields, estate: Estate, translation: Translation) -> None:
    place, dependencies = translation.place, []
    for dependency in spec.sections("dependsOn"):
        namespace = dependency.text("namespace")
        key = Key(namespace or place.key.namespace, dependency.text("name"))
        name = _name_of(Place(place.kind, key), estate)
        dependencies.append(compact({"name": name, "namespace": namespace}))
    secret = spec.section("kubeConfig").mapping("secretRef")
    translation.spec |= {
        "dependencies": dependencies,
        "requeueInterval": spec.text("interval"),
        "serviceAccountName": spec.text("serviceAccountName"),
        "kubeConfig": secret and {"secretRef": secret},
        "healthCheckExprs": spec.items("healthCheckExprs"),
        "suspend": spec.flag("suspend") or None,
    }
    if translation.spec["suspend"]:
        spec.note("suspend", "it is kept; remove it if it was set only for the move")
    metadata = spec.section("commonMetadata")
    for name in ("labels", "annotations"):
        translation.add_overlay(name, metadata.mapping(name))


def _kustomization(spec: Fields, estate: Estate, translation: Translation) -> None:
    set_source(
        source_at(spec.section("sourceRef"), translation), spec.text("path"), estate, translation
    )
    namespace, post_build = spec.text("targetNamespace"), spec.section("postBuild")
    overlay = {name: spec.text(name) for name in ("namePrefix", "nameSuffix")}
    edits = compact(
        overlay
        | {"components": spec.items("components", str)}
        | {name: spec.items(name) for name in ("patches", "images")}
    )
    post_build.refuse(
        "substituteStrategy", "set a variable, to have substitution run", "WithVariables"
    )
    variables = [
        compact(
            {name: entry.text(name) for name in ("name", "kind")}
            | {"optional": entry.flag("optional") or None}
        )
        for entry in post_build.sections("substituteFrom")
    ]
    ignored = [
        (entry.mapping("target"), entry.items("paths", str)) for entry in spec.sections("ignore")
    ]
    translation.spec |= {
        "templating": "Disabled",
        "namespace": namespace,
        "missingNamespacesPolicy": "DoNotCreate",
        "kustomize": {"namespace": namespace, **edits},
        "postBuild": {
            "substitute": post_build.mapping("substitute"),
            "substituteFrom": variables,
            "patches": ignoring(ignored, spec, "ignore"),
        },
        "decryption": _decryption(spec),
        "wait": None if _waits(spec) else False,
        "timeout": spec.text("timeout"),
        "retryInterval": spec.text("retryInterval"),
    }
    if spec.flag("force"):
        translation.add_overlay("annotations", {f"{FLUX}force": "enabled"})
    _pruning(spec, translation)


def _waits(spec: Fields) -> bool:
    wait, checks = spec.flag("wait"), spec.items("healthChecks")
    if checks and not wait:
        spec.note("healthChecks", "it waits for all of its own objects instead, and for no others")
    return wait or bool(checks)


def _decryption(spec: Fields) -> Json | None:
    if "decryption" not in spec:
        return None
    decryption = spec.section("decryption")
    decryption.refuse("provider", "only SOPS is supported", "sops")
    if not (secret := decryption.mapping("secretRef")):
        decryption.report("secretRef", "name a Secret with an age or PGP key; there is no KMS")
    return {"secretRef": secret} if secret else None


def _pruning(spec: Fields, translation: Translation) -> None:
    prunes, policy = spec.flag("prune"), spec.text("deletionPolicy") or "MirrorPrune"
    deletes = prunes if policy == "MirrorPrune" else policy in ("Delete", "WaitForTermination")
    if not prunes and not deletes:
        translation.spec["deletePolicy"] = "Orphan"
    elif not prunes or not deletes:
        orphans = "orphan-on-delete" if prunes else "orphan-on-apply"
        translation.add_overlay("annotations", {f"{OPERATOR}/delete-policy": orphans})


def _release(spec: Fields, estate: Estate, translation: Translation) -> None:
    home, name = translation.place.key
    _chart(spec, estate, translation)
    namespace = spec.text("targetNamespace")
    release = spec.text("releaseName") or (f"{namespace}-{name}" if namespace else name)
    if len(release) > _LONGEST_RELEASE:
        release = f"{release[:40]}-{hashlib.sha256(release.encode()).hexdigest()[:12]}"
    if (storage := spec.text("storageNamespace") or home) != (namespace or home):
        translation.annotations[HELM_STORAGE] = storage
    history = spec.take("maxHistory", -1)
    translation.spec |= {
        "name": "" if release == translation.name else release,
        "namespace": namespace,
        "timeout": spec.text("timeout") or "5m",
        "historyLimit": None if history < 0 else min(history or _LONGEST_HISTORY, _LONGEST_HISTORY),
        "postBuild": _post_build(spec),
    }
    spec.skip("persistentClient")
    spec.section("test").refuse(
        "enable", "a chart's tests are not run; make them post-upgrade hooks"
    )
    _actions(spec, translation)
    _values(spec, translation)


def _chart(spec: Fields, estate: Estate, translation: Translation) -> None:
    if "chartRef" in spec:
        set_source(source_at(spec.section("chartRef"), translation), "", estate, translation)
        return
    template = spec.section("chart")
    template.skip("metadata")  # it is for Flux's own HelmChart
    chart = template.section("spec")
    source, name = source_at(chart.section("sourceRef"), translation), chart.text("chart")
    chart.skip("interval", "reconcileStrategy")
    version, folder = chart.text("version"), ""
    if source.kind == "HelmRepository":
        fields = {
            "chart": name,
            "version": version.strip("*") and version,
            "verify": verification(chart),
        }
        translation.spec["sourceRef"] = helm_source(source, fields, estate, translation)
    else:
        set_source(source, folder := name, estate, translation)
        chart.note("chart", "each change to its files is deployed, also without a new version")
    optional = chart.flag("ignoreMissingValuesFiles") or None
    files = [
        posixpath.relpath(f"/{path}", f"/{folder}") for path in chart.items("valuesFiles", str)
    ]
    if files and files[0] != "values.yaml":
        chart.report("valuesFiles", "the chart's values.yaml always counts; check what that adds")
    translation.spec["valuesFiles"] = [
        compact({"path": path, "optional": optional})
        for path in files[files[:1] == ["values.yaml"] :]
    ]


def _post_build(spec: Fields) -> Json:
    steps = [renderer.section("kustomize") for renderer in spec.sections("postRenderers")]
    patches = [patch for step in steps for patch in step.items("patches")]
    drift = spec.section("driftDetection")
    if drift.text("mode") in ("warn", "disabled"):
        drift.note("mode", "drift is repaired")
    ignored = [
        (entry.mapping("target"), entry.items("paths", str)) for entry in drift.sections("ignore")
    ]
    return {
        "patches": patches + ignoring(ignored, drift, "ignore"),
        "images": [image for step in steps for image in step.items("images")],
    }


def _actions(spec: Fields, translation: Translation) -> None:
    install, upgrade, rollback, uninstall = actions = [
        spec.section(name) for name in ("install", "upgrade", "rollback", "uninstall")
    ]
    if not install.flag("createNamespace"):
        translation.spec["missingNamespacesPolicy"] = "DoNotCreate"
    if [install.flag("disableWait"), upgrade.flag("disableWait")] == [True, True]:
        translation.spec["wait"] = False
    for action in actions:
        action.skip("cleanupOnFail", "disableWait", "disableOpenAPIValidation", "serverSideApply")
        action.differs("timeout", "spec.timeout holds for every action")
        action.differs("disableWaitForJobs", "Jobs are waited for")
        action.refuse("disableHooks", "hooks always run; remove them with postBuild.patches")
    install.skip("replace")
    install.refuse("crds", "the chart's crds/ are always installed", "Create", "CreateReplace")
    if upgrade.text("crds") in ("Skip", "Create"):
        upgrade.note("crds", "the chart's crds/ are upgraded too")
    install.differs("remediation", "a failed install stays in place, and is not uninstalled")
    retries = [action.section("strategy") for action in (install, upgrade)]
    is_retried = [strategy.text("name") for strategy in retries][1] == "RetryOnFailure"
    translation.spec["retryInterval"] = max(strategy.text("retryInterval") for strategy in retries)
    remediation = upgrade.section("remediation")
    remediation.refuse("strategy", "a failed upgrade is rolled back, never uninstalled", "rollback")
    remediation.skip("ignoreTestFailures")
    count = remediation.take("retries", 0)
    if remediation.take("remediateLastFailure", count != 0) and not is_retried:
        translation.spec["rollbackPolicy"] = "OnFailure"
    if count and not is_retried:
        remediation.note("retries", "a failed revision is tried again only after a change")
    rollback.differs("recreate", "a rollback restarts only the Pods that it changes")
    uninstall.differs("keepHistory", "the history goes with the Component")
    if uninstall.text("deletionPropagation") == "orphan":
        uninstall.report("deletionPropagation", "set spec.deletePolicy: Orphan, if that is meant")


def _values(spec: Fields, translation: Translation) -> None:
    values, references = spec.mapping("values"), []
    for entry in spec.sections("valuesFrom"):
        path = entry.text("targetPath")
        reference = {"kind": entry.text("kind"), "name": entry.text("name")}
        reference |= {"key": entry.text("valuesKey") or "values.yaml", "targetPath": path}
        references.append(compact(reference | {"optional": entry.flag("optional") or None}))
        if path and not entry.flag("literal"):
            entry.note("targetPath", "its value is text, even if it looks like a number or a list")
        if path and "[" in path and values:
            entry.report("targetPath", "spec.values wins here; move that list out of it")
        elif path:  # in Flux it beats the inline values
            values = _without(values, [s.replace("\\.", ".") for s in re.split(r"(?<!\\)\.", path)])
        entry.skip("literal")
    translation.spec |= {"valuesFrom": references, "values": values}


def _without(values: Json, path: list[str]) -> Json:
    name, *rest = path
    if rest and isinstance(inner := values.get(name), dict):
        return values | {name: _without(inner, rest)}
    return {key: value for key, value in values.items() if key != name}
