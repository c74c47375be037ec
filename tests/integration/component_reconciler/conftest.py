import pytest
import yaml

from holdfast_cli.local import renderer_variables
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
