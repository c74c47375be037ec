import subprocess
import sys

import pytest

from holdfast_sandbox.control_plane import ControlPlane
from tests.compatibility.release import check_out

_WHERE = "import holdfast_component_reconciler as found; print(found.__file__)"


@pytest.fixture
def earlier(commit, tmp_path):
    """The variables under which a service runs the code of the test's parameter `commit`."""
    variables = check_out(commit, tmp_path / "earlier")
    imported = subprocess.check_output([sys.executable, "-P", "-c", _WHERE], env=variables)
    assert imported.decode().startswith(str(tmp_path))
    return variables


@pytest.fixture
def plane(earlier, tmp_path):
    """A cluster with the earlier release's CRDs."""
    crds = sorted((tmp_path / "earlier/charts/holdfast/files/crds").iterdir())
    with ControlPlane() as running:
        running.install_crds("".join(f"---\n{each.read_text()}" for each in crds))
        yield running
