"""All that the `holdfast` command may use of this service."""

from holdfast_recycle_bin.checkpoint import DOWN, ERASED, EVICTED, MISSED, Gap
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.deletions import DeletedObject, Deletion
from holdfast_recycle_bin.eviction import share_of
from holdfast_recycle_bin.names import KEEP_VOLUME, OWN_POLICY, RECORDS_TYPE
from holdfast_recycle_bin.reader import STOPPED, Contents, find_bins, read_bin, read_gaps
from holdfast_recycle_bin.records import Damaged
from holdfast_recycle_bin.restore.dependents import (
    Dependent,
    find_dependents,
    find_survivors,
    reattach,
)
from holdfast_recycle_bin.restore.planner import AmbiguousClaim, Planner, rights_for
from holdfast_recycle_bin.restore.restorer import Restorer
from holdfast_recycle_bin.restore.steps import ALREADY_BACK, Action, Step
from holdfast_recycle_bin.restore.take_back import (
    Copy,
    TakeBack,
    find_copy,
    take_back,
)
from holdfast_recycle_bin.restore.tools import pruning_tool
from holdfast_recycle_bin.service import SERVICE
from holdfast_recycle_bin.volumes import Volume, give_back_patch, volume_of
from holdfast_recycle_bin.webhook import WEBHOOK_PATH

__all__ = [
    "ALREADY_BACK",
    "DOWN",
    "ERASED",
    "EVICTED",
    "KEEP_VOLUME",
    "MISSED",
    "OWN_POLICY",
    "RECORDS_TYPE",
    "SERVICE",
    "STOPPED",
    "WEBHOOK_PATH",
    "Action",
    "AmbiguousClaim",
    "Contents",
    "Copy",
    "Damaged",
    "DeletedObject",
    "Deletion",
    "Dependent",
    "Gap",
    "Planner",
    "RecycleBinConfiguration",
    "Restorer",
    "Step",
    "TakeBack",
    "Volume",
    "find_bins",
    "find_copy",
    "find_dependents",
    "find_survivors",
    "give_back_patch",
    "pruning_tool",
    "read_bin",
    "read_gaps",
    "reattach",
    "rights_for",
    "share_of",
    "take_back",
    "volume_of",
]
