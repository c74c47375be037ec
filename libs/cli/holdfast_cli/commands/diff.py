"""Show what component-reconciler would create, change and prune, and exit 1 if anything."""

import argparse
import asyncio
import contextlib
import json
import re

from holdfast_cli.errors import CommandError
from holdfast_cli.inspection.session import Session, add_cluster_flags, notice
from holdfast_cli.preview.comparison import compare
from holdfast_cli.preview.rendering import Preview, Result, add_file_flags
from holdfast_common import Key, KubeError
from holdfast_common.kube.objects import LAST_APPLIED, Json, Resource, key_of
from holdfast_component_reconciler.api.errors import ComponentError, Retriable
from holdfast_component_reconciler.api.inventory import Owner
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.cluster.targets import cluster_uid
from holdfast_sandbox.errors import SandboxError

_SAME, _DIFFERENT, _FAILED = range(3)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="*", metavar="NAME", help="a Component in the cluster")
    add_file_flags(parser, required=False)
    parser.add_argument(
        "-A", "--all-namespaces", action="store_true", help="every Component in the cluster"
    )
    add_cluster_flags(parser, "the Components' namespace; by default the context's", ())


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
        preview = Preview(arguments, cleanup)
        session, resources, _ = await preview.connect()
        if "components" not in resources:
            raise ComponentError("the cluster does not serve components.core.cs.sap.com")
        components = await _chosen(arguments, preview, session, resources["components"])
        cluster = await cluster_uid(session.client)
        results = [
            await _report(preview, each, Owner.of(cluster, key_of(each))) for each in components
        ]
    if arguments.all_namespaces:
        same, different, failed = map(results.count, (_SAME, _DIFFERENT, _FAILED))
        notice(f"Components: {same} unchanged, {different} with changes, {failed} failed")
    return max(results, default=_SAME)


async def _chosen(
    arguments: argparse.Namespace, preview: Preview, session: Session, resource: Resource
) -> list[Json]:
    client, namespace = session.client, session.namespace or session.context_namespace
    if arguments.all_namespaces:
        return [each async for each in client.items(resource)]
    if names := [re.sub(r"(?i)^components?(\.[\w.]+)?/", "", each) for each in arguments.name]:
        return [await client.get(resource, Key(namespace, name)) for name in names]
    given = preview.read_files(namespace)
    return [_as_stored(each, await client.find(resource, key_of(each))) for each in given]


def _as_stored(given: Json, live: Json | None) -> Json:
    """The Component as it would be after `kubectl apply`."""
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


async def _report(preview: Preview, obj: Json, owner: Owner) -> int:
    name, redactor = f"Component {key_of(obj)}", Redactor()
    if "deletionTimestamp" in obj["metadata"]:
        print(f"## {name} is being deleted, and its inventory with it")
        return _DIFFERENT

    async def changes(*, as_deployed: bool) -> tuple[Result, list[str]]:
        result = await preview.render(obj, redactor, as_deployed=as_deployed)
        target = await preview.target(result.component, result.inputs.references.kubeconfig)
        stored, limit = obj.get("status") or {}, preview.config.prune_limit
        found = await compare(result, stored, owner, target, limit, redactor)
        return result, [line for each in found for line in each.lines(redactor)]

    try:
        await preview.learn_deployed_secrets(obj, redactor)
        # Unchanged files are no new revision, which would rerun hooks.
        if preview.has_source and not (await changes(as_deployed=True))[1]:
            return _SAME
        result, lines = await changes(as_deployed=False)
    except (ComponentError, Retriable, KubeError) as error:
        notice(f"{name}: {redactor(str(error))}")
        return _FAILED
    if lines:
        resumed = ", once it is resumed" if result.component.spec.suspend else ""
        print(f"## {name} at {result.inputs.offer.artifact.revision}{resumed}", *lines, sep="\n")
    return _DIFFERENT if lines else _SAME
