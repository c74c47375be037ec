import pytest

from tests.integration.estates.conftest import app, estate, forge, start
from tests.support.pulling import closing
from tests.support.sets import Fleet

__all__ = ["app", "closing", "estate", "forge", "start"]


@pytest.fixture
def fleet(api, forge):
    return Fleet(api, forge)
