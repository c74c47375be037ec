"""Finding the sandbox's programs."""

import pytest

from holdfast_sandbox import programs
from holdfast_sandbox.errors import SandboxError


def test_kubebuilder_assets_come_first(tmp_path, monkeypatch):
    (tmp_path / "etcd").touch()
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert programs.find_program("etcd") == tmp_path / "etcd"


def test_a_missing_build_is_explained_and_leaves_no_half_install(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("HOLDFAST_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(programs.PACKAGES, "etcd", ("etcd", "999.*"))
    with pytest.raises(SandboxError, match=r"no build of etcd for .* KUBEBUILDER_ASSETS"):
        programs.find_program("etcd")
    assert [path.name for path in (tmp_path / "programs").iterdir()] == [".lock"]
