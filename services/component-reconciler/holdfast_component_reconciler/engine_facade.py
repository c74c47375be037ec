"""What the `holdfast` command may use of this service's rendering, plans and store.

It is apart from `facade.py` since it takes long to import, and most subcommands need none of it.
"""

from holdfast_component_reconciler.controllers.summary import Summary, summarize
from holdfast_component_reconciler.describe.description import deadline_of, describe, store_faults
from holdfast_component_reconciler.describe.reading import (
    Withheld,
    masked_log,
    masked_yaml,
    masking_for,
)
from holdfast_component_reconciler.describe.removals import Fate, Removals
from holdfast_component_reconciler.describe.tree import (
    Branch,
    inventory_of,
    object_of,
    objects_of,
    page_of_objects,
)
from holdfast_component_reconciler.inputs.checks import check_component
from holdfast_component_reconciler.preview.checkout import Checkout, repository_of
from holdfast_component_reconciler.preview.comparison import ShownChange
from holdfast_component_reconciler.preview.previewer import Previewer
from holdfast_component_reconciler.preview.trees import (
    BEING_DELETED,
    ComponentDiff,
    against_base,
    against_cluster,
    against_store,
    place_in_tree,
)
from holdfast_component_reconciler.render.folder_config import CONFIG_FILE
from holdfast_component_reconciler.service import SERVICE
from holdfast_component_reconciler.sets.generation import check_set

__all__ = [
    "BEING_DELETED",
    "CONFIG_FILE",
    "SERVICE",
    "Branch",
    "Checkout",
    "ComponentDiff",
    "Fate",
    "Previewer",
    "Removals",
    "ShownChange",
    "Summary",
    "Withheld",
    "against_base",
    "against_cluster",
    "against_store",
    "check_component",
    "check_set",
    "deadline_of",
    "describe",
    "inventory_of",
    "masked_log",
    "masked_yaml",
    "masking_for",
    "object_of",
    "objects_of",
    "page_of_objects",
    "place_in_tree",
    "repository_of",
    "store_faults",
    "summarize",
]
