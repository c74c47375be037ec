"""Print Components for the objects of Flux or Argo CD, or take those over."""

import argparse
import asyncio
import contextlib
import json
from collections.abc import Sequence

from holdfast_cli import flags
from holdfast_cli.asking import ask
from holdfast_cli.components import Components
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.following import follow
from holdfast_cli.importing import reading
from holdfast_cli.importing.takeover import UNFINISHED, Move, TakeOver, refuse_unmet_dependencies
from holdfast_cli.importing.tools import TOOLS, Tool
from holdfast_cli.importing.translation import Translation
from holdfast_cli.outcomes import Goal
from holdfast_cli.preview import Preview
from holdfast_cli.terminal import notice, one_line, printable
from holdfast_common import KubeError
from holdfast_common.kube.client import Selection
from holdfast_common.kube.objects import Resource, annotations_of, controller_of, key_of
from holdfast_common.kube.reviews import in_words, lacking
from holdfast_component_reconciler.facade import TAKEN_OVER, NoCluster, as_yaml
from holdfast_inspect.session import Session

_SHORT_NAMES = {
    "ks": "Kustomization",
    "hr": "HelmRelease",
    "app": "Application",
    "appset": "ApplicationSet",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("tool", choices=list(TOOLS))
    add("name", nargs="*", metavar="[KIND/]NAME", help="only these objects; by default all")
    add(
        "-f",
        "--filename",
        action="append",
        metavar="PATH",
        help="read a file, a folder or - and not the cluster; may be repeated",
    )
    add(
        "--take-over", action="store_true", help="replace the objects by Components, in the cluster"
    )
    add("--dry-run", action="store_true", help="with --take-over: only check, and show the steps")
    add("--yes", action="store_true", help="with --take-over: do not ask")
    flags.add_timeout(parser)
    flags.add_cluster_flags(
        parser, "only this namespace; with -f, for objects that name none", ("yaml", "json")
    )


def run(arguments: argparse.Namespace) -> int:
    tool = TOOLS[arguments.tool]
    if arguments.take_over:
        return _take_over(arguments, tool)
    if arguments.yes or arguments.dry_run:
        raise CommandError("--yes and --dry-run go only with --take-over", 2)
    translations = asyncio.run(_translate(arguments, tool))
    if not translations:
        raise CommandError(f"there is no object of {tool.name} to import", 2)
    print(_as_json(translations) if arguments.output == "json" else _as_yaml(translations), end="")
    for translation in translations:
        for text in translation.left:
            notice(one_line(f"{translation.place}: {text}"))
    left = sum(bool(translation.left) for translation in translations)
    notice(f"{len(translations) - left} of {len(translations)} objects need no edit")
    return 1 if left else 0


async def _translate(arguments: argparse.Namespace, tool: Tool) -> list[Translation]:
    async with contextlib.AsyncExitStack() as cleanup:
        preview = Preview(arguments, cleanup, None)
        if arguments.filename:
            return _named(arguments, await _of_files(arguments, tool, preview))
        session, resources = await _connect(preview)
        estate, _ = await reading.from_cluster(tool, session, resources.get("components"))
        translations = _in_scope(arguments, tool.translate_all(estate))
        translations = _named(
            arguments, translations if arguments.name else _without_members(translations)
        )
        for translation in translations:
            if await reading.may_hold_secrets(translation, estate, session):
                translation.spec = {}
                translation.left.append(
                    "its parent may have put secret values into it, so it is not printed; "
                    "import it from git with -f"
                )
        return translations


async def _of_files(
    arguments: argparse.Namespace, tool: Tool, preview: Preview
) -> list[Translation]:
    namespace = arguments.namespace or "default"
    return await reading.from_files(tool, preview.previewer, arguments.filename, namespace)


async def _connect(preview: Preview) -> tuple[Session, dict[str, Resource]]:
    try:
        session, resources = await preview.connect()
    except NoCluster as error:
        raise CommandError(str(error), 2) from None
    return session, dict(resources)


def _in_scope(arguments: argparse.Namespace, translations: list[Translation]) -> list[Translation]:
    return [t for t in translations if arguments.namespace in (None, t.place.key.namespace)]


def _without_members(translations: list[Translation]) -> list[Translation]:
    """Leave out the Applications of an ApplicationSet that has become a set, which makes them."""
    sets = {t.obj["metadata"]["uid"] for t in translations if t.is_set}
    return [t for t in translations if (controller_of(t.obj) or {}).get("uid") not in sets]


def _fits(typed: str, origin: str) -> bool:
    """Tell whether `[KIND/]NAME` means an object, which is given as `Kind namespace/name`."""
    kind, _, name = typed.rpartition("/")
    kind = _SHORT_NAMES.get(kind, kind)
    return origin.endswith(f"/{name}") and origin.lower().startswith(
        f"{kind.lower()} " * bool(kind)
    )


def _named(
    arguments: argparse.Namespace, translations: list[Translation], also: Sequence[str] = ()
) -> list[Translation]:
    """Keep those that the arguments name. A name may also mean one of the objects `also`."""
    origins = [*(str(translation.place) for translation in translations), *also]
    for typed in arguments.name:
        if not any(_fits(typed, origin) for origin in origins):
            raise CommandError(f"there is no {typed} to import", 2)
    return [t for t in translations if _is_named(arguments, str(t.place))]


def _is_named(arguments: argparse.Namespace, origin: str) -> bool:
    return not arguments.name or any(_fits(typed, origin) for typed in arguments.name)


def _as_yaml(translations: Sequence[Translation]) -> str:
    documents = []
    for translation in translations:
        if component := translation.component:
            comments = [
                f"From {translation.place}",
                *(f"To do, and then remove suspend: {text}" for text in translation.left),
                *(f"Note: {text}" for text in translation.notes),
            ]
            documents += [
                "---\n",
                *(f"# {one_line(text)}\n" for text in comments),
                as_yaml(component),
            ]
    return "".join(documents)


def _as_json(translations: Sequence[Translation]) -> str:
    objects = [
        {"kind": each.place.kind, **each.place.key._asdict(), "component": each.component}
        | {"left": each.left, "notes": each.notes}
        for each in translations
    ]
    return json.dumps({"objects": objects}, indent=2) + "\n"


def _take_over(arguments: argparse.Namespace, tool: Tool) -> int:
    if arguments.output == "json":
        raise CommandError("-o json does not go with --take-over", 2)
    patience = flags.patience_of(arguments)
    moves, resources = asyncio.run(_plan(arguments, tool))
    for move in moves:
        print(one_line(f"{move.origin} {'cannot' if move.refusals else 'can'} be taken over:"))
        steps = (f"{number}. {step}" for number, step in enumerate(move.steps, 1))
        notes = (f"note: {note}" for note in (move.translation.notes if move.translation else ()))
        for text in move.refusals or [*steps, *notes]:
            print(printable("  " + text.replace("\n", "\n    ")))
    due = [move for move in moves if not move.refusals]
    if due and not arguments.dry_run:
        if not arguments.yes:
            ask(f"Take over {len(due)} of {len(moves)}?", refusal="nothing was taken over")
        run_connected(
            arguments, lambda session: _carry_out(tool, session, resources, due, patience)
        )
    return 0 if len(due) == len(moves) else 1


async def _plan(
    arguments: argparse.Namespace, tool: Tool
) -> tuple[list[Move], dict[str, Resource]]:
    async with contextlib.AsyncExitStack() as cleanup:
        preview = Preview(arguments, cleanup, None)
        session, _ = await _connect(preview)
        components = await Components.of(session)
        if await components.have_older_crd():
            raise CommandError("the cluster has an older Component CRD; upgrade Holdfast first")
        await preview.follow_installation()
        estate, resources = await reading.from_cluster(tool, session, components.resource)
        listed = session.client.items(components.resource, Selection(arguments.namespace))
        taken = {annotations_of(obj).get(TAKEN_OVER, ""): obj async for obj in listed}
        translations = [t for t in tool.translate_all(estate) if t.place.kind in tool.kinds]
        if arguments.filename:  # the files only choose; the cluster has what really runs
            chosen = {str(t.place) for t in await _of_files(arguments, tool, preview)}
            translations = [t for t in translations if str(t.place) in chosen]
            taken = {origin: obj for origin, obj in taken.items() if origin in chosen}
        else:
            translations = _in_scope(arguments, translations)
        mover = TakeOver(tool, session.client, components.resource, resources)
        moves = [
            await mover.check(
                translation,
                estate,
                preview.previewer,
                terse=await reading.may_hold_secrets(translation, estate, session),
            )
            for translation in _named(arguments, translations, list(taken))
        ]
        present = set(map(str, estate.objects))
        moves += (
            Move(origin, key_of(obj), stays_suspended=annotations_of(obj)[UNFINISHED] == "stay")
            for origin, obj in taken.items()
            if UNFINISHED in annotations_of(obj) and origin not in present
            if origin.partition(" ")[0] in tool.kinds and _is_named(arguments, origin)
        )
        if not moves:
            notice(f"no object of {tool.name} is left to take over")
        refuse_unmet_dependencies(moves, estate)
        if missing := await lacking(
            session.client, mover.rights([m for m in moves if not m.refusals])
        ):
            raise CommandError(f"nothing was taken over, since you may not {in_words(missing)}")
        return moves, resources


async def _carry_out(
    tool: Tool,
    session: Session,
    resources: dict[str, Resource],
    moves: Sequence[Move],
    patience: float,
) -> int:
    components = await Components.of(session)
    mover, made = TakeOver(tool, session.client, components.resource, resources), []
    for move in moves:
        try:
            made.append(await mover.carry_out(move))
        except KubeError as error:
            raise CommandError(
                f"{move.origin} is not taken over yet: {error}. Its objects are untouched; "
                "run this again once that is mended"
            ) from None
        print(one_line(f"Component {move.key} has taken over {move.origin}."))
    suspended = [component for component in made if component["spec"].get("suspend")]
    for key in map(key_of, suspended):
        print(
            one_line(
                f"Component {key} is suspended; to go on, run: {session.command('resume', key)}"
            )
        )
    for component in made:
        if component not in suspended and not (suspended and component["spec"].get("dependencies")):
            await follow(components, component, Goal(latest=True), patience)
    return 0
