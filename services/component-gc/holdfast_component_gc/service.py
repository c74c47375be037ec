"""component-gc as one rule on the reference engine."""

from holdfast_common import Manager, Reference, Referrer, Rule, Service, protect
from holdfast_common.refcount.rules import Collection
from holdfast_component_gc.config import ComponentGCConfiguration

FINALIZER = "solar.opendefense.cloud/component-ref"
KEEP_ANNOTATION = "holdfast.dev/keep"


def rules(config: ComponentGCConfiguration) -> list[Rule]:
    return [
        Rule(
            name="component",
            protected="components",
            finalizer=FINALIZER,
            referrers=[Referrer("componentversions", [Reference("spec.componentRef.name")])],
            collection=Collection(
                KEEP_ANNOTATION, config.grace_period, config.max_collections_per_minute
            ),
        )
    ]


def _install(manager: Manager[ComponentGCConfiguration]) -> None:
    protect(manager, rules(manager.config))


SERVICE = Service(
    "component-gc",
    "Protect a catalog Component while it has live versions, and collect it afterwards.",
    ComponentGCConfiguration,
    _install,
)
main = SERVICE.main
