"""Show what component-reconciler would create, change and prune, and exit 1 if anything."""

import argparse
import asyncio
import contextlib
import json

from holdfast_cli import flags
from holdfast_cli.completing import complete_with_names
from holdfast_cli.components import bare_name
from holdfast_cli.errors import CommandError
from holdfast_cli.preview import Preview, add_file_flags
from holdfast_cli.terminal import notice, printable
from holdfast_common import Key, KubeError
from holdfast_common.kube.objects import LAST_APPLIED, Json, Resource, key_of
from holdfast_component_reconciler.facade import (
    ComponentError,
    Retriable,
    next_steps,
)
from holdfast_inspect.session import Session
from holdfast_sandbox.errors import SandboxError

_SAME, _DIFFERENT, _FAILED = range(3)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    name = parser.add_argument("name", nargs="*", metavar="NAME", help="a Component in the cluster")
    complete_with_names(name)
    add_file_flags(parser, required=False)
    parser.add_argument(
        "-A", "--all-namespaces", action="store_true", help="every Component in the cluster"
    )
    flags.add_cluster_flags(parser, "the Components' namespace; by default the context's", ())


def run(arguments: argparse.Namespace) -> int:
    if sum(map(bool, (arguments.name, arguments.filename, arguments.all_namespaces))) != 1:
        raise CommandError("pass either names, or -f, or -A", _FAILED)
    if arguments.all_namespaces and (arguments.source or arguments.namespace):
        raise CommandError("-A goes with neither --source nor -n", _FAILED)
    try:
        return asyncio.run(_diff(arguments))
    except (ComponentError, KubeError, SandboxError) as error:
        raise CommandError(str(error), _FAILED) from None


async def _diff(arguments: argparse.Namespace) -> int:
    async with contextlib.AsyncExitStack() as cleanup:
        preview = Preview(arguments, cleanup, arguments.source)
        session, resources = await preview.connect()
        if "components" not in resources:
            raise ComponentError("the cluster does not serve components.core.cs.sap.com")
        await preview.follow_installation()
        components = await _chosen(arguments, preview, session, resources["components"])
        results = [await _report(preview, session, component) for component in components]
    if arguments.all_namespaces:
        same, different, failed = map(results.count, (_SAME, _DIFFERENT, _FAILED))
        notice(f"Components: {same} unchanged, {different} with changes, {failed} failed")
    return max(results, default=_SAME)


async def _chosen(
    arguments: argparse.Namespace, preview: Preview, session: Session, resource: Resource
) -> list[Json]:
    client, namespace = session.client, session.default_namespace
    if arguments.all_namespaces:
        return [obj async for obj in client.items(resource)]
    if names := [bare_name(typed) for typed in arguments.name]:
        return [await client.get(resource, Key(namespace, name)) for name in names]
    given = preview.read_files(namespace)
    return [_as_stored(obj, await client.find(resource, key_of(obj))) for obj in given]


def _as_stored(given: Json, live: Json | None) -> Json:
    """Return the Component as it would be after `kubectl apply`."""
    if live is None:
        return given
    metadata = live["metadata"]
    changed = {
        "generation": metadata["generation"] + (given.get("spec") != live.get("spec")),
    }
    try:
        applied = json.loads(metadata["annotations"][LAST_APPLIED])["metadata"]
    except (KeyError, TypeError, ValueError):
        applied = {}
    for name in ("labels", "annotations"):
        others = {
            k: v for k, v in metadata.get(name, {}).items() if k not in (applied.get(name) or ())
        }
        changed[name] = others | given["metadata"][name]
    return {**live, "metadata": metadata | changed, "spec": given.get("spec")}


async def _report(preview: Preview, session: Session, obj: Json) -> int:
    name = f"Component {key_of(obj)}"
    if "deletionTimestamp" in obj["metadata"]:
        print(f"## {name} is being deleted, and its inventory with it")
        return _DIFFERENT
    # Leave the spec out, so that no step is about its suspension: the title says that.
    awake: Json = obj | {"spec": {}}
    for step in next_steps(awake, lambda verb: session.command(verb, key_of(obj))):
        notice(f"{name}: {step}")
    try:
        diff = await preview.previewer.diff(obj)
    except (ComponentError, Retriable, KubeError) as error:
        notice(f"{name}: {error}")
        return _FAILED
    if diff.lines:
        resumed = ", once it is resumed" if obj["spec"].get("suspend") else ""
        print(printable("\n".join([f"## {name} at {diff.revision}{resumed}", *diff.lines])))
    return _DIFFERENT if diff.lines else _SAME
