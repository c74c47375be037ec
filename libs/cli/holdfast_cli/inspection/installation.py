"""Learning from the cluster which services are installed, and how they are configured."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import ValidationError

from holdfast_cli.catalog import SERVICES
from holdfast_cli.inspection.session import Session
from holdfast_cli.terminal import notice
from holdfast_common import ConfigError, Key
from holdfast_common.config.document import parse_document
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import (
    API_WATCHES,
    CONFIG_MAPS,
    Json,
    Resource,
    annotations_of,
    key_of,
)
from holdfast_common.runtime.apiwatch import SETTINGS

_OF_THE_CHART = f"app.kubernetes.io/component in ({','.join(SERVICES)})"
#: Anyone may write such a ConfigMap, so nothing is taken that names a program, file or server.
_TAKEN = (
    *("namespace", "watchedResources", "features", "leaderElection", "upstreamLease"),
    *("rules", "registryRule", "protectionRules", "gracePeriod", "maxCollectionsPerMinute"),
    *("noCrossNamespaceRefs", "dataKinds"),
)


class _Found(NamedTuple):
    service: str
    key: Key
    source: str
    settings: Json


async def informed(session: Session) -> Session:
    """With the settings of the chart's ConfigMaps, else those that the services have published.

    A file that the user has given wins over both.
    """
    charted = await _charted(session)
    published = [
        found
        for each in await _list(session, API_WATCHES, Selection(metadata_only=True))
        for found in _read(API_WATCHES, each, annotations_of(each).get(SETTINGS))
    ]
    configs = dict(session.configs)
    for service in SERVICES.keys() - session.configured:
        fitting = _fitting(session, service, charted) or _fitting(session, service, published)
        if len(fitting) > 1:
            sources = " and ".join(each.source for each in fitting)
            notice(f"{sources} both configure {service}; choose one, and pass it as --config")
        for _, _, source, settings in fitting if len(fitting) == 1 else ():
            try:
                taken = {name: settings[name] for name in _TAKEN if name in settings}
                configs[service] = SERVICES[service].config_type(**taken)
            except ValidationError:
                notice(f"{source} is no configuration that this release can read")
    running = {each.service for each in (*charted, *published)} | session.configured
    disabled = SERVICES.keys() - running if charted else ()
    return dataclasses.replace(session, configs=configs, disabled=frozenset(disabled))


async def charted_instances(session: Session, service: str) -> dict[Key, Json]:
    """The service's settings in each release of the chart, by its ConfigMap, without shards."""
    return {each.key: each.settings for each in await _charted(session) if each.service == service}


async def _charted(session: Session) -> list[_Found]:
    return [
        found
        for each in await _list(session, CONFIG_MAPS, Selection(labels=_OF_THE_CHART))
        for found in _read(CONFIG_MAPS, each, (each.get("data") or {}).get("config.yaml"))
    ]


def _fitting(session: Session, service: str, found: list[_Found]) -> list[_Found]:
    """An instance that is limited to the namespace in question, else those that are not."""
    wanted = session.default_namespace
    own = [each for each in found if each.service == service]
    return [each for each in own if each.settings.get("namespace") == wanted] or [
        each for each in own if not each.settings.get("namespace")
    ]


def _read(resource: Resource, obj: Json, text: str | None) -> Iterator[_Found]:
    source = f"{resource.kind} {key_of(obj)}"
    with contextlib.suppress(ConfigError):
        settings = parse_document(text, source).value if text else None
        for name, service in SERVICES.items():
            if isinstance(settings, dict) and settings.get("kind") == service.config_type.__name__:
                yield _Found(name, key_of(obj), source, settings)


async def _list(session: Session, resource: Resource, selection: Selection) -> list[Json]:
    with contextlib.suppress(Forbidden, NotServed):
        return [each async for each in session.client.items(resource, selection)]
    return []
