"""Each YAML block and command line of the manual, before the program that would read it."""

import functools
import json

import pytest
import yaml

from holdfast_cli.main import build_parser
from holdfast_common.config.load import load
from holdfast_inspect.services import SERVICES
from tests.support.api import SERVICE_ACCOUNT
from tests.support.chart import CHART, REPOSITORY, Helm
from tests.support.manual import BLOCKS, DOCS, LIBRARY_TUTORIAL, PAGES, PYTHON_PAGES

CONFIG_TYPES = {each.config_type.__name__: each.config_type for each in SERVICES.values()}


def sort_of(block):
    if block.file == "holdfast-values.yaml":
        return "chart values"
    first = next(yaml.safe_load_all(block.text))
    if first.get("apiVersion", "").startswith("config.holdfast.dev/"):
        return "configuration"
    return "objects" if "metadata" in first and "kind" in first else "fragment"


def yaml_blocks(sort):
    return [each for each in BLOCKS if each.language == "yaml" and sort_of(each) == sort]


def calls_of(*programs):
    return [
        pytest.param(call, id=block.place)
        for block in BLOCKS
        for command in block.commands
        for call in command.calls
        if call[0] in programs
    ]


def test_no_block_escapes_the_checks():
    languages = {"yaml", "sh", "console", "python", "text", "mermaid"}
    assert [each.place for each in BLOCKS if each.language not in languages] == []
    assert [each.place for each in yaml_blocks("fragment")] == []
    with_python = {page for page in PAGES if any(e.language == "python" for e in page.blocks)}
    assert with_python == set(PYTHON_PAGES)


def test_each_page_opens_with_an_example():
    pages = [each for each in PAGES if each.path.parent.parent == DOCS]
    assert [str(p) for p in pages if not any(e.opening and e.commands for e in p.blocks)] == []


def test_the_api_server_accepts_every_object(plane, api):
    objects = [e for block in yaml_blocks("objects") for e in yaml.safe_load_all(block.text)]
    objects = [each for each in objects if not each["apiVersion"].startswith("argoproj.io/")]
    plane.install_crds(
        yaml.safe_dump_all(each for each in objects if each["kind"] == "CustomResourceDefinition")
    )
    api.create(SERVICE_ACCOUNT, "default")  # or no Pod is admitted
    for each in objects:
        each["metadata"].pop("namespace", None)
    accepted = plane.kubectl(
        *("apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict"),
        *(f"--namespace={api.namespace}", "--output=name", "--filename=-"),
        stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}),
    )
    assert len(accepted.splitlines()) == len(objects) > 0


@pytest.mark.parametrize(
    "block",
    [each for each in yaml_blocks("configuration") if each not in LIBRARY_TUTORIAL.blocks],
    ids=lambda block: block.place,
)
def test_its_service_loads_each_configuration(block, tmp_path):
    (tmp_path / "config.yaml").write_text(block.text)
    config_type = CONFIG_TYPES[yaml.safe_load(block.text)["kind"]]
    assert load(config_type, tmp_path / "config.yaml", environ={}).notices == []


@pytest.mark.parametrize("block", yaml_blocks("chart values"), ids=lambda block: block.place)
def test_the_chart_takes_each_file_of_values(block, tmp_path):
    assert Helm(tmp_path).template(yaml.safe_load(block.text))


parser = functools.cache(build_parser)


@pytest.mark.parametrize("call", calls_of("holdfast"))
def test_holdfast_parses(call):
    assert parser().parse_args(call[1:]).run


@pytest.mark.parametrize("call", calls_of(*(each.program for each in SERVICES.values())))
def test_a_service_parses(call):
    service = call[0].removeprefix("holdfast-")
    assert parser().parse_args(["config", service, *call[1:]]).service == service


@pytest.mark.parametrize("call", calls_of("helm"))
def test_helm_parses(call, tmp_path):
    """helm reads all flags before it answers --help. Our own chart checks the values too."""
    helm = Helm(tmp_path)
    assert f"helm {call[1]}" in helm(*call[1:], "--help")
    if {"charts/holdfast", "."} & set(call):
        values = [f"--set={call[at + 1]}" for at, word in enumerate(call) if word == "--set"]
        if call[1] != "install" and "--install" not in call:  # its release or its file has an image
            values.insert(0, f"--set=image.repository={REPOSITORY}")
        assert "kind: Deployment" in helm("template", "holdfast", CHART, *values)
