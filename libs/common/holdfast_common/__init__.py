"""Holdfast's controller runtime. What is exported here is public; every submodule is internal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holdfast_common.config.errors import ConfigError
    from holdfast_common.config.fields import Duration, Section
    from holdfast_common.config.manager import ControllerManagerConfiguration
    from holdfast_common.config.watched import WatchedResource
    from holdfast_common.debounce import Debouncer
    from holdfast_common.finalizers import add_finalizer, remove_finalizer
    from holdfast_common.kube.errors import ApiError, Conflict, KubeError, NotFound
    from holdfast_common.kube.objects import Key
    from holdfast_common.protection.engine import protect
    from holdfast_common.protection.rules import Referrer, Rule
    from holdfast_common.references.reference import Reference
    from holdfast_common.runtime.iteration import Iteration
    from holdfast_common.runtime.manager import Manager
    from holdfast_common.runtime.results import FatalError, Requeue
    from holdfast_common.runtime.service import Service

__all__ = [
    "ApiError",
    "ConfigError",
    "Conflict",
    "ControllerManagerConfiguration",
    "Debouncer",
    "Duration",
    "FatalError",
    "Iteration",
    "Key",
    "KubeError",
    "Manager",
    "NotFound",
    "Reference",
    "Referrer",
    "Requeue",
    "Rule",
    "Section",
    "Service",
    "WatchedResource",
    "add_finalizer",
    "protect",
    "remove_finalizer",
]

_MODULES = {
    "ApiError": "kube.errors",
    "ConfigError": "config.errors",
    "Conflict": "kube.errors",
    "ControllerManagerConfiguration": "config.manager",
    "Debouncer": "debounce",
    "Duration": "config.fields",
    "FatalError": "runtime.results",
    "Iteration": "runtime.iteration",
    "Key": "kube.objects",
    "KubeError": "kube.errors",
    "Manager": "runtime.manager",
    "NotFound": "kube.errors",
    "Reference": "references.reference",
    "Referrer": "protection.rules",
    "Requeue": "runtime.results",
    "Rule": "protection.rules",
    "Section": "config.fields",
    "Service": "runtime.service",
    "WatchedResource": "config.watched",
    "add_finalizer": "finalizers",
    "protect": "protection.engine",
    "remove_finalizer": "finalizers",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import a name on first use, so that a worker process loads no aiohttp or pydantic."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
