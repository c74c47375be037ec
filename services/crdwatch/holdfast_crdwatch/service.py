"""Wiring crdwatch's two controllers."""

from holdfast_common import Iteration, Manager, Service
from holdfast_crdwatch.apiwatch import is_ready, read_api_watch
from holdfast_crdwatch.config import CRDWatchConfiguration
from holdfast_crdwatch.metrics import Metrics
from holdfast_crdwatch.resolving import Resolver
from holdfast_crdwatch.restarting import Restarter
from holdfast_crdwatch.settling import Timing
from holdfast_crdwatch.triggers import Triggers


def timing_of(config: CRDWatchConfiguration) -> Timing:
    return Timing(
        config.debounce,
        config.max_debounce,
        config.recheck_interval,
        config.stable_checks,
        config.max_error_streak,
    )


def _install(manager: Manager[CRDWatchConfiguration]) -> None:
    config, metrics = manager.config, Metrics(manager.registry)

    def set_up(iteration: Iteration) -> None:
        if "apiwatches" not in iteration.resources:
            return
        watches = iteration.watch(iteration.resources["apiwatches"], read_api_watch)
        triggers = Triggers(iteration)
        restarter = Restarter(iteration, watches, triggers, config, metrics)
        Resolver(iteration, watches, triggers, restarter, timing_of(config), metrics)
        metrics.not_ready.set_function(
            lambda: sum(not is_ready(entry.fields.status) for entry in watches.cache)
        )

    manager.on_iteration(set_up)


SERVICE = Service(
    "crdwatch",
    "Notice that served APIs changed, so that controllers follow without a restart.",
    CRDWatchConfiguration,
    _install,
)
main = SERVICE.main
