"""Holdfast's services. Each is imported when it is first looked up, since that takes long."""

import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from holdfast_common import ControllerManagerConfiguration
from holdfast_component_reconciler.facade import ComponentReconcilerConfiguration

if TYPE_CHECKING:
    from holdfast_common import Rule, Service

GC, PROTECTION, RECONCILER = "component-gc", "registry-protection", "component-reconciler"
BIN, NOTIFIER = "recycle-bin", "notifier"
_NAMES = GC, PROTECTION, "crdwatch", RECONCILER, BIN, NOTIFIER
T = TypeVar("T")


class OnDemand(Mapping[str, T]):
    """A mapping that makes each value when it is first asked for."""

    def __init__(self, names: Sequence[str], make: Callable[[str], T]) -> None:
        self._names, self._make = names, functools.cache(make)

    def __getitem__(self, name: str) -> T:
        if name not in self._names:
            raise KeyError(name)
        return self._make(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _from_facade(export: str, name: str) -> Any:
    facade = "engine_facade" if name == RECONCILER else "facade"
    return getattr(importlib.import_module(f"holdfast_{name.replace('-', '_')}.{facade}"), export)


SERVICES: Mapping[str, "Service[Any]"] = OnDemand(
    _NAMES, functools.partial(_from_facade, "SERVICE")
)
#: For the services on the protection engine: the rules that a configuration gives.
RULES: Mapping[str, Callable[[Any], list["Rule"]]] = OnDemand(
    (GC, PROTECTION), functools.partial(_from_facade, "rules")
)


def config_type_of(name: str) -> type[ControllerManagerConfiguration]:
    return ComponentReconcilerConfiguration if name == RECONCILER else SERVICES[name].config_type
