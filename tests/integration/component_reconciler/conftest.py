import contextlib

import pytest
import yaml

from holdfast_cli.local import renderer_variables
from holdfast_component_reconciler.api.spec import read_component
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.inputs.references import read_references
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.render.helm.chart import Release
from holdfast_component_reconciler.wiring import new_renderer, new_workers
from holdfast_component_reconciler.workers.programs import Programs
from holdfast_component_reconciler.workspace import Workspace
from holdfast_sandbox.programs import find_program
from tests.support.artifacts import WebServer
from tests.support.deployed import COMPONENT, Deployer, manifest


@pytest.fixture
def app(api):
    return Deployer(api)


@pytest.fixture
def web():
    server = WebServer()
    yield server
    server.close()


@pytest.fixture
def start(launch, api, tmp_path):
    def run(*flags, config=None, **options):
        own = {"workDir": str(tmp_path / "work"), "upstreamLease": {"namespace": api.namespace}}
        config = own | (config or {})
        return launch(
            "component-reconciler", *flags, config=config, env=renderer_variables(), **options
        )

    return run


@pytest.fixture
def try_render(holdfast, tmp_path_factory):
    """`holdfast render` of these files: its exit status, output and errors."""

    def run(files, *, given=(), config=None, **spec):
        folder = tmp_path_factory.mktemp("render")
        for name, content in files.items():
            path = folder / "source" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        spec = {"sourceRef": {"blueprint": {"name": "app"}}, **spec}
        objects = [manifest(COMPONENT, "app", spec=spec), *given]
        (folder / "component.yaml").write_text(yaml.safe_dump_all(objects))
        arguments = f"--filename={folder / 'component.yaml'}", f"--source={folder / 'source'}"
        return holdfast(
            "render", *arguments, config=config, kind="ComponentReconcilerConfiguration"
        )

    return run


@pytest.fixture
def render(try_render):
    """The rendered objects by name."""

    def run(files, **options):
        status, out, errors = try_render(files, **options)
        assert status == 0, errors
        return {each["metadata"]["name"]: each for each in yaml.safe_load_all(out)}

    return run


@pytest.fixture
def refusal(try_render):
    def run(files, **options):
        status, out, errors = try_render(files, **options)
        assert (status, out) == (1, "")
        return errors

    return run


@pytest.fixture
def warnings_of(tmp_path_factory):
    """The renderer's warnings about these files, which must ask nothing of a cluster."""

    async def release():
        return Release("app", "default", 1, True)

    async def run(files, **spec):
        root = tmp_path_factory.mktemp("source")
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        spec = {"sourceRef": {"blueprint": {"name": "app"}}, **spec}
        component = read_component(manifest(COMPONENT, "app", spec=spec))
        config, references = (
            ComponentReconcilerConfiguration(),
            await read_references(component, None, None),
        )
        programs = Programs(config.rendering, lambda name: str(find_program(name)))
        functions = TemplateFunctions(component, Status(), None)
        with contextlib.closing(Workspace()) as workspace:
            renderer = new_renderer(config, workspace, workers := new_workers(programs))
            try:
                return (await renderer.render(root, references, functions, release)).warnings
            finally:
                await workers.close()

    return run
