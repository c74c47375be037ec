import functools

import pytest


@pytest.fixture
def start(launch):
    return functools.partial(launch, "registry-protection")
