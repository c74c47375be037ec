"""Installing the sandbox's programs, which asks conda-forge."""

import asyncio

import pytest

from holdfast_sandbox import programs
from holdfast_sandbox.errors import SandboxError


async def find_in_a_loop(name):
    return programs.find_program(name)


@pytest.mark.parametrize("find", [programs.find_program, lambda e: asyncio.run(find_in_a_loop(e))])
def test_a_missing_build_is_explained_and_leaves_no_half_install(tmp_path, monkeypatch, find):
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("HOLDFAST_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(programs.PACKAGES, "etcd", ("etcd", "999.*"))
    with pytest.raises(SandboxError, match=r"no build of etcd for .* KUBEBUILDER_ASSETS"):
        find("etcd")
    assert [path.name for path in (tmp_path / "programs").iterdir()] == [".lock"]
