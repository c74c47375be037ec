"""Translating Flux's and Argo CD's objects."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from holdfast_cli.importing.tools import TOOLS
from holdfast_cli.importing.translation import Estate, place_of

P = "component-operator.cs.sap.com"
GROUPS = {"Kustomization": "kustomize", "HelmRelease": "helm"}
BASES = {
    "Kustomization": "{sourceRef: {kind: GitRepository, name: git}, prune: true}",
    "HelmRelease": "{chart: {spec: {chart: db, sourceRef: {kind: HelmRepository, name: charts}}}}",
    "Application": "{source: {repoURL: 'https://example.com/a', path: a}, destination: {}}",
}


def made(kind, name, spec):
    group = GROUPS.get(kind, "source") + ".toolkit.fluxcd.io"
    version = "argoproj.io/v1alpha1" if kind == "Application" else f"{group}/v1"
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, "namespace": "ops"},
        "spec": spec,
    }


def translated(kind, spec, git="{}"):
    spec = yaml.safe_load(spec) if isinstance(spec, str) else spec
    objects = [made(kind, "app", yaml.safe_load(BASES[kind]) | spec)]
    if kind != "Application":
        objects.append(
            made("GitRepository", "git", {"url": "https://example.com/a"} | yaml.safe_load(git))
        )
        objects.append(made("HelmRepository", "charts", {"url": "https://example.com"}))
    estate = Estate({place_of(obj): obj for obj in objects})
    (translation,) = TOOLS["argocd" if kind == "Application" else "flux"].translate_all(estate)
    return translation


def source(fields):
    return f"{{source: {{repoURL: 'https://example.com/a', path: a, {fields}}}}}"


@pytest.mark.parametrize(
    ("kind", "spec", "wanted"),
    [
        (
            "Kustomization",
            "{}",
            "{wait: false, sourceRef: {git: {url: 'https://example.com/a', branch: master}}}",
        ),
        ("Kustomization", "{prune: false}", "{deletePolicy: Orphan}"),
        (
            "Kustomization",
            "{prune: false, deletionPolicy: Delete}",
            f"{{kustomize: {{annotations: {{{P}/delete-policy: orphan-on-apply}}}}}}",
        ),
        ("Kustomization", "{targetNamespace: a}", "{namespace: a, kustomize: {namespace: a}}"),
        ("HelmRelease", "{targetNamespace: a}", "{name: a-app, timeout: 5m}"),
        ("HelmRelease", f"{{releaseName: {'a' * 54}}}", f"{{name: {'a' * 40}-a3f01b693925}}"),
        ("HelmRelease", "{upgrade: {remediation: {retries: 2}}}", "{rollbackPolicy: OnFailure}"),
        (
            "HelmRelease",
            "{values: {a: {b: 1, c: ''}}, valuesFrom: [{kind: Secret, name: s, targetPath: a.b}]}",
            "{values: {a: {c: ''}}}",
        ),
        ("Application", "{}", "{approvalPolicy: Manual, missingNamespacesPolicy: DoNotCreate}"),
        ("Application", "{syncPolicy: {automated: {}}}", "{approvalPolicy: Deletions}"),
        (
            "Application",
            source(
                "helm: {values: 'x: 1', valuesObject: {y: 1},"
                " parameters: [{name: a.b, value: '7'}]}"
            ),
            "{values: {y: 1, a: {b: 7}}}",
        ),
        (
            "Application",
            source("kustomize: {images: ['a=host:5000/b:2']}"),
            f"{{kustomize: {{images: [{{name: a, newName: 'host:5000/b', newTag: '2'}}],"
            f" annotations: {{{P}/delete-policy: orphan-on-delete}}}}}}",
        ),
        (
            "Application",
            """
            sources:
              - {repoURL: example.com/charts, chart: db, helm: {valueFiles: [$values/db.yaml]}}
              - {repoURL: 'https://example.com/v', targetRevision: v1.2, ref: values}
            """,
            """
            sourceRef: {helm: {repository: 'oci://example.com/charts', chart: db}}
            valuesFiles: [{path: db.yaml, git: {url: 'https://example.com/v', tag: v1.2}}]
            """,
        ),
    ],
)
def test_what_differs_in_the_defaults_is_kept(kind, spec, wanted):
    translation, wanted = translated(kind, spec), yaml.safe_load(wanted)
    assert translation.left == []
    assert {name: translation.component["spec"].get(name) for name in wanted} == wanted


@pytest.mark.parametrize(
    ("kind", "spec", "place"),
    [
        ("Kustomization", "{buildMetadata: [originAnnotations]}", "spec.buildMetadata"),
        ("Kustomization", "{dependsOn: [{name: a, readyExpr: x}]}", "spec.dependsOn[0].readyExpr"),
        ("Kustomization", "{prune: 'yes'}", "spec.prune"),
        ("HelmRelease", "{install: {disableHooks: true}}", "spec.install.disableHooks"),
        ("Application", "{destination: {name: prod}}", "spec.destination.name"),
        ("Application", source("plugin: {}"), "spec.source.plugin"),
        (
            "Application",
            "{ignoreDifferences: [{kind: A, jsonPointers: [/a/0]}]}",
            "spec.ignoreDifferences",
        ),
    ],
)
def test_what_is_left_is_named_and_suspends_the_component(kind, spec, place):
    translation = translated(kind, spec)
    assert [text.partition(":")[0] for text in translation.left] == [place]
    assert translation.component["spec"]["suspend"] is True


def test_a_password_in_a_url_is_not_printed():
    translation = translated("Kustomization", "{}", "{url: 'https://me:sesame@example.com/a'}")
    assert translation.component is None and "sesame" not in str(translation.left)


NAMES = st.sampled_from(
    [
        "sourceRef",
        "chart",
        "spec",
        "source",
        "sources",
        "helm",
        "valueFiles",
        "parameters",
        "values",
        "valuesFrom",
        "dependsOn",
        "name",
        "kind",
        "path",
        "patches",
        "ignoreDifferences",
        "jsonPointers",
        "upgrade",
        "remediation",
        "retries",
        "misspelt",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from(["", "a", "$a/b"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(st.sampled_from(list(BASES)), st.dictionaries(NAMES, VALUES, max_size=3))
def test_any_spec_is_translated_or_reported(kind, spec):
    translation = translated(kind, spec)
    assert translation.component or translation.left
    assert not spec.get("misspelt") or "spec.misspelt" in str(translation.left)
