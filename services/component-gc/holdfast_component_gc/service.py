"""component-gc as one rule on the protection engine."""

from holdfast_common import Iteration, Key, Manager, Reference, Referrer, Rule, Service
from holdfast_common.protection.engine import Engine
from holdfast_common.protection.rules import Collection
from holdfast_component_gc.config import ComponentGCConfiguration
from holdfast_component_gc.journal_store import JournalStore
from holdfast_component_gc.keep_record import KeepRecord
from holdfast_component_gc.names import FINALIZER, KEEP_ANNOTATION
from holdfast_component_gc.overwrite_repair import OverwriteRepairController
from holdfast_component_gc.repair_state import RepairState

_RULE = "component"


def rules(config: ComponentGCConfiguration, memory: RepairState | None = None) -> list[Rule]:
    return [
        Rule(
            name=_RULE,
            protected="components",
            finalizer=FINALIZER,
            referrers=[Referrer("componentversions", [Reference("spec.componentRef.name")])],
            collection=Collection(
                KEEP_ANNOTATION,
                grace_period=config.grace_period,
                per_minute=config.max_collections_per_minute,
                observer=memory,
                sweep_delay=config.sweep_delay,
            ),
        )
    ]


def _install(manager: Manager[ComponentGCConfiguration]) -> None:
    memory = None if manager.config.read_only else RepairState()
    engine = Engine(manager, rules(manager.config, memory))

    def set_up(iteration: Iteration) -> None:
        running = engine.running.get(_RULE)
        if memory and running:
            if not memory.record:
                beside_lease = Key(manager.lease.namespace, f"{manager.lease.name}-keep")
                memory.record = KeepRecord(iteration.client, beside_lease)
                memory.journal = JournalStore(iteration.client, beside_lease, memory.record.create)
            if running.view.protected:
                OverwriteRepairController(iteration, running, memory, memory.record)

    manager.on_iteration(set_up, partial=True)


SERVICE = Service(
    "component-gc",
    "Protect a catalog Component while it has live versions, and collect it afterwards.",
    ComponentGCConfiguration,
    _install,
)
main = SERVICE.main
