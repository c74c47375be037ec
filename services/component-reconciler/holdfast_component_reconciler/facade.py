"""All that the `holdfast` command may use of this service."""

from holdfast_component_reconciler.api.errors import ComponentError, NoCluster, Retriable
from holdfast_component_reconciler.api.names import (
    API_VERSION,
    GROUP,
    INVENTORY_FINALIZER,
    OPERATOR,
    OWNER_ID,
    STORES,
)
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.controllers.summary import Summary, summarize
from holdfast_component_reconciler.controllers.upstream import held_by
from holdfast_component_reconciler.preview.description import describe, store_faults
from holdfast_component_reconciler.preview.previewer import Previewer
from holdfast_component_reconciler.render.documents import as_yaml
from holdfast_component_reconciler.service import SERVICE

__all__ = [
    "API_VERSION",
    "GROUP",
    "INVENTORY_FINALIZER",
    "OPERATOR",
    "OWNER_ID",
    "SERVICE",
    "STORES",
    "ComponentError",
    "ComponentReconcilerConfiguration",
    "NoCluster",
    "Previewer",
    "Retriable",
    "Status",
    "Summary",
    "as_yaml",
    "describe",
    "held_by",
    "store_faults",
    "summarize",
]
