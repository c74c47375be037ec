"""A pytest plugin for testing controllers on a real, local control plane.

It has no entry point, so pytest loads it only for a project that asks for it in its conftest.py:
`pytest_plugins = ["holdfast_testing"]`. The two fixtures are public; every submodule is internal.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from holdfast_common import Manager
    from holdfast_sandbox.control_plane import ControlPlane

__all__ = ["control_plane", "run_manager"]


@pytest.fixture(scope="session")
def control_plane() -> "Iterator[ControlPlane]":
    """Run etcd and kube-apiserver. Use its `kubeconfig`, `kubectl` and `install_crds`."""
    # Imported here, so that a run of tests that need no cluster does not pay for it.
    from holdfast_sandbox.control_plane import ControlPlane
    from holdfast_sandbox.errors import SandboxError

    with contextlib.ExitStack() as stack:
        try:
            plane = stack.enter_context(ControlPlane())
        except SandboxError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield plane


@pytest.fixture
def run_manager(control_plane: "ControlPlane") -> "Iterator[Callable[[Manager[Any]], None]]":
    """Give a function that runs a Manager on `control_plane` until the test ends."""
    from holdfast_testing.manager_thread import running

    with contextlib.ExitStack() as stack:
        yield lambda manager: stack.enter_context(running(manager, control_plane.kubeconfig))
