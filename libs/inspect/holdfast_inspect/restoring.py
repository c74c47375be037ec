"""Working out what `restore` would do for the objects that a user names. It only reads."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import (
    CLAIMS,
    CRDS,
    NAMESPACES,
    SECRETS,
    VOLUMES,
    Json,
    Key,
    Resource,
    key_of,
)
from holdfast_common.kube.reviews import Right, in_words, lacking
from holdfast_common.protection.live_referrers import is_deleted_namespace
from holdfast_common.protection.rules import FINALIZER_PREFIX
from holdfast_inspect import deleted
from holdfast_inspect.errors import BadQuestion, InspectionError
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.kinds import matching, preferred
from holdfast_inspect.rules import configured_rules
from holdfast_inspect.services import RULES
from holdfast_inspect.session import Session
from holdfast_recycle_bin.facade import (
    DOWN,
    AmbiguousClaim,
    Contents,
    Copy,
    Damaged,
    DeletedObject,
    Deletion,
    Dependent,
    Planner,
    Step,
    TakeBack,
    find_copy,
    find_dependents,
    find_survivors,
    pruning_tool,
    rights_for,
)

#: The bin stores a deletion within a second, and is given this long for one that it lacks.
_BIN_DELAY = 4.0
_POLL = 0.7
#: A deletion that is younger than this may still be taking dependents along.
_RECENT = 5.0
#: A tool may take this long to delete a namespace's contents, and then the namespace.
_SHORTLY_BEFORE = 900.0
#: Letting go of one of these destroys what no copy brings back.
_IRREPLACEABLE = {kind.group_kind for kind in (NAMESPACES, CRDS, CLAIMS, VOLUMES)}


@dataclass(frozen=True)
class Question:
    """What the user wants back."""

    #: Each is a kind as it was typed, and a name.
    objects: Sequence[tuple[str, str]]
    bin_namespace: str | None = None
    #: The IDs of deletions, where not the newest is meant.
    ids: Sequence[str] = ()
    #: The seconds to wait for a deletion to end.
    patience: float = 0.0


@dataclass
class Restoration:
    """All that a restore would do."""

    held: list[TakeBack] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    #: Live objects that name one of the steps' objects as their owner.
    survivors: list[Dependent] = field(default_factory=list)
    bin_namespace: str = ""
    deletions: list[Deletion] = field(default_factory=list)
    #: Why the bin may lack some of what was deleted.
    doubts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def plan_restore(session: Session, question: Question) -> Restoration:
    """Make the plan. Raises InspectionError if nothing can be done, or a right is missing."""
    plan, from_bin = Restoration(), []
    for typed, name in question.objects:
        if held := await _find_held(session, typed, name, question.patience, plan.warnings):
            plan.held.append(held)
        else:
            from_bin.append((typed, name))
    roots = [held.step for held in plan.held]
    if from_bin:
        contents, chosen = await _settled_choice(session, question, from_bin)
        objects = {o: None for deletion, root in chosen for o in deletion.taken_along_by(root)}
        plan.bin_namespace = contents.namespace
        plan.deletions = list(dict.fromkeys(deletion for deletion, _ in chosen))
        plan.steps = await _steps(session, contents, question, objects)
        served, _ = await session.discovery.everything()
        plan.survivors = await find_survivors(session.client, preferred(served), plan.steps)
        plan.doubts = list(dict.fromkeys(deleted.doubts_about(contents, list(objects))))
        plan.warnings += (
            text for pair in chosen for text in _alternatives(contents, *pair, plan.steps)
        )
        uids = {root.record.uid for _, root in chosen}
        roots += (step for step in plan.steps if step.uid in uids and step.is_restored)
    plan.warnings += (
        f"{step.label} was deployed by {tool}, which will delete it again unless its source has "
        "it; mend the source, or suspend that first"
        for step in roots
        if (tool := pruning_tool(step.state))
    )
    if missing := await lacking(session.client, _rights(plan)):
        raise InspectionError(f"nothing was restored, since you may not {in_words(missing)}")
    return plan


async def _steps(
    session: Session, contents: Contents, question: Question, objects: Iterable[DeletedObject]
) -> list[Step]:
    try:
        steps = await Planner(session.client, contents, question.ids).plan(objects)
    except AmbiguousClaim as error:
        choices = " or ".join(
            f"--id {each.id} ({each.root.label}, deleted at {deleted.moment(each.began)})"
            for each in error.deletions
        )
        raise BadQuestion(
            f"the bin keeps {len(error.deletions)} volumes for {error.label}, and a later one may "
            f"be empty; choose with {choices}"
        ) from None
    for given in question.ids:
        if not any(step.deletion.startswith(given) for step in steps):
            raise BadQuestion(f"nothing that was named is in a deletion with the ID {given}")
    return steps


def _rights(plan: Restoration) -> list[Right]:
    rights = rights_for([*plan.steps, *(held.step for held in plan.held)])
    rights += (Right("patch", d.resource, d.key.namespace) for d in plan.survivors)
    for held in plan.held:
        home = held.step.key.namespace or "kube-system"
        rights += (Right(verb, SECRETS, home) for verb in ("get", "list", "create", "delete"))
        rights += (Right("patch", d.resource, d.key.namespace) for d in held.copy.dependents)
    return list(dict.fromkeys(rights))


async def _find_held(
    session: Session, typed: str, name: str, patience: float, warnings: list[str]
) -> TakeBack | None:
    """Find the object if only rules hold it. One that is going for good is waited for."""
    served, _ = await session.discovery.everything()
    for resource in matching(typed, served):
        key = Key(session.default_namespace if resource.namespaced else "", name)
        live = await session.client.find(resource, key)
        terminating = live and "deletionTimestamp" in live["metadata"]
        copy = await _interrupted(session, resource, key)
        if live and terminating and await _is_held_by_rules(session, resource, live):
            dependents, unseen = await find_dependents(
                session.client, preferred(served), key.namespace, [live["metadata"]["uid"]]
            )
            if unseen:
                warnings.append(
                    f"you may not list {', '.join(unseen[:5])}{' and more' * (len(unseen) > 5)}; "
                    f"any of them that {resource.kind} {key} owns will be deleted"
                )
            if copy and copy.state["metadata"]["uid"] == live["metadata"]["uid"]:
                known = {dependent.uid for dependent in dependents}  # some have been detached
                dependents += (d for d in copy.dependents if d.uid not in known)
            return TakeBack(resource, Copy(live, dependents), live["metadata"]["finalizers"])
        if terminating:
            await _wait_until_gone(session, resource, key, patience)
        elif copy:
            return TakeBack(resource, copy, copy.state["metadata"].get("finalizers") or ())
    return None


async def _interrupted(session: Session, resource: Resource, key: Key) -> Copy | None:
    if resource.group_kind in _IRREPLACEABLE:
        return None
    try:
        return await find_copy(session.client, resource, key)
    except Forbidden:
        return None
    except Damaged as error:
        raise InspectionError(f"{resource.kind} {key} cannot be restored: {error}") from None


async def _is_held_by_rules(session: Session, resource: Resource, live: Json) -> bool:
    others = set(live["metadata"].get("finalizers") or ())
    if not others or resource.group_kind in _IRREPLACEABLE:
        return False
    if others := {name for name in others if not name.startswith(FINALIZER_PREFIX)}:
        installed = await with_cluster_config(session)
        for service in RULES:
            others -= {bound.rule.finalizer for bound in await configured_rules(installed, service)}
    with contextlib.suppress(Forbidden):  # the dry run before the first write then finds out
        if await is_deleted_namespace(session.client, key_of(live).namespace):
            return False
    return not others


async def _wait_until_gone(session: Session, resource: Resource, key: Key, patience: float) -> None:
    why = session.why_command(resource, key._replace(namespace=key.namespace or "default"))
    began, told = time.monotonic(), False
    with contextlib.suppress(NotServed):
        while live := await session.client.find(resource, key, metadata_only=True):
            if "deletionTimestamp" not in live["metadata"]:
                return
            if time.monotonic() - began >= patience:
                raise InspectionError(
                    f"{resource.kind} {key} is still being deleted, which cannot be taken back; "
                    f"restore it once it is gone. This says what it waits for: {why}"
                )
            if not told:
                session.warn(
                    f"waiting until {resource.kind} {key} is gone; to see why it is not: {why}"
                )
                told = True
            await asyncio.sleep(_POLL)


async def _settled_choice(
    session: Session, question: Question, wanted: Sequence[tuple[str, str]]
) -> tuple[Contents, list[tuple[Deletion, DeletedObject]]]:
    """Choose from the bin, and read it again while it is still recording that deletion."""
    give_up, size = time.monotonic() + _BIN_DELAY, -1
    while True:
        contents = await deleted.open_bin(session, question.bin_namespace)
        try:
            chosen = [await _choose(session, contents, *pair, question.ids) for pair in wanted]
        except _NotRecorded:
            if time.monotonic() >= give_up:
                raise
        else:
            before, size = size, sum(1 + bool(o.last) for d, _ in chosen for o in d.objects)
            whole = all(root.last for _, root in chosen)
            old = all(deletion.ended < time.time() - _RECENT for deletion, _ in chosen)
            # Even an old record is read twice, since a newer deletion may be on its way.
            if before == size and (whole or old or time.monotonic() >= give_up):
                return contents, chosen
        await asyncio.sleep(_POLL)


class _NotRecorded(InspectionError):
    pass


async def _choose(
    session: Session, contents: Contents, typed: str, name: str, ids: Sequence[str]
) -> tuple[Deletion, DeletedObject]:
    kinds = await deleted.kinds_named(session, contents, typed)
    fits = deleted.chooser(kinds, name, session.default_namespace)
    found = [
        (deletion, obj) for deletion in contents.deletions for obj in deletion.objects if fits(obj)
    ]
    meanings = {obj.record.resource.qualified_name for _, obj in found}
    if len(meanings) > 1:
        raise BadQuestion(f"{typed!r} is ambiguous: write {' or '.join(sorted(meanings))}")
    if found:
        return next((pair for pair in found if pair[0].id.startswith(tuple(ids))), found[0])
    where = f" in namespace {session.default_namespace}" if kinds[0].namespaced else ""
    anywhere = deleted.chooser(kinds, name, "")
    homes = {o.record.namespace for d in contents.deletions for o in d.objects if anywhere(o)}
    hints = [
        f"it has one in {home}: add -n {home}"
        for home in sorted(homes - {"", session.default_namespace})[:3]
    ]
    hints += [text for _, text in contents.damage[:3]]
    hints += [deleted.gap_in_words(gap) for gap in contents.gaps if gap.reason != DOWN][-3:]
    raise _NotRecorded("\n".join([f"the recycle bin has no {kinds[0].kind} {name}{where}", *hints]))


def _alternatives(
    contents: Contents, chosen: Deletion, root: DeletedObject, steps: Sequence[Step]
) -> list[str]:
    """Name other deletions that the user may have meant, or may need too."""
    record, notes = root.record, []
    is_namespace = record.resource.group_kind == NAMESPACES.group_kind
    planned, earlier = {step.uid for step in steps}, []
    for other in contents.deletions:
        if (first := other.root.record).uid in planned:
            continue
        if (first.resource.group_kind, first.key) == (record.resource.group_kind, record.key):
            notes.append(
                f"{root.label} was also deleted at {deleted.moment(other.began)}, with "
                f"{len(other.objects)} objects in all; --id {other.id} restores that instead"
            )
        elif is_namespace and first.resource.group_kind == CRDS.group_kind:
            count = sum(obj.record.namespace == record.name for obj in other.objects)
            if count:
                notes.append(
                    f"{count} more objects of {record.name} went with their CRD; if they are "
                    f"not back yet, restore crd/{first.name} too"
                )
        elif (
            is_namespace
            and first.namespace == record.name
            # Each kind has its own watch, so only the versions tell which came first.
            and first.version <= record.version
            and chosen.began - other.began <= _SHORTLY_BEFORE
        ):
            earlier.append(f"{first.resource.qualified_name}/{first.name}")
    if earlier:
        notes.insert(
            0,
            f"{len(earlier)} objects of {record.name} were deleted shortly before it, and are not "
            f"in this plan; to restore them too, add: -n {record.name} {' '.join(earlier[:50])}",
        )
    return notes[:5]
