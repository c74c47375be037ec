"""Watching ProtectionRules, and giving each a rule reconciler."""

import asyncio
import functools
from collections.abc import Iterator, Sequence

import structlog
from prometheus_client import Gauge

from holdfast_common import Iteration, Key, Manager
from holdfast_common.kube.client import Selection
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import CRDS, CRDS_PER_PAGE, PROTECTION_RULES, Entry
from holdfast_common.protection.engine import Engine
from holdfast_common.runtime.supervision import supervised
from holdfast_registry_protection.config import RegistryProtectionConfiguration
from holdfast_registry_protection.rule_objects.context import RuleContext
from holdfast_registry_protection.rule_objects.record import Fields, fields_of
from holdfast_registry_protection.rule_objects.registration import Registration
from holdfast_registry_protection.rule_objects.rule_reconciler import RuleReconciler
from holdfast_registry_protection.rule_objects.spec import refuses

log = structlog.get_logger()


def follow_rule_objects(manager: Manager[RegistryProtectionConfiguration], engine: Engine) -> None:
    gauge = Gauge(
        "holdfast_protection_rules",
        "ProtectionRules, by their Ready condition.",
        ["ready"],
        registry=manager.registry,
    )

    def set_up(iteration: Iteration) -> None:
        supervisor = Supervisor(iteration, manager.config, engine)
        for ready in (True, False):
            counter = functools.partial(supervisor.count, ready=ready)
            gauge.labels(str(ready).lower()).set_function(counter)

    manager.on_iteration(set_up, partial=True)


class Supervisor:
    """Runs a rule reconciler for each ProtectionRule.

    This is best effort: without the CRD or the right to watch it, the file's rules run as ever.
    """

    def __init__(
        self, iteration: Iteration, config: RegistryProtectionConfiguration, engine: Engine
    ) -> None:
        client, timeout = iteration.client, config.client.watch_timeout
        self._context = RuleContext(
            iteration.manager_context, config, engine, self._webhook_failure, self._is_registered
        )
        self._reconcilers: dict[Key, RuleReconciler] = {}
        self._arrived = asyncio.Event()
        self._rules = Informer(
            client, PROTECTION_RULES, fields_of, watch_timeout=timeout, best_effort=True
        )
        self._rules.on_sync.append(self._arrived.set)
        self._rules.on_change.append(self._on_change)
        self._crds = Informer(
            client,
            CRDS,
            lambda _: None,
            Selection(metadata_only=True, page_size=CRDS_PER_PAGE),
            watch_timeout=timeout,
            best_effort=True,
        )
        self._crds.on_key.append(self._on_crd_change)
        for job in (self._rules.run, self._reconcile_all, self._wake_when_elected):
            iteration.background(job)
        self._registration = None
        if (name := config.protection_rules.webhook_configuration) and not config.read_only:
            self._registration = registration = Registration(client, name, timeout)
            self._rules.on_key.append(registration.wake)
            registration.informer.on_key.append(self._wake_all)
            ready = self._rules.synced, iteration.manager_context.elected
            iteration.background(registration.informer.run)
            iteration.background(functools.partial(registration.follow, self._protected, *ready))

    def count(self, *, ready: bool) -> int:
        return sum(reconciler.health.ready == ready for reconciler in self._reconcilers.values())

    def _webhook_failure(self) -> str | None:
        return self._registration.failure if self._registration else None

    def _is_registered(self, resources: Sequence[str]) -> bool:
        registration = self._registration
        return not registration or bool(registration.failure) or registration.covers(resources)

    def _protected(self) -> Iterator[str]:
        """Yield the resources whose deletions the webhook has to see."""
        all_rules = self._context.config.deletion_webhook.mode != "off"
        return (
            name
            for entry in self._rules.cache
            if not entry.terminating and (all_rules or refuses(entry.fields.spec))
            for name in entry.fields.recorded
        )

    def _on_change(self, old: Entry[Fields] | None, new: Entry[Fields] | None) -> None:
        if old and (reconciler := self._reconcilers.get(old.key)) and reconciler.uid == old.uid:
            reconciler.update(new)
        else:
            self._arrived.set()

    def _on_crd_change(self, key: Key) -> None:
        for reconciler in self._reconcilers.values():
            reconciler.on_crd_change(key.name.partition(".")[2])

    async def _reconcile_all(self) -> None:
        await self._rules.tried.wait()
        if failure := self._rules.failure:
            log.info("no ProtectionRules for now", why=str(failure))
        async with asyncio.TaskGroup() as tasks:
            watches_crds = False
            while True:
                await self._arrived.wait()
                self._arrived.clear()
                # A successor of the same name waits until its predecessor has let everything go.
                for entry in self._rules.cache:
                    if entry.key not in self._reconcilers:
                        self._reconcilers[entry.key] = RuleReconciler(self._context, entry)
                        tasks.create_task(self._keep(entry.key))
                if self._reconcilers and not watches_crds:
                    watches_crds = True
                    tasks.create_task(supervised(self._crds.run, RuntimeError))

    async def _keep(self, key: Key) -> None:
        await self._reconcilers[key].run()
        del self._reconcilers[key]
        self._arrived.set()

    async def _wake_when_elected(self) -> None:
        await self._context.manager_context.elected.wait()
        self._wake_all()
        await asyncio.Future()

    def _wake_all(self, *_: object) -> None:
        for reconciler in self._reconcilers.values():
            reconciler.wake()
