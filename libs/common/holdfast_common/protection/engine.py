"""Running rules on a manager: one controller for each rule and iteration."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import structlog

from holdfast_common.config.errors import ConfigError
from holdfast_common.config.watched import WatchedResource
from holdfast_common.kube.objects import Entry, longest_terminating
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.collection_limits import Budget
from holdfast_common.protection.journal import Journal
from holdfast_common.protection.metrics import DRY_RUN_ACTIONS, ProtectionMetrics
from holdfast_common.protection.path_check import warn_of_bad_paths
from holdfast_common.protection.rules import Rule
from holdfast_common.protection.running import RunningRule
from holdfast_common.protection.settings import ProtectionConfiguration
from holdfast_common.protection.webhook import WEBHOOK_PATH, DeletionWebhook
from holdfast_common.runtime.iteration import Iteration
from holdfast_common.runtime.manager import Manager

log = structlog.get_logger()


def protect(manager: Manager[Any], rules: Sequence[Rule]) -> None:
    """Enforce `rules`. Call it once per manager. Raises ConfigError for a rule that cannot work."""
    Engine(manager, rules)


class Engine:
    """Runs a manager's rules, with their metrics and the deletion webhook."""

    def __init__(self, manager: Manager[Any], rules: Sequence[Rule]) -> None:
        config = manager.config
        for rule in rules:
            if unknown := set(rule.resources) - config.watched.keys():
                raise ConfigError(f"rule {rule.name}: {min(unknown)} is not in watchedResources")
        self._manager = manager
        self._rules = rules
        self.metrics = ProtectionMetrics(manager.registry)
        self._journals = {rule.name: Journal(rule.observer) for rule in rules}
        self._budgets = {
            r.name: Budget(r.collection.per_minute if r.collection else 0) for r in rules
        }
        self._started = False
        self._vouched = config.built_in_resources
        #: The rules that run now, by name.
        self.running: dict[str, RunningRule] = {}
        #: Those that the webhook answers for, with what each protects.
        self._reviewed: dict[str, tuple[Rule, WatchedResource]] = {
            rule.name: (rule, config.watched[rule.protected]) for rule in rules
        }
        for rule in rules:
            self._export_metrics(rule)
        # The setup is partial, since what is left must be freed while CRDs are being uninstalled.
        manager.on_iteration(self._set_up, partial=True)
        if isinstance(config, ProtectionConfiguration) and config.serves_webhook:
            self._serve_webhook(config)

    @contextlib.contextmanager
    def enforcing(self, iteration: Iteration, bound: BoundRule) -> Iterator[RunningRule]:
        """Run a further rule, which collects nothing, on an iteration of the caller's own."""
        rule = bound.rule
        running = RunningRule(iteration, bound, self._manager, self.metrics, Journal(), Budget(0))
        self.running[rule.name] = running
        self._reviewed[rule.name] = rule, bound.resolution.watched[rule.protected]
        self._export_metrics(rule)
        try:
            yield running
        finally:
            del self.running[rule.name], self._reviewed[rule.name]
            self.metrics.drop_gauges(rule.name)

    def _serve_webhook(self, config: ProtectionConfiguration) -> None:
        if config.dry_run:
            log.info("a dry run serves no webhook")
            return
        webhook = DeletionWebhook(config, self._reviewed, self.running, self._manager.registry)
        self._manager.add_webhook(WEBHOOK_PATH, webhook.handle)
        self._manager.on_iteration(webhook.on_iteration, partial=True)

    def _set_up(self, iteration: Iteration) -> None:
        self._vouched |= iteration.resources.keys()
        for rule in self._rules:
            self.running.pop(rule.name, None)
            try:
                bound = BoundRule(rule, iteration.resolution, self._vouched)
            except ConfigError as error:
                if not self._started:
                    raise
                # Its CRD came later. Ending the process now would stop the other rules too.
                log.error("the rule cannot work", error=str(error))
                iteration.add_check(functools.partial(list, [str(error)]))
                continue
            iteration.add_check(functools.partial(list, bound.blind_spots))
            if bound.protected or any(referrer.spec.finalizer for referrer in bound.referrers):
                self.running[rule.name] = RunningRule(
                    iteration,
                    bound,
                    self._manager,
                    self.metrics,
                    self._journals[rule.name],
                    self._budgets[rule.name],
                )
            # A built-in rule knows the paths of several releases, so some are always missing.
            if not set(rule.resources) <= self._manager.config.default_resources.keys():
                iteration.background(functools.partial(warn_of_bad_paths, iteration.client, bound))
        self._started = True

    def _export_metrics(self, rule: Rule) -> None:
        metrics = self.metrics

        def protected() -> Iterator[Entry[object]]:
            running = self.running.get(rule.name)
            return running.protected() if running else iter(())

        def deferred() -> int:
            running = self.running.get(rule.name)
            return running.reporter.deferred_count() if running else 0

        metrics.protected.labels(rule.name).set_function(lambda: sum(1 for _ in protected()))
        metrics.blocked.labels(rule.name).set_function(
            lambda: sum(entry.terminating for entry in protected())
        )
        metrics.blocked_seconds.labels(rule.name).set_function(
            lambda: longest_terminating(protected())
        )
        metrics.deferred.labels(rule.name).set_function(deferred)
        for counter in (metrics.released, metrics.collected, metrics.restored, metrics.live_counts):
            counter.labels(rule.name)
        for action in DRY_RUN_ACTIONS if self._manager.config.read_only else ():
            metrics.dry_run.labels(rule.name, action)
