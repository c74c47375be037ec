import pytest

from holdfast_common.workspace import Workspace
from holdfast_component_reconciler.sources import cache as artifact_cache


@pytest.mark.parametrize(("capacity", "most"), [(20, 100), (1000, 2)], ids=["bytes", "number"])
async def test_the_longest_unused_artifact_goes_first(tmp_path, monkeypatch, capacity, most):
    monkeypatch.setattr(artifact_cache, "MOST_ARTIFACTS", most)
    cache, folders = artifact_cache.ArtifactCache(Workspace(str(tmp_path)), capacity), {}

    async def fill(_):
        return 10

    async with cache.use("held", fill) as folders["held"]:
        for key in ("old", "new"):
            async with cache.use(key, fill) as folders[key]:
                pass
    assert [key for key, folder in folders.items() if folder.exists()] == ["held", "new"]
    assert cache.size == 20
