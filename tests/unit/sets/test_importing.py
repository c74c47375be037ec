"""ApplicationSets as ComponentSets."""

import pytest

from holdfast_cli.importing.tools import TOOLS
from holdfast_cli.importing.translation import Estate, place_of

URL = "https://example.com/fleet.git"
LIST = {
    "list": {"elements": [{"env": "dev", "to": {"ns": "d"}}, {"env": "prod", "to": {"ns": "p"}}]}
}
FOLDERS = {
    "git": {
        "repoURL": URL,
        "revision": "HEAD",
        "directories": [{"path": "apps/*"}, {"path": "apps/old", "exclude": True}],
    }
}


def translated(generator, name, source=None, destination=None, labels=None, **spec):
    application = {
        "project": "default",
        "source": {"repoURL": URL, "targetRevision": "HEAD", "path": "."} | (source or {}),
        "destination": destination or {"server": "https://kubernetes.default.svc"},
    }
    template = {"metadata": {"name": name, "labels": labels}, "spec": application}
    obj = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": "shop", "namespace": "argocd"},
        "spec": {"generators": [generator], "template": template, **spec},
    }
    (translation,) = TOOLS["argocd"].translate_all(Estate({place_of(obj): obj}))
    return translation


def test_a_matrix_with_steps():
    steps = [
        {
            "matchExpressions": [{"key": "stage", "operator": "In", "values": values}],
            "maxUpdate": most,
        }
        for values, most in ((["dev"], "100%"), (["prod", "edge"], 2))
    ]
    made = translated(
        {"matrix": {"generators": [FOLDERS, LIST]}},
        "{{.path.basename}}-{{ .env }}",
        {"path": "{{.path.path}}", "helm": {"valueFiles": ["values-{{.env}}.yaml"]}},
        {"name": "in-cluster", "namespace": "{{.to.ns}}"},
        {"stage": "{{.env}}"},
        goTemplate=True,
        strategy={"type": "RollingSync", "rollingSync": {"steps": steps}},
    )
    assert made.left == [] and made.component["kind"] == "ComponentSet"
    spec = made.component["spec"]
    assert spec["generators"] == [
        {"folders": {"glob": "apps/*", "exclude": ["apps/old"]}},
        {"list": [{"env": "dev", "to.ns": "d"}, {"env": "prod", "to.ns": "p"}]},
    ]
    assert spec["template"]["metadata"]["name"] == "${set.folder}-${set.env}"
    member = spec["template"]["spec"]
    assert (member["path"], member["namespace"]) == ("${set.path}", "${set.to.ns}")
    assert member["approvalPolicy"] == "Deletions"  # RollingSync syncs without automated
    assert member["valuesFiles"] == [{"path": "values-${set.env}.yaml"}]
    assert spec["waves"] == [
        {"match": {"env": "dev"}},
        {"match": {"env": ["prod", "edge"]}, "maxParallel": 2},
    ]


def test_clusters_wait_for_their_kubeconfigs():
    generator = {
        "clusters": {"selector": {"matchLabels": {"a": "b"}}, "values": {"x": "{{name}}!"}}
    }
    destination = {"server": "{{server}}", "namespace": "{{metadata.labels.team}}"}
    made = translated(generator, "{{name}}-shop", {"path": "{{values.x}}"}, destination)
    spec = made.component["spec"]
    assert spec["suspend"] and "kubeconfig" in made.left[0] and len(made.left) == 1
    member = spec["template"]["spec"]
    assert member["kubeConfig"] == {"secretRef": {"name": "${set.cluster}"}}
    assert (member["namespace"], member["path"]) == ("${set.labels.team}", "${set.cluster}!")


def test_a_branch_for_each_member():
    made = translated(LIST, "{{env}}", {"targetRevision": "{{env}}"})
    assert made.component["spec"]["template"]["spec"]["sourceRef"]["git"]["branch"] == "${set.env}"


@pytest.mark.parametrize(
    ("generator", "name", "told"),
    [
        ({"pullRequest": {"github": {"owner": "a"}}}, "a", "generators[0].pullRequest"),
        ({"git": {"repoURL": URL, "files": [{"path": "a"}]}}, "a", "no such generator"),
        (LIST | {"selector": {"matchLabels": {"env": "dev"}}}, "{{env}}", "selector"),
        (LIST, "{{ .env | upper }}", "has no variable"),
        (LIST, "same", "both named same"),
    ],
)
def test_what_is_not_translated_deploys_nothing(generator, name, told):
    made = translated(generator, name)
    assert told in " ".join(made.left) and made.component is None
