import pytest

from tests.support.apiwatch import QUICK, Routes


@pytest.fixture
def routes(api):
    return Routes(api)


@pytest.fixture
def start(launch):
    return lambda config=None, **options: launch(
        "crdwatch", config=QUICK | (config or {}), **options
    )
