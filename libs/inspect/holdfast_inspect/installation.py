"""Learning from the cluster which services are installed, and how they are configured."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from pydantic import ValidationError

from holdfast_common import ConfigError, Key, KubeError
from holdfast_common.config.document import parse_document
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import (
    API_WATCHES,
    CONFIG_MAPS,
    CRDS,
    Json,
    Resource,
    annotations_of,
    key_of,
)
from holdfast_common.runtime.apiwatch import SETTINGS
from holdfast_inspect.services import SERVICES
from holdfast_inspect.session import Session

_OF_THE_CHART = f"app.kubernetes.io/component in ({','.join(SERVICES)})"


class _Found(NamedTuple):
    service: str
    key: Key
    source: str
    settings: Json


async def with_cluster_config(session: Session) -> Session:
    """Return the session with the installed services' settings.

    They come from the chart's ConfigMaps, or else from what the services have published. A file
    that the user has given wins over both.
    """
    charted = await _charted(session)
    published = [
        found
        for obj in await _list(session, API_WATCHES, Selection(metadata_only=True))
        for found in _read(API_WATCHES, obj, annotations_of(obj).get(SETTINGS))
    ]
    configs = dict(session.configs)
    for service in SERVICES.keys() - session.configured:
        fitting = _fitting(session, service, charted) or _fitting(session, service, published)
        if len(fitting) > 1:
            sources = " and ".join(found.source for found in fitting)
            session.warn(f"{sources} both configure {service}; choose one, and pass it as --config")
        for _, _, source, settings in fitting if len(fitting) == 1 else ():
            try:
                config_type = SERVICES[service].config_type
                taken = {name: settings[name] for name in config_type.inspected if name in settings}
                configs[service] = config_type(**taken)
            except ValidationError:
                session.warn(f"{source} is no configuration that this release can read")
    running = {found.service for found in (*charted, *published)} | session.configured
    disabled = SERVICES.keys() - running if charted else ()
    return dataclasses.replace(session, configs=configs, disabled=frozenset(disabled))


async def charted_instances(session: Session, service: str) -> dict[Key, Json]:
    """Return the service's settings in each release of the chart, by its ConfigMap.

    Shards are left out.
    """
    return {
        found.key: found.settings for found in await _charted(session) if found.service == service
    }


async def is_uninstalled(session: Session) -> bool:
    """Tell whether the chart has left its CRDs, and no service. False if that cannot be read."""
    kept = Selection(labels="app.kubernetes.io/component=crds", metadata_only=True)
    with contextlib.suppress(KubeError):
        if any([is_of_the_chart(crd) async for crd in session.client.items(CRDS, kept)]):
            settings = session.client.items(CONFIG_MAPS, Selection(labels=_OF_THE_CHART))
            return not any([is_of_the_chart(obj) async for obj in settings])
    return False


def is_of_the_chart(obj: Json) -> bool:
    labels: dict[str, str] = obj["metadata"].get("labels") or {}
    return labels.get("helm.sh/chart", "").startswith("holdfast-")


async def _charted(session: Session) -> list[_Found]:
    return [
        found
        for obj in await _list(session, CONFIG_MAPS, Selection(labels=_OF_THE_CHART))
        for found in _read(CONFIG_MAPS, obj, (obj.get("data") or {}).get("config.yaml"))
    ]


def _fitting(session: Session, service: str, found: list[_Found]) -> list[_Found]:
    """Pick the instances limited to the session's namespace, or else the unlimited ones."""
    wanted = session.default_namespace
    own = [instance for instance in found if instance.service == service]
    return [instance for instance in own if instance.settings.get("namespace") == wanted] or [
        instance for instance in own if not instance.settings.get("namespace")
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
        return [obj async for obj in session.client.items(resource, selection)]
    return []
