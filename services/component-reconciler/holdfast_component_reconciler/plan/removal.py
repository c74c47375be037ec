"""Whether an object may be deleted. Every prune, rollback, recreation and deletion asks here."""

import enum
from dataclasses import dataclass, replace

from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.inventory import (
    COMPONENT,
    DATA_HOLDERS,
    NAMESPACE,
    RUNS,
    SET_CLAIM,
    Id,
    Item,
    has_keep_policy,
)
from holdfast_component_reconciler.api.names import (
    ARGO_SYNC_OPTIONS,
    FLUX_PRUNE,
    FLUX_RECONCILE,
    HELM_HOOK,
    OPERATOR,
    PAUSED,
    RESOURCE_POLICY,
)
from holdfast_component_reconciler.api.other_tools import sync_options
from holdfast_component_reconciler.errors import join_truncated

_SYSTEM_NAMESPACES = "default", "kube-system", "kube-public", "kube-node-lease"


class Occasion(enum.Enum):
    """The reason for which objects are being removed."""

    PRUNE = enum.auto()
    ROLLBACK = enum.auto()
    DELETION = enum.auto()
    #: The object stays in the source on these two, so only data holds them back.
    RECREATE = enum.auto()
    HOOK_CLEANUP = enum.auto()


class Verdict(enum.Enum):
    """What becomes of an object that is up for removal."""

    DELETE = "Delete"
    #: It stays, and is reported: in the inventory or, once its Component is gone, by a label.
    RETAIN = "Retain"
    #: It stays in the inventory, and is decided again.
    WAIT = "Wait"
    HAND_OVER = "HandOver"
    #: It stays, and is forgotten.
    ORPHAN = "Orphan"


class Reason(enum.Enum):
    """Why a verdict was given, as a clause for messages. `Removal.detail` fills its braces."""

    UNWANTED = "it is no longer wanted"
    TERMINATING = "it is being deleted"
    ASKED_FOR = "Component {} asks for it"
    MOVED = "Component {} is about to deploy it"
    MAY_HAVE_MOVED = "it may have moved to Component {}, which cannot be rendered now"
    DETACHED = "the Component's deletion leaves all of its objects"
    DELETE_POLICY = "its delete policy says so"
    KEEP_MARKER = "it has {}"
    PAST_HOOK = "an upgrade removes no hook"
    PERMANENT = "it is Kubernetes's own, or holds the Component"
    ITSELF = "it is the Component itself"
    SET_CLAIM = "it is a StatefulSet's claim"
    ROLLBACK = "a rollback prunes no claim, CRD or Namespace"
    HOLDS_RENDERED = "it holds {}, which the source still has"
    HOLDS_ORPHAN = "it holds the orphan {}"
    HOLDS_RETAINED = "it holds {}, which is retained"
    HOLDS_KEPT = "it holds {}, which is kept"
    HOLDS_MARKED = "it would take along {}, which has a keep marker"
    SERVES_FINALIZER = "the finalizer of {} may need it"
    DATA = "it is data"
    TAKES_ALONG = "it would take along {}"
    UNLOCKS = "it has a generated value for {}"
    UNSEEN_DATA = "it may take data along, and {} may not be read"
    CONFIRMATION = "{} asks for confirmation"
    PAUSED = f"it is not deleted while it has {PAUSED}"
    OTHERS_INSIDE = "in use by {}"
    UNCOUNTED = "what it holds cannot be counted: {}"
    SUCCESSOR = "it may have been renamed to {}, which has not rendered yet"
    RETAINED_USER = "{} stays and uses it"
    IN_USE = "{} uses it"
    UNSEEN_USERS = "its users are unknown until {} may be listed"


#: While it waits for one of these, a prune is not finished. The others leave its Component Ready.
_BLOCKING = Reason.PAUSED, Reason.OTHERS_INSIDE, Reason.UNCOUNTED


@dataclass(frozen=True)
class Removal:
    """The verdict on one object, with its reason."""

    verdict: Verdict
    reason: Reason
    detail: str = ""
    #: Who gets it, for HAND_OVER.
    receiver: Key | None = None
    #: Set if it is to go only because someone has agreed: what is lost, in words.
    loss: str = ""

    @property
    def why(self) -> str:
        return self.reason.value.format(self.detail)

    @property
    def blocks(self) -> bool:
        return self.verdict is Verdict.WAIT and self.reason in _BLOCKING


@dataclass(frozen=True)
class Terms:
    """What holds for all objects of one removal."""

    occasion: Occasion
    #: The Component's own namespace, unless it deploys to another cluster.
    home: str | None = None
    #: The Component's name, which in `home` is that of the Component itself.
    name: str = ""
    #: spec.dataPolicy is Delete.
    deletes_data: bool = False
    #: The UIDs of the data whose deletion someone has confirmed.
    confirmed: frozenset[str] = frozenset()
    #: spec.deletePolicy is Orphan, which it may have become since the last render.
    orphans: bool = False
    #: Nothing at all is deleted, as after `--cascade=orphan`.
    detaches: bool = False
    #: Someone has asked for the deletion of what is in use, or may have moved.
    ignores_users: bool = False
    #: The Component's namespace is being deleted, and must not wait for users elsewhere.
    hurried: bool = False
    #: The Component's install has never been Ready.
    never_ready: bool = False
    #: The running revision's number, if the policy is Deletions and nobody has approved it.
    unapproved: int = 0
    #: The nested Components that have never rendered. One may be the new name of an obsolete one.
    unrendered: tuple[Id, ...] = ()

    @property
    def leaves(self) -> bool:
        """Whether the objects leave the Component."""
        return self.occasion not in (Occasion.RECREATE, Occasion.HOOK_CLEANUP)


@dataclass(frozen=True)
class Facts:
    """What the cluster says about one object. A further fact never makes it more deletable."""

    #: Another Component asks for it, or would render it from its source as that is now.
    receiver: Key | None = None
    heir: Key | None = None
    #: Another Component of its source may want it, but cannot be rendered.
    possible_heir: Key | None = None
    is_data: bool = False
    #: It is a claim of a StatefulSet that stays.
    reclaimed: bool = False
    #: What would go with it and cannot be made again, and the kinds that could not be searched.
    takes_along: tuple[Id, ...] = ()
    unseen_data: tuple[str, ...] = ()
    #: Of what would go with it: what has a keep marker, and other Components' data.
    holds_marked: tuple[Id, ...] = ()
    others_data: tuple[Id, ...] = ()
    #: The data that stays, if it is a Secret with a generated value.
    unlocks: tuple[Id, ...] = ()
    #: The part of that data which leaves the Component along with the Secret, but is not deleted.
    unlocks_leaving: tuple[Id, ...] = ()
    #: The instances that stay and have a finalizer, if it may be a part of their operator.
    serves: tuple[Id, ...] = ()
    #: The Component's own objects in it that stay, by why they do.
    holds_rendered: tuple[Id, ...] = ()
    holds_orphans: tuple[Id, ...] = ()
    holds_retained: tuple[Id, ...] = ()
    holds_kept: tuple[Id, ...] = ()
    #: Others' instances of a CRD or API, or other Components and their objects in a Namespace.
    others_inside: tuple[Id, ...] = ()
    #: Why what it holds could not be listed.
    uncounted: str = ""
    #: Who names it, in words: the Component's own objects that stay, and all others.
    retained_users: tuple[str, ...] = ()
    users: tuple[str, ...] = ()
    unseen_users: tuple[str, ...] = ()


def decide_removal(item: Item, live: Json, terms: Terms, facts: Facts) -> Removal:
    """Decide what becomes of one of the Component's own objects. `live` has its metadata."""
    if item.id == (*COMPONENT, terms.home, terms.name):
        return Removal(Verdict.ORPHAN, Reason.ITSELF)
    terminating = "deletionTimestamp" in live["metadata"]
    # A Component that waited for its own Namespace to go would keep that from going.
    if terminating and not _is_orphan(item, live, terms) and not _is_permanent(item, terms):
        return Removal(Verdict.DELETE, Reason.TERMINATING)
    if terms.leaves and (released := _release(item, live, terms, facts)):
        return released
    if sheltering := _shelter(live, facts):
        return sheltering
    loss = _loss(live, terms, facts)
    if loss and not _has_consent(item, live, terms, facts):
        return Removal(Verdict.RETAIN, *loss)
    if item.id.type == COMPONENT and terms.unrendered:
        return Removal(Verdict.WAIT, Reason.SUCCESSOR, join_truncated(terms.unrendered))
    waiting = _wait(live, terms, facts) if terms.leaves else None
    removal = waiting or Removal(Verdict.DELETE, Reason.UNWANTED)
    return replace(removal, loss=Removal(Verdict.RETAIN, *loss).why) if loss else removal


def _release(item: Item, live: Json, terms: Terms, facts: Facts) -> Removal | None:
    """Apply the rules that need not know what the object holds."""
    confirmed = live["metadata"].get("uid") in terms.confirmed
    if facts.receiver and not item.purged:
        return Removal(Verdict.HAND_OVER, Reason.ASKED_FOR, str(facts.receiver), facts.receiver)
    if item.delete_policy == SET_CLAIM:
        if facts.reclaimed or (terms.deletes_data and not confirmed):
            return Removal(Verdict.ORPHAN, Reason.SET_CLAIM)
    elif terms.occasion is Occasion.ROLLBACK and item.id.type in DATA_HOLDERS and not confirmed:
        return Removal(Verdict.RETAIN, Reason.ROLLBACK)
    if _is_orphan(item, live, terms):
        return Removal(Verdict.ORPHAN, Reason.DETACHED if terms.detaches else Reason.DELETE_POLICY)
    if marker := keep_marker(live, deleting=terms.occasion is Occasion.DELETION):
        return Removal(Verdict.ORPHAN, Reason.KEEP_MARKER, marker)
    if terms.occasion is not Occasion.DELETION and _is_lasting_hook(item, live):
        return Removal(Verdict.ORPHAN, Reason.PAST_HOOK)
    return Removal(Verdict.ORPHAN, Reason.PERMANENT) if _is_permanent(item, terms) else None


def _is_permanent(item: Item, terms: Terms) -> bool:
    return item.id.type == NAMESPACE and item.name in (*_SYSTEM_NAMESPACES, terms.home)


def _shelter(live: Json, facts: Facts) -> Removal | None:
    """Keep an object for the sake of another that stays. No consent to its own loss lifts that."""
    for verdict, reason, inside in (
        (Verdict.WAIT, Reason.HOLDS_RENDERED, facts.holds_rendered),
        (Verdict.ORPHAN, Reason.HOLDS_ORPHAN, facts.holds_orphans),
        (Verdict.RETAIN, Reason.HOLDS_RETAINED, facts.holds_retained),
        (Verdict.RETAIN, Reason.HOLDS_MARKED, facts.holds_marked),
        (Verdict.RETAIN, Reason.SERVES_FINALIZER, facts.serves),
        (Verdict.RETAIN, Reason.UNLOCKS, () if asks_for_deletion(live) else facts.unlocks_leaving),
    ):
        if inside:
            return Removal(verdict, reason, join_truncated(inside))
    return None


def _loss(live: Json, terms: Terms, facts: Facts) -> tuple[Reason, str] | None:
    """Return why the deletion needs someone's consent, if it does."""
    if facts.is_data:
        return Reason.DATA, ""
    for reason, lost in (
        (Reason.TAKES_ALONG, facts.takes_along),
        (Reason.UNLOCKS, facts.unlocks),
        (Reason.UNSEEN_DATA, facts.unseen_data),
    ):
        if lost:
            return reason, join_truncated(lost)
    option = _argo_option(live, "confirm", deleting=terms.occasion is Occasion.DELETION)
    return (Reason.CONFIRMATION, option) if option and terms.leaves else None


def _has_consent(item: Item, live: Json, terms: Terms, facts: Facts) -> bool:
    if live["metadata"].get("uid") in terms.confirmed:
        return True
    deleting = terms.occasion is Occasion.DELETION
    if terms.occasion is Occasion.ROLLBACK or _argo_option(live, "confirm", deleting=deleting):
        return False
    if facts.others_data:  # a policy speaks for its own Component only
        return False
    return asks_for_deletion(live) or (terms.deletes_data and item.delete_policy != SET_CLAIM)


def _wait(live: Json, terms: Terms, facts: Facts) -> Removal | None:
    deleting = terms.occasion is Occasion.DELETION
    if annotations_of(live).get(PAUSED) == "true":
        return Removal(Verdict.WAIT, Reason.PAUSED)
    if facts.uncounted:
        return Removal(Verdict.WAIT, Reason.UNCOUNTED, facts.uncounted)
    if facts.others_inside:
        return Removal(Verdict.WAIT, Reason.OTHERS_INSIDE, join_truncated(facts.others_inside))
    if facts.heir:  # a Component that is being deleted cannot keep it until the heir asks
        verdict = Verdict.HAND_OVER if deleting else Verdict.WAIT
        return Removal(verdict, Reason.MOVED, str(facts.heir), facts.heir)
    # A deletion must finish without any source, and a rollback is not for the source's sake.
    if facts.possible_heir and terms.occasion is Occasion.PRUNE and not terms.ignores_users:
        return Removal(Verdict.WAIT, Reason.MAY_HAVE_MOVED, str(facts.possible_heir))
    if facts.holds_kept:
        return Removal(Verdict.WAIT, Reason.HOLDS_KEPT, join_truncated(facts.holds_kept))
    if terms.ignores_users:
        return None
    if facts.retained_users:
        verdict = Verdict.RETAIN if deleting else Verdict.WAIT
        return Removal(verdict, Reason.RETAINED_USER, join_truncated(facts.retained_users))
    verdict = Verdict.RETAIN if terms.hurried else Verdict.WAIT
    if facts.users:
        return Removal(verdict, Reason.IN_USE, join_truncated(facts.users))
    if facts.unseen_users:
        return Removal(verdict, Reason.UNSEEN_USERS, join_truncated(facts.unseen_users))
    return None


def _is_orphan(item: Item, live: Json, terms: Terms) -> bool:
    by_item = item.is_orphaned(deleting=terms.occasion is Occasion.DELETION)
    by_spec = terms.orphans and not asks_for_deletion(live)
    return terms.leaves and (terms.detaches or by_item or by_spec)


def asks_for_deletion(live: Json) -> bool:
    """Tell whether its own annotation says to delete it, whatever its Component's policies are."""
    return str(annotations_of(live).get(f"{OPERATOR}/delete-policy", "")).lower() == "delete"


def keep_marker(live: Json, *, deleting: bool) -> str:
    """Return the marker that keeps Helm, Flux or Argo CD from deleting it on such an occasion."""
    if has_keep_policy(live):
        return f"{RESOURCE_POLICY}: keep"
    marks = annotations_of(live), live["metadata"].get("labels") or {}
    for name in (FLUX_PRUNE, FLUX_RECONCILE):
        if any(str(mark.get(name)).strip().lower() == "disabled" for mark in marks):
            return f"{name}: disabled"
    return _argo_option(live, "false", deleting=deleting)


def _argo_option(live: Json, value: str, *, deleting: bool) -> str:
    option = f"{'Delete' if deleting else 'Prune'}={value}"
    return f"{ARGO_SYNC_OPTIONS}: {option}" if option.lower() in sync_options(live) else ""


def _is_lasting_hook(item: Item, live: Json) -> bool:
    """Tell whether it is a hook that stays, which charts render only on install or if missing."""
    is_hook = {HELM_HOOK, f"{OPERATOR}/apply-order"} <= annotations_of(live).keys()
    return is_hook and item.id.type not in RUNS and not item.purged


def loss_in_words(loss: str) -> str:
    return "its data is lost" if loss == Reason.DATA.value else f"data is lost: {loss}"
