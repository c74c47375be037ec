import pytest

from tests.integration.sets.conftest import app, closing, fleet, forge, start
from tests.support.notifying import QUICK, Inbox

__all__ = ["app", "closing", "fleet", "forge", "start"]


@pytest.fixture
def inbox(closing):
    return closing(Inbox())


@pytest.fixture
def notifier(launch):
    def run(*flags, config=None, **options):
        return launch("notifier", *flags, config=QUICK | (config or {}), **options)

    return run
