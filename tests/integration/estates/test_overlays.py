"""`spec.kustomize` and `spec.valuesFiles`, with the real kustomize and helm."""

import pytest
import yaml

from tests.support.api import CONFIG_MAP
from tests.support.deployed import COMPONENT, chart, config_map, deployment, files_of, manifest

EXTRA = {
    "extra/kustomization.yaml": yaml.safe_dump(
        {
            "apiVersion": "kustomize.config.k8s.io/v1alpha1",
            "kind": "Component",
            "configMapGenerator": [{"name": "extra", "literals": ["v=1"]}],
            "generatorOptions": {"disableNameSuffixHash": True},
        }
    )
}
OBJECTS = files_of(config_map("a", metadata={"namespace": "old"}), deployment("web"))
FOLDERS = {
    "plain": OBJECTS,
    "kustomization": OBJECTS | {"kustomization.yaml": "resources: [all.yaml]"},
    "chart": chart(OBJECTS),
}


@pytest.mark.parametrize("kind", FOLDERS)
def test_an_overlay_holds_for_every_kind_of_folder(render, kind):
    files = {f"app/{name}": text for name, text in FOLDERS[kind].items()} | EXTRA
    patch = {"target": {"name": "a"}, "patch": "- {op: replace, path: /data/v, value: '${V}'}"}
    overlay = {
        "namespace": "new",
        "components": ["../extra"],
        "namePrefix": "p-",
        "nameSuffix": "-s",
    }
    overlay |= {"labels": {"l": "1"}, "annotations": {"note": "1"}, "patches": [patch]}
    objects = render(files, path="app", kustomize=overlay, postBuild={"substitute": {"V": "x"}})
    assert objects.keys() == {"p-a-s", "p-web-s", "p-extra-s"}
    assert objects["p-a-s"]["data"] == {"v": "x"}
    for metadata in (each["metadata"] for each in objects.values()):
        assert (
            metadata["namespace"],
            metadata["labels"]["l"],
            metadata["annotations"]["note"],
        ) == (
            "new",
            "1",
            "1",
        )
    assert objects["p-web-s"]["spec"] == deployment("web")["spec"]


def test_kustomizations_below_a_folder_may_share_a_base(render):
    files = {
        "base/kustomization.yaml": "resources: [a.yaml]",
        "base/a.yaml": yaml.safe_dump(config_map("a")),
    }
    for name in "xy":
        files[f"apps/{name}/kustomization.yaml"] = (
            f"{{namePrefix: {name}-, resources: [../../base]}}"
        )
    assert render(files, path="apps").keys() == {"x-a", "y-a"}


def test_values_files_come_before_all_other_values_and_are_no_manifests(render):
    files = files_of(config_map("a", "{{ .a }}{{ .b }}{{ .c }}{{ .d }}"))
    files |= {"one.yaml": "{a: a, b: x, c: x, d: x}", "two.yaml": "\ufeffb: b\r\nc: x\r\n"}
    given = manifest(CONFIG_MAP, "values", data={"values": "{c: c, d: x}"})
    objects = render(
        files,
        given=[given],
        valuesFiles=[{"path": "one.yaml"}, {"path": "/two.yaml"}],
        valuesFrom=[{"kind": "ConfigMap", "name": "values"}],
        values={"d": "d"},
    )
    assert objects["a"]["data"] == {"v": "abcd"}


def test_variables_may_come_from_config_maps_and_be_optional(render):
    references = [{"kind": "ConfigMap", "name": "vars"}, {"name": "none", "optional": True}]
    given = manifest(CONFIG_MAP, "vars", data={"V": "x"})
    skipped = config_map("b", "${WORKDIR}", {"kustomize.toolkit.fluxcd.io/substitute": "disabled"})
    objects = render(
        files_of(config_map("a", "${V}"), skipped),
        given=[given],
        postBuild={"substituteFrom": references},
    )
    assert [objects[name]["data"]["v"] for name in "ab"] == ["x", "${WORKDIR}"]


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"valuesFiles": [{"path": "none.yaml"}]}, "the source has no file none.yaml"),
        ({"valuesFiles": [{"path": "../x.yaml", "optional": True}]}, "no file inside the source"),
        ({"kustomize": {"components": ["../x"]}}, "remote or outside the artifact"),
        ({"kustomize": {"components": ["none"]}}, "spec.kustomize.components: there is no 'none'"),
    ],
)
def test_a_missing_or_foreign_path_is_named(refusal, spec, complaint):
    assert complaint in refusal(OBJECTS, **spec)


def test_like_argo_cd_it_edits_in_place_and_refuses_what_it_cannot_read(holdfast, tmp_path):
    def rendered(files, **spec):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        spec |= {"sourceRef": {"blueprint": {"name": "a"}}, "templating": "Disabled"}
        component = manifest(COMPONENT, "a", {"holdfast.dev/render-like": "argocd"}, spec=spec)
        (tmp_path / ".component").write_text(yaml.safe_dump(component))
        _, out, errors = holdfast("render", f"-f{tmp_path / '.component'}", f"--source={tmp_path}")
        return errors or [each["metadata"]["name"] for each in yaml.safe_load_all(out)]

    skipped = "# +argocd:skip-file-rendering\n" + yaml.safe_dump(config_map("b"))
    assert rendered(files_of(config_map("a")) | {"b.yaml": skipped}) == ["a"]
    both = {"kustomization.yaml": "{namePrefix: base-, resources: [all.yaml]}"} | chart({})
    assert rendered(both, kustomize={"namePrefix": "prod-"}) == ["prod-a"]
    assert ".argocd-source-a.yaml is not read" in rendered({".argocd-source-a.yaml": "{}"})
