"""All that the `holdfast` command may use of this service."""

from holdfast_recycle_bin.checkpoint import DOWN, EVICTED, MISSED, Gap
from holdfast_recycle_bin.deletions import DeletedObject, Deletion
from holdfast_recycle_bin.eviction import share_of
from holdfast_recycle_bin.names import KEEP_VOLUME, OWN_POLICY
from holdfast_recycle_bin.reader import STOPPED, Contents, find_bins, read_bin, read_gaps
from holdfast_recycle_bin.records import Damaged
from holdfast_recycle_bin.restore.planner import Planner, rights_for
from holdfast_recycle_bin.restore.restorer import Restorer
from holdfast_recycle_bin.restore.steps import Action, Step
from holdfast_recycle_bin.restore.take_back import (
    Copy,
    TakeBack,
    find_copy,
    find_dependents,
    take_back,
)
from holdfast_recycle_bin.restore.tools import pruning_tool
from holdfast_recycle_bin.service import SERVICE
from holdfast_recycle_bin.volumes import Volume, give_back_patch, volume_of
from holdfast_recycle_bin.webhook import WEBHOOK_PATH

__all__ = [
    "DOWN",
    "EVICTED",
    "KEEP_VOLUME",
    "MISSED",
    "OWN_POLICY",
    "SERVICE",
    "STOPPED",
    "WEBHOOK_PATH",
    "Action",
    "Contents",
    "Copy",
    "Damaged",
    "DeletedObject",
    "Deletion",
    "Gap",
    "Planner",
    "Restorer",
    "Step",
    "TakeBack",
    "Volume",
    "find_bins",
    "find_copy",
    "find_dependents",
    "give_back_patch",
    "pruning_tool",
    "read_bin",
    "read_gaps",
    "rights_for",
    "share_of",
    "take_back",
    "volume_of",
]
