import contextlib

import pytest

from tests.integration.component_reconciler.conftest import app, refusal, render, start, try_render
from tests.support.estates import Estate
from tests.support.git import Forge

__all__ = ["app", "refusal", "render", "start", "try_render"]


@pytest.fixture
def forge(tmp_path):
    with contextlib.closing(Forge(tmp_path / "forge")) as server:
        yield server


@pytest.fixture
def estate(forge):
    return Estate(forge)
