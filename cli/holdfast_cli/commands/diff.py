"""Show what component-reconciler would create, change and prune, and exit 1 if anything."""

import argparse
import asyncio
import contextlib
import dataclasses
import functools
import tempfile
from pathlib import Path

from holdfast_cli import checkouts, flags, plans
from holdfast_cli.completing import complete_with_names
from holdfast_cli.errors import CommandError
from holdfast_cli.preview import Preview, add_file_flags, read_components
from holdfast_cli.terminal import notice
from holdfast_common import Key, KubeError
from holdfast_common.kube.client import Selection
from holdfast_common.kube.objects import Json, Resource, key_of, labels_of
from holdfast_common.kube.reviews import Right, lacking
from holdfast_component_reconciler.engine_facade import (
    BEING_DELETED,
    ComponentDiff,
    against_base,
    against_cluster,
    against_store,
    place_in_tree,
)
from holdfast_component_reconciler.facade import SET, ComponentError, Owner, next_steps
from holdfast_inspect.session import Session
from holdfast_inspect.sets import list_sets
from holdfast_sandbox.errors import SandboxError

_SAME, _DIFFERENT, _FAILED = range(3)
_LIVE, _STORED = "the live objects", "the stored revisions"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    name = parser.add_argument(
        "name", nargs="*", metavar="NAME", help="a Component in the cluster, or set/NAME"
    )
    complete_with_names(name)
    add_file_flags(parser)
    add = parser.add_argument
    add("-A", "--all-namespaces", action="store_true", help="every Component in the cluster")
    add(
        "--recursive",
        action="store_true",
        help="nested Components and members too; --source is by default this checkout",
    )
    add("--base", metavar="REF", help="with -f: compare with this commit, and use no cluster")
    flags.add_cluster_flags(
        parser, "the Components' namespace; by default the context's", ("text", "json", "markdown")
    )


def run(arguments: argparse.Namespace) -> int:
    if sum(map(bool, (arguments.name, arguments.filename, arguments.all_namespaces))) != 1:
        raise CommandError("pass either names, or -f, or -A", _FAILED)
    if arguments.all_namespaces and arguments.namespace:
        raise CommandError("-A does not go with -n", _FAILED)
    if arguments.base is not None and not arguments.filename:
        raise CommandError("--base uses no cluster, so name the Components with -f", _FAILED)
    try:
        diffs, compared_with = asyncio.run(_diff(arguments))
    except (ComponentError, KubeError, SandboxError) as error:
        raise CommandError(str(error), _FAILED) from None
    _print(arguments, diffs, compared_with)
    if any(diff.error for diff in diffs):
        return _FAILED
    return _DIFFERENT if any(map(plans.has_changes, diffs)) else _SAME


def _print(arguments: argparse.Namespace, diffs: list[ComponentDiff], compared_with: str) -> None:
    if arguments.output != "text":
        write = plans.as_json if arguments.output == "json" else plans.as_markdown
        print(write(diffs, compared_with), end="")
        return
    print(plans.as_text(diffs, ordered=arguments.recursive), end="")
    for diff in diffs:
        unprinted = [note for note in diff.notes if not diff.changes and note != BEING_DELETED]
        for text in filter(None, [*unprinted, diff.error]):
            notice(f"{diff.title}: {text}")
    if arguments.all_namespaces or arguments.recursive:
        notice(plans.summary(diffs))


async def _diff(arguments: argparse.Namespace) -> tuple[list[ComponentDiff], str]:
    """Return the changes, and what they are changes from."""
    implied = arguments.recursive or arguments.base is not None
    source = arguments.source or (checkouts.root_of(Path()) if implied else None)
    async with contextlib.AsyncExitStack() as cleanup:
        preview = Preview(arguments, cleanup, source, guessed=not arguments.source)
        if arguments.base is not None:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            return await _against_base(arguments, preview, source, scratch), arguments.base
        session, resources = await preview.connect()
        if not (resource := resources.get("components")):
            raise ComponentError("the cluster does not serve components.core.cs.sap.com")
        await preview.follow_installation()
        roots = await _roots(arguments, preview, session, resource)
        checkout = preview.checkout_for(None if arguments.all_namespaces else roots)
        previewer = preview.previewer.view(checkout)
        rights = [Right("patch", resource, home) for home in {key_of(r).namespace for r in roots}]
        if await lacking(session.client, rights):
            notice(f"you may not write, so this compares with {_STORED}, and shows no drift")
            diffs, other = await against_store(previewer, roots, deep=arguments.recursive), _STORED
        else:
            diffs, other = await against_cluster(previewer, roots, deep=arguments.recursive), _LIVE
            _tell_next_steps(session, diffs)
        if source and not any(diff.local or diff.error for diff in diffs):
            raise CommandError(
                f"no Component follows a git remote of {source}, so its changes were not checked; "
                "to use it all the same, name the root and add --source",
                _FAILED,
            )
        return diffs, other


async def _roots(
    arguments: argparse.Namespace, preview: Preview, session: Session, resource: Resource
) -> list[Json]:
    client, namespace = session.client, session.default_namespace
    if arguments.name:
        return await preview.read_named(arguments.name)
    if not arguments.all_namespaces:
        return await preview.read_files(namespace)
    listed = {key_of(obj): obj async for obj in client.items(resource)}

    sets = await list_sets(session, (await preview.connect())[1].get("componentsets"), Selection())
    listed |= {place_in_tree(obj): obj for obj in sets}

    def is_nested(key: Key) -> bool:
        if owner := labels_of(listed[key]).get(SET):
            return key._replace(name=f"set/{owner}") in listed
        parent = Owner.named_by(listed[key])
        return bool(parent and parent.key != key and parent.key in listed)

    return [obj for key, obj in listed.items() if not (arguments.recursive and is_nested(key))]


def _tell_next_steps(session: Session, diffs: list[ComponentDiff]) -> None:
    for diff in diffs:
        # Leave the spec out, so that no step is about its suspension: the title says that.
        awake: Json = (diff.side.component.raw if diff.side else {"metadata": {}}) | {"spec": {}}
        for step in next_steps(awake, functools.partial(session.command, key=diff.key)):
            notice(f"{diff.title}: {step}")


async def _against_base(
    arguments: argparse.Namespace, preview: Preview, source: Path | None, scratch: Path
) -> list[ComponentDiff]:
    if not source or not (root := checkouts.root_of(source)):
        raise CommandError("--base needs a git checkout: run it in one, or pass --source", _FAILED)
    files = checkouts.export(root, arguments.base, scratch)
    namespace = arguments.namespace or "default"
    blank = preview.previewer.view(None, offline=True)
    roots = await preview.read_files(namespace)
    checkout = checkouts.checkout_at(source, arguments.base).of_components(
        roots, checkouts.remotes_of(source)
    )
    if "-" in arguments.filename:
        base, base_roots = preview.previewer, roots
    else:
        names = _as_of_base(arguments.filename, root, files)
        base, base_roots = blank, await read_components(blank, names, namespace, files)
    earlier = dataclasses.replace(checkout, folder=files / checkout.folder.relative_to(root))
    return await against_base(
        preview.previewer.view(checkout, offline=True),
        roots,
        base.view(earlier, offline=True),
        base_roots,
        deep=arguments.recursive,
    )


def _as_of_base(names: list[str], root: Path, files: Path) -> list[str]:
    """Take those files that are in the checkout from the base commit, if that has them."""
    paths = [Path(name).resolve() for name in names]
    then = [files / path.relative_to(root) if path.is_relative_to(root) else path for path in paths]
    return [str(path) for path in then if path.exists()]
