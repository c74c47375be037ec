"""Holdfast's services, with one row for each."""

from collections.abc import Callable
from typing import Any

from holdfast_common import Rule, Service
from holdfast_component_gc import facade as component_gc
from holdfast_component_reconciler import facade as component_reconciler
from holdfast_crdwatch import facade as crdwatch
from holdfast_notifier import facade as notifier
from holdfast_recycle_bin import facade as recycle_bin
from holdfast_registry_protection import facade as registry_protection

SERVICES: dict[str, Service[Any]] = {
    facade.SERVICE.name: facade.SERVICE
    for facade in (
        component_gc,
        registry_protection,
        crdwatch,
        component_reconciler,
        recycle_bin,
        notifier,
    )
}
RECONCILER = component_reconciler.SERVICE.name
PROTECTION = registry_protection.SERVICE.name
BIN = recycle_bin.SERVICE.name
NOTIFIER = notifier.SERVICE.name
#: For the services on the protection engine: the rules that a configuration gives.
RULES: dict[str, Callable[[Any], list[Rule]]] = {
    facade.SERVICE.name: facade.rules for facade in (component_gc, registry_protection)
}
