"""What the `holdfast` command may use of this service's API: names, statuses and their words."""

from holdfast_common.kube.objects import CLAIMS
from holdfast_component_reconciler import gaps
from holdfast_component_reconciler.api.history import (
    FAILED,
    READY,
    HistoryEntry,
    PendingPlan,
    shortened_hold,
)
from holdfast_component_reconciler.api.inventory import Id, Owner
from holdfast_component_reconciler.api.names import (
    ALLOW_EMPTY,
    API_VERSION,
    APPROVE,
    DELETE_DATA,
    GROUP,
    HELM_STORAGE,
    IGNORE_FIELDS,
    INVENTORY_FINALIZER,
    LEFT_BEHIND,
    OPERATOR,
    OWNER_ID,
    RENDER_LIKE,
    REQUESTED_AT,
    REVISION_TYPE,
    ROLLBACK_TO,
    SET,
    SET_API_VERSION,
    SET_REVISION,
    SET_REVISION_TYPE,
    SET_WAVE,
    STORED_FOR,
    STORES,
    TAKEN_OVER,
    TAKEN_OVER_CONTENT,
)
from holdfast_component_reconciler.api.other_tools import FLUX
from holdfast_component_reconciler.api.sets import SetStatus, read_set, read_set_status
from holdfast_component_reconciler.api.spec import LIKE_ARGOCD, LIKE_ARGOCD_RECURSIVE, LIKE_FLUX
from holdfast_component_reconciler.api.status import AWAITING_APPROVAL, ROLLED_BACK, TIMEOUT, Status
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.describe.guidance import (
    counts_of,
    next_steps,
    planned_changes,
    retained_by,
)
from holdfast_component_reconciler.describe.left_behind import LeftBehind, left_behind
from holdfast_component_reconciler.errors import (
    ComponentError,
    NoCluster,
    Retriable,
    held_by,
    join_truncated,
)
from holdfast_component_reconciler.plan.consent import consent_to
from holdfast_component_reconciler.render.files import list_files
from holdfast_component_reconciler.render.yaml.documents import as_yaml, read_objects, text_of
from holdfast_component_reconciler.render.yaml.values import merge as merge_values
from holdfast_component_reconciler.render.yaml.values import read_values_file, with_value
from holdfast_component_reconciler.sources.answers import shown_url
from holdfast_component_reconciler.sources.git.ignoring import ignores_among as source_ignores
from holdfast_component_reconciler.sources.input_secrets import (
    delete_input_secrets,
    is_input_secret,
    list_input_secrets,
    pack_inputs,
)
from holdfast_component_reconciler.status.actions import acted_by
from holdfast_component_reconciler.status.actions import in_words as action_in_words
from holdfast_component_reconciler.takeover.checked import checked_digest
from holdfast_component_reconciler.takeover.released_status import read_status

__all__ = [
    "ALLOW_EMPTY",
    "API_VERSION",
    "APPROVE",
    "AWAITING_APPROVAL",
    "CLAIMS",
    "DELETE_DATA",
    "FAILED",
    "FLUX",
    "GROUP",
    "HELM_STORAGE",
    "IGNORE_FIELDS",
    "INVENTORY_FINALIZER",
    "LEFT_BEHIND",
    "LIKE_ARGOCD",
    "LIKE_ARGOCD_RECURSIVE",
    "LIKE_FLUX",
    "OPERATOR",
    "OWNER_ID",
    "READY",
    "RENDER_LIKE",
    "REQUESTED_AT",
    "REVISION_TYPE",
    "ROLLBACK_TO",
    "ROLLED_BACK",
    "SET",
    "SET_API_VERSION",
    "SET_REVISION",
    "SET_REVISION_TYPE",
    "SET_WAVE",
    "STORED_FOR",
    "STORES",
    "TAKEN_OVER",
    "TAKEN_OVER_CONTENT",
    "TIMEOUT",
    "ComponentError",
    "ComponentReconcilerConfiguration",
    "HistoryEntry",
    "Id",
    "LeftBehind",
    "NoCluster",
    "Owner",
    "PendingPlan",
    "Retriable",
    "SetStatus",
    "Status",
    "acted_by",
    "action_in_words",
    "as_yaml",
    "checked_digest",
    "consent_to",
    "counts_of",
    "delete_input_secrets",
    "gaps",
    "held_by",
    "is_input_secret",
    "join_truncated",
    "left_behind",
    "list_files",
    "list_input_secrets",
    "merge_values",
    "next_steps",
    "pack_inputs",
    "planned_changes",
    "read_objects",
    "read_set",
    "read_set_status",
    "read_status",
    "read_values_file",
    "retained_by",
    "shortened_hold",
    "shown_url",
    "source_ignores",
    "text_of",
    "with_value",
]
