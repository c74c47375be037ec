import contextlib

import pytest

from tests.integration.recycle_bin.conftest import bin_
from tests.integration.sets.conftest import app, closing, fleet, forge, start
from tests.support.browser import Browser, start_console

__all__ = ["app", "bin_", "closing", "fleet", "forge", "start"]


@pytest.fixture(scope="package")
def firefox(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("firefox"))) as running:
        yield running


@pytest.fixture
def browser(firefox):
    yield firefox
    firefox.driver.get("about:blank")


@pytest.fixture
def console(plane, api, launch, browser):
    """Starts a console, by default for the test's namespace, and opens its first URL."""

    def run(*flags, kubeconfig=plane.kubeconfig, limited=True):
        process = start_console(launch, kubeconfig, *flags, *["-n", api.namespace] * limited)
        browser.enter(process.url)
        browser.wait_text("Doctor")
        return process

    return run
