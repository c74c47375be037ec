"""Argo CD's Applications as Components, by pure functions."""

import base64
import contextlib
import posixpath
import re

from holdfast_cli.importing import argocd_sets
from holdfast_cli.importing.translation import Estate, Fields, Translation, compact, ignoring
from holdfast_common.kube.objects import Json, key_of, labels_of
from holdfast_component_reconciler.engine_facade import repository_of
from holdfast_component_reconciler.facade import (
    ALLOW_EMPTY,
    LIKE_ARGOCD,
    LIKE_ARGOCD_RECURSIVE,
    OPERATOR,
    RENDER_LIKE,
    ComponentError,
    read_values_file,
    with_value,
)

#: The kinds that become Components.
KINDS = ("Application",)
SECRET_TYPE = "argocd.argoproj.io/secret-type"
_CASCADE = "resources-finalizer.argocd.argoproj.io"
_LOGINS = {"password", "sshPrivateKey", "bearerToken", "githubAppPrivateKey", "tlsClientCertKey"}
_HERE = "https://kubernetes.default.svc", "in-cluster"
#: The sync options that ask for what Holdfast does anyway.
_USUAL = re.compile(
    r"(ServerSideApply|Validate|PruneLast|ApplyOutOfSyncOnly|SkipDryRunOnMissingResource"
    r"|RespectIgnoreDifferences|FailOnSharedResource|ClientSideApplyMigration)=(true|false)"
    r"|(CreateNamespace|Replace)=false|PrunePropagationPolicy=(foreground|background)"
)
_OTHER_KINDS = "ApplicationSet", "AppProject"


def is_own(obj: Json) -> bool:
    if obj["kind"] == "Secret":
        return labels_of(obj).get(SECRET_TYPE) in ("repository", "repo-creds")
    return obj["apiVersion"].startswith("argoproj.io/") and obj["kind"] in (*KINDS, *_OTHER_KINDS)


def translate(obj: Json, estate: Estate) -> Translation | None:
    """Translate an object. A Secret gives None, since it is named where it is used."""
    if obj["kind"] == "Secret" or (obj["kind"], key_of(obj).name) == ("AppProject", "default"):
        return None
    if obj["kind"] == "ApplicationSet":
        return argocd_sets.translate(obj, lambda template: _application(template, estate))
    if obj["kind"] == "AppProject":
        advice = "limit each Component with a serviceAccountName instead"
        return Translation(obj, left=[f"Holdfast has no such kind; {advice}"])
    return _application(obj, estate)


def _application(obj: Json, estate: Estate) -> Translation:
    translation = Translation(obj)
    spec, translation.name = Fields.of_spec(obj, translation), key_of(obj).name
    translation.annotations[RENDER_LIKE] = LIKE_ARGOCD
    _sources(spec, estate, translation)
    destination = spec.section("destination")
    translation.spec["namespace"] = destination.text("namespace")
    for name in ("server", "name"):
        destination.refuse(name, "name a Secret with its kubeconfig in spec.kubeConfig", *_HERE)
    if spec.text("project") not in ("", "default"):
        spec.note("project", "its limits and sync windows do not hold; set a serviceAccountName")
    spec.skip("info")
    limit = spec.take("revisionHistoryLimit", -1)
    translation.spec["historyLimit"] = None if limit < 0 else min(max(limit, 1), 100)
    _sync_policy(spec.section("syncPolicy"), translation)
    _ignored(spec, translation)
    if not any(name.startswith(_CASCADE) for name in obj["metadata"].get("finalizers") or ()):
        translation.add_overlay("annotations", {f"{OPERATOR}/delete-policy": "orphan-on-delete"})
    spec.finish()
    return translation


def _sources(spec: Fields, estate: Estate, translation: Translation) -> None:
    listed = list(spec.sections("sources"))
    spec.skip(*["source"] * bool(listed))  # Argo CD ignores it beside a list
    refs, rendered = dict[str, Json](), list[tuple[Fields, Json]]()
    for source in listed or [spec.section("source")]:
        source.skip("name")
        ref, is_rendered = source.text("ref"), "path" in source or "chart" in source
        refs[ref] = found = _source(source, estate, translation)
        rendered += [(source, found)] if is_rendered or not ref else []
    if len(rendered) != 1:
        spec.report("sources", f"{len(rendered)} of them have manifests; make a Component of each")
        for source, _ in rendered:
            source.skip("path", "helm", "kustomize", "directory", "plugin")
        return
    ((source, found),) = rendered
    path = posixpath.normpath(source.text("path").lstrip("/") or ".")
    translation.spec |= {"sourceRef": found, "path": "" if path == "." else path}
    translation.spec["templating"] = "" if "helm" in found else "Disabled"
    if "plugin" in source:
        source.report(
            "plugin", "plugins are not run; commit what it renders, or publish that by OCI"
        )
    _directory(source.section("directory"), translation)
    _helm(source.section("helm"), refs, translation)
    _kustomize(source.section("kustomize"), translation)


def _source(source: Fields, estate: Estate, translation: Translation) -> Json:
    url, revision, chart = map(source.text, ("repoURL", "targetRevision", "chart"))
    secret = {"secretRef": _credentials(url, source, estate, translation)}
    if chart:
        repository = url if "://" in url else f"oci://{url}"
        version = "" if revision in ("*", "HEAD") else revision
        return {
            "helm": compact({"repository": repository, "chart": chart, "version": version} | secret)
        }
    if url.startswith("oci://"):
        field = (
            "digest"
            if revision.startswith("sha256:")
            else "semver"
            if _is_range(revision)
            else "tag"
        )
        return {"oci": compact({"url": url, field: revision} | secret)}
    return {"git": compact({"url": url} | _git_revision(url, revision, source, estate) | secret)}


def _is_range(revision: str) -> bool:
    return bool(re.search(r"[*<>=~^| ]|^v?\d+(\.\d+)?\.[xX]$", revision))


def _git_revision(url: str, revision: str, source: Fields, estate: Estate) -> Json:
    if revision in ("", "HEAD"):
        return {}
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", revision):
        return {"commit": revision}
    if named := re.fullmatch(r"refs/(heads|tags)/(.+)", revision):
        return {"branch" if named[1] == "heads" else "tag": named[2]}
    if _is_range(revision):
        return {"semver": revision}
    is_local = repository_of(url) and repository_of(url) == repository_of(estate.origin)
    if revision in ("main", "master") or (is_local and revision in estate.branches):
        return {"branch": revision}
    if is_local and revision in estate.tags:
        return {"tag": revision}
    if re.fullmatch(r"[0-9a-f]{7,39}", revision):
        source.report("targetRevision", "write the commit's whole hash")
    field = "tag" if re.search(r"\d+\.\d+", revision) else "branch"
    source.note(
        "targetRevision", f"it is taken for a {field}; if it is none, the Component says so"
    )
    return {field: revision}


def _credentials(url: str, source: Fields, estate: Estate, translation: Translation) -> Json | None:
    """Name the Secret that Argo CD would choose for a URL, which is the longest match."""
    matches = []
    for secret in estate.of_kind("Secret"):
        data = {k: str(v) for k, v in (secret.get("stringData") or {}).items()}
        with contextlib.suppress(ValueError, TypeError):
            data = {
                k: base64.b64decode(v).decode() for k, v in (secret.get("data") or {}).items()
            } | data
        known, wanted = (
            text.lower().rstrip("/").removesuffix(".git") for text in (data.get("url", ""), url)
        )
        is_prefix = (
            labels_of(secret)[SECRET_TYPE] == "repo-creds" and known and wanted.startswith(known)
        )
        if (known == wanted or is_prefix) and (logins := data.keys() & _LOGINS):
            matches.append((len(known), key_of(secret), logins))
    if not matches:
        return None
    _, key, logins = max(matches, key=lambda match: match[:2])
    if logins != {"password"} or key.namespace != translation.place.key.namespace:
        source.report("repoURL", f"copy the login of Secret {key} into a Secret for secretRef")
        return None
    return {"name": key.name}


def _directory(directory: Fields, translation: Translation) -> None:
    if directory.flag("recurse"):
        translation.annotations[RENDER_LIKE] = LIKE_ARGOCD_RECURSIVE
    directory.refuse("jsonnet", "Jsonnet is not run; commit the YAML that it gives")
    for name in ("include", "exclude"):
        directory.refuse(name, "list the files in a kustomization.yaml instead")


def _helm(helm: Fields, refs: dict[str, Json], translation: Translation) -> None:
    optional, files = helm.flag("ignoreMissingValueFiles") or None, []
    for given in helm.items("valueFiles", str):
        ref, _, path = given.partition("/")
        source = refs.get(ref[1:], {}) if ref.startswith("$") else None
        if re.search(r"://|[*?]|\$", given if source is None else path) or (
            source is not None and "git" not in source
        ):
            helm.report("valueFiles", "name each file by its path in git, in spec.valuesFiles")
        elif source is None or source == translation.spec["sourceRef"]:
            files.append(
                compact({"path": given if source is None else f"/{path}", "optional": optional})
            )
        else:
            files.append(compact({"path": path, "optional": optional, "git": source["git"]}))
    text, values = helm.text("values"), helm.mapping("valuesObject")
    try:
        values = values or read_values_file(text.encode(), "values")
    except ComponentError:  # its message may quote a value
        helm.report("values", "it is no valid YAML mapping; mend that")
    for parameter in helm.sections("parameters"):
        values = _with_parameter(values, parameter, has_files=bool(files))
    release = helm.text("releaseName")
    translation.spec |= {
        "name": "" if release == translation.name else release,
        "valuesFiles": files,
        "values": values,
    }
    helm.refuse("fileParameters", "put each file's text into the values")
    helm.refuse(
        "skipCrds", "the chart's crds/ are installed unless someone else has done so; check that"
    )
    helm.skip("version", "skipTests")
    if helm.flag("passCredentials") and "helm" in translation.spec["sourceRef"]:
        translation.spec["sourceRef"]["helm"]["passCredentials"] = True


def _with_parameter(values: Json, parameter: Fields, *, has_files: bool) -> Json:
    """Set a value as helm's --set or --set-string would."""
    name, text = parameter.text("name"), parameter.text("value")
    if re.search(r"\$[\w{]|\\", text):
        parameter.report("value", "variables and escapes are not expanded; write the value itself")
        return values
    if has_files and "[" in name:
        parameter.report("name", "it would replace a list of the valueFiles; set it in that file")
    is_text = parameter.flag("forceString")
    if text.lower() == "null" and not is_text:
        parameter.note("value", "kubectl apply drops a null, unless it has --server-side")

    def typed(part: str) -> object:
        words = {"true": True, "false": False, "null": None}
        is_number = re.fullmatch(r"0|-?[1-9]\d{0,17}", part)
        return part if is_text else int(part) if is_number else words.get(part.lower(), part)

    is_list = text.startswith("{") and text.endswith("}")
    try:
        return with_value(
            values, name, list(map(typed, text[1:-1].split(","))) if is_list else typed(text)
        )
    except ValueError as error:
        parameter.report("name", f"{error}; set it in spec.values")
        return values


def _kustomize(kustomize: Fields, translation: Translation) -> None:
    overlay: Json = {
        name: kustomize.text(name) for name in ("namespace", "namePrefix", "nameSuffix")
    }
    overlay["components"] = kustomize.items("components", str)
    overlay["images"] = list(map(_image, kustomize.items("images", str)))
    overlay["patches"] = kustomize.items("patches")
    if kustomize.flag("labelWithoutSelector"):
        overlay["labels"] = kustomize.mapping("commonLabels")
    for name in ("commonLabels", "commonAnnotations", "replicas"):
        kustomize.refuse(name, "it reaches into the workloads; put it into the kustomization.yaml")
    kustomize.skip("forceCommonLabels", "forceCommonAnnotations")
    kustomize.differs("version", "the service's own kustomize is used")
    translation.spec["kustomize"] = overlay


def _image(text: str) -> Json:
    """Read `[OLD=]NAME[:TAG][@DIGEST]`."""
    old, _, new = text.rpartition("=")
    new, _, digest = new.partition("@")
    name, tag = found.groups() if (found := re.fullmatch(r"(.*):([^:/]+)", new)) else (new, "")
    return compact({"name": old or name, "newName": old and name, "newTag": tag, "digest": digest})


def _sync_policy(policy: Fields, translation: Translation) -> None:
    is_set, automated = "automated" in policy, policy.section("automated")
    prunes, heals = automated.flag("prune"), automated.flag("selfHeal")
    if not (is_set and automated.take("enabled", default=True)):
        translation.spec["approvalPolicy"] = "Manual"
        policy.note("automated", "it is off, so each revision waits for approval")
    elif not prunes:
        translation.spec["approvalPolicy"] = "Deletions"
    if not heals:
        policy.note("automated", "drift is repaired, although selfHeal is off")
    if automated.flag("allowEmpty"):
        translation.annotations[ALLOW_EMPTY] = "true"
    policy.skip("retry")
    options = policy.items("syncOptions", str)
    if "CreateNamespace=true" not in options:
        translation.spec["missingNamespacesPolicy"] = "DoNotCreate"
    for option in options:
        if option == "Replace=true":
            translation.spec["updatePolicy"] = "Replace"
        elif option != "CreateNamespace=true" and not _USUAL.fullmatch(option):
            policy.report("syncOptions", f"{option} is not supported here; put it on the objects")
    policy.refuse("managedNamespaceMetadata", "add the Namespace to the source instead")


def _ignored(spec: Fields, translation: Translation) -> None:
    targets = []
    for entry in spec.sections("ignoreDifferences"):
        target = {
            name: entry.text(name).strip("*") for name in ("group", "kind", "name", "namespace")
        }
        targets.append((compact(target), entry.items("jsonPointers", str)))
        for name in ("jqPathExpressions", "managedFieldsManagers"):
            entry.refuse(name, "name those fields in the annotation holdfast.dev/ignore-fields")
    translation.spec["postBuild"] = {"patches": ignoring(targets, spec, "ignoreDifferences")}
