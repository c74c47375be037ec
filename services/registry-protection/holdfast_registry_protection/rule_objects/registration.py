"""Keeping a webhook's registration in step with the kinds that ProtectionRules protect."""

import asyncio
from collections.abc import Callable, Iterable

import structlog

from holdfast_common import Conflict, Debouncer, Key, KubeError
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import WEBHOOK_CONFIGURATIONS, Json
from holdfast_common.runtime.loop import RETRY_PERIOD

log = structlog.get_logger()


def _rules_by_webhook(obj: Json) -> dict[str, list[Json]]:
    return {webhook["name"]: webhook.get("rules") or [] for webhook in obj.get("webhooks") or ()}


def admission_rules(resources: Iterable[str]) -> list[Json]:
    """Build the webhook's `rules` for resources such as `issuers.cert-manager.io`."""
    return [
        {
            "operations": ["DELETE"],
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": [plural],
            "scope": "*",
        }
        for plural, _, group in (resource.partition(".") for resource in sorted(set(resources)))
    ]


class Registration:
    """Keeps a webhook's `rules` current. It owns nothing else, so the chart can upgrade that."""

    def __init__(self, client: Client, name: str, watch_timeout: float) -> None:
        self.failure: str | None = None
        self._client = client
        self._key = Key("", name)
        self._news = Debouncer(quiet=0.0)
        self.informer = Informer(
            client,
            WEBHOOK_CONFIGURATIONS,
            _rules_by_webhook,
            Selection(fields=f"metadata.name={name}"),
            watch_timeout=watch_timeout,
            best_effort=True,
        )
        self.informer.on_key.append(self.wake)
        self.informer.on_sync.append(self.wake)

    def covers(self, resources: Iterable[str]) -> bool:
        found, wanted = self.informer.cache.get(self._key), admission_rules(resources)
        listed = found.fields.values() if found else [[]]
        return all(rule in rules for rules in listed for rule in wanted)

    def wake(self, *_: object) -> None:
        self._news.signal()

    async def follow(self, resources: Callable[[], Iterable[str]], *ready: asyncio.Event) -> None:
        for event in (*ready, self.informer.tried):
            await event.wait()
        while True:
            try:
                await self._update(admission_rules(resources()))
                self.failure = None
            except Conflict:
                pass  # the watch brings what has changed
            except KubeError as error:
                if self.failure != (failure := f"cannot update the webhook {self._key}: {error}"):
                    log.warning(failure)
                self.failure = failure
            await self._news.wait(RETRY_PERIOD)

    async def _update(self, rules: list[Json]) -> None:
        if (found := self.informer.cache.get(self._key)) is None:
            raise self.informer.failure or KubeError("it does not exist")
        if any(current != rules for current in found.fields.values()):
            guard = {"uid": found.uid, "resourceVersion": found.resource_version}
            change = {
                "apiVersion": WEBHOOK_CONFIGURATIONS.api_version,
                "kind": WEBHOOK_CONFIGURATIONS.kind,
                "metadata": {"name": self._key.name, **guard},
                "webhooks": [{"name": name, "rules": rules} for name in found.fields],
            }
            await self._client.apply(WEBHOOK_CONFIGURATIONS, change, field_manager="holdfast-rules")
