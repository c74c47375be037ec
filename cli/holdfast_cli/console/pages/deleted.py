"""The recycle bin: its deletions, the plan of a restore, and carrying that out."""

import contextlib
import hashlib

from aiohttp import web

from holdfast_cli import restoring
from holdfast_cli.console.visit import Visit
from holdfast_cli.errors import CommandError, Missing
from holdfast_common import Key
from holdfast_common.kube.conditions import timestamp
from holdfast_common.kube.errors import Forbidden
from holdfast_inspect import deleted
from holdfast_inspect.errors import InspectionError
from holdfast_inspect.restoring import Question, Restoration, plan_restore
from holdfast_inspect.session import Session
from holdfast_recycle_bin.facade import DOWN, Deletion, Step

_PATIENCE = 120.0
_MOST_GAPS = 5


def _is_bookkeeping(deletion: Deletion) -> bool:
    """Tell whether it is of a stored revision, which Holdfast deletes as newer ones come."""
    record = deletion.root.record
    is_stored = record.kind == "Secret" and record.name.startswith(("holdfast.", "holdfast-set."))
    return is_stored or record.kind == "BlueprintVersion"


async def show(visit: Visit) -> web.Response:
    session, terms = await visit.installed(), visit.text("q").lower().split()
    try:
        contents = await deleted.open_bin(session, visit.console.bin_namespace)
    except InspectionError as error:
        return visit.show(
            "deleted", obstacle=str(error), has_no_bin=isinstance(error, deleted.NoBin)
        )
    volumes: dict[str, str] = {}
    with contextlib.suppress(Forbidden):
        kept = (volume.fields for volume in await deleted.kept_volumes(session, session.namespace))
        volumes = {v.claim_uid: timestamp(v.kept_until) for v in kept if v.kept_until}

    def fits(deletion: Deletion) -> bool:
        objects = deletion.objects
        text = " ".join([deletion.user, *(obj.label for obj in objects)]).lower() if terms else ""
        is_here = not session.namespace or session.namespace in map(
            deleted.share_of_object, objects
        )
        is_wanted = terms or not _is_bookkeeping(deletion)
        return bool(is_here and is_wanted) and all(term in text for term in terms)

    paged = visit.paged(list(filter(fits, contents.deletions)))
    rows = [
        {
            "deletion": deletion,
            "at": deleted.moment(deletion.began),
            "with": deleted.kinds_taken_along(deletion),
            "until": deleted.kept_until(session, deletion),
            "volumes_until": min(
                filter(None, (volumes.get(o.record.uid) for o in deletion.objects)), default=""
            ),
        }
        for deletion in paged.items
    ]
    gaps = [gap for gap in contents.gaps if gap.reason != DOWN][-_MOST_GAPS:]
    visit.warnings += (*map(deleted.gap_in_words, gaps), *(text for _, text in contents.damage))
    return visit.show("deleted", obstacle="", paged=paged, rows=rows)


async def _plan(visit: Visit) -> tuple[Session, Deletion, Restoration]:
    contents = await deleted.open_bin(visit.session(), visit.console.bin_namespace)
    wanted = visit.request.match_info["id"]
    if not (deletion := next((d for d in contents.deletions if d.id == wanted), None)):
        raise Missing("the recycle bin has no such deletion; its time may be over")
    record = deletion.root.record
    session = visit.session(record.namespace)
    named = [(record.resource.qualified_name, record.name)]
    plan = await plan_restore(session, Question(named, contents.namespace, [deletion.id]))
    return session, deletion, plan


def _steps_of(plan: Restoration) -> list[Step]:
    return [*(held.step for held in plan.held), *plan.steps]


def _fingerprint(plan: Restoration) -> str:
    steps = sorted(f"{step.uid} {step.action.name}" for step in _steps_of(plan))
    return hashlib.sha256(" ".join(steps).encode()).hexdigest()


def _rows(steps: list[Step]) -> list[dict[str, object]]:
    """Describe steps without their objects, which have the values of Secrets."""
    ordered = sorted(steps, key=lambda s: (not s.has_failed, not s.volume_name, s.is_restored))
    return [
        {"label": s.label, "action": s.action.value, "note": s.note, "volume": s.volume_name}
        | {"restored": s.is_restored, "failed": s.has_failed}
        for s in ordered
    ]


async def show_plan(visit: Visit) -> web.Response:
    session, deletion, plan = await _plan(visit)
    record, steps = deletion.root.record, _steps_of(plan)
    visit.warnings += (*plan.warnings, *(f"this may not be all: {doubt}" for doubt in plan.doubts))
    named = Key(record.namespace or "default", f"{record.resource.qualified_name}/{record.name}")
    return visit.show(
        "restore",
        deletion=deletion,
        at=deleted.moment(deletion.began),
        paged=visit.paged(_rows(steps)),
        due=sum(step.is_restored for step in steps),
        new=sum(step.is_restored and step.action.value != "finish" for step in steps),
        is_held=bool(plan.held),
        shown=_fingerprint(plan),
        command=f"{session.command('restore', named)} --id {deletion.id}",
    )


async def restore(visit: Visit) -> web.Response:
    shown, (session, deletion, plan) = (await visit.form()).get("shown"), await _plan(visit)
    if _fingerprint(plan) != shown:
        raise CommandError("the restore would no longer do what was shown; look at its plan again")
    try:
        steps = await restoring.restore(session, plan, _PATIENCE)
    except CommandError as error:  # some objects may be back already
        return visit.show(
            "failure", http_status=409, title="The restore has stopped", why=str(error)
        )
    return visit.show(
        "restored",
        deletion=deletion,
        rows=_rows(steps)[:200],
        restored=sum(step.is_restored for step in steps),
        failed=sum(step.has_failed for step in steps),
    )
