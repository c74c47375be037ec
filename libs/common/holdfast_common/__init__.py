"""Holdfast's controller runtime. What is exported here is public; every submodule is internal."""

from holdfast_common.config.errors import ConfigError
from holdfast_common.config.fields import Duration, Section
from holdfast_common.config.manager import ControllerManagerConfiguration
from holdfast_common.config.watched import WatchedResource
from holdfast_common.debounce import Debouncer
from holdfast_common.finalizers import add_finalizer, remove_finalizer
from holdfast_common.kube.errors import ApiError, Conflict, KubeError, NotFound
from holdfast_common.kube.objects import Key
from holdfast_common.refcount.engine import protect
from holdfast_common.refcount.rules import Reference, Referrer, Rule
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
