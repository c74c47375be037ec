"""Collecting the other tool's objects, from a cluster, or from files and what they deploy."""

import base64
import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from holdfast_cli import checkouts
from holdfast_cli.errors import CommandError
from holdfast_cli.importing.argocd import SECRET_TYPE
from holdfast_cli.importing.tools import Tool, parent_of
from holdfast_cli.importing.translation import Estate, Place, Translation, place_of
from holdfast_cli.preview import folder_at, read_path
from holdfast_common import Key, KubeError
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import SECRETS, Json, Resource, annotations_of, key_of
from holdfast_component_reconciler.engine_facade import Previewer, repository_of
from holdfast_component_reconciler.facade import TAKEN_OVER, ComponentError, Retriable
from holdfast_inspect.kinds import preferred
from holdfast_inspect.session import Session

#: A shorter value of a Secret would be found in any text.
_SHORTEST_SECRET = 4
_UNOPENED = "its folder cannot be rendered"


async def from_files(
    tool: Tool, previewer: Previewer, names: Sequence[str], namespace: str
) -> list[Translation]:
    """Translate the files' objects, and those that they deploy from the same checkout."""
    estate, root = _estate_beside(names[0])
    for name in names:
        for obj in _own(tool, await read_path(previewer, name), namespace):
            if estate.objects.setdefault(place_of(obj), obj) != obj:
                raise CommandError(
                    f"{name}: {place_of(obj)} comes twice; name the folder of one cluster", 2
                )
    inside: dict[Place, str] = {}
    while root and (found := await _open_next(tool, estate, previewer, root, inside)):
        estate.objects |= {place_of(obj): obj for obj in found}
    translations = tool.translate_all(estate)
    for translation in translations:
        if (said := inside.get(translation.place, "")).startswith(_UNOPENED):
            translation.left.append(said)
        elif said:
            translation.notes.append(said)
        if translation.place.kind == "HelmRelease" and "${" in str(translation.spec):
            translation.notes.append("it has ${…}: check that against the variables of its parent")
    return translations


def _estate_beside(name: str) -> tuple[Estate, Path | None]:
    root = checkouts.root_of(folder_at(name) or Path(name).parent)
    if not root:
        return Estate(), None
    origin = next(filter(repository_of, checkouts.remotes_of(root)), "")
    return Estate({}, origin, *checkouts.tags_and_branches(root)), root


async def _open_next(
    tool: Tool, estate: Estate, previewer: Previewer, root: Path, inside: dict[Place, str]
) -> list[Json]:
    """Render the folders that have not been looked into, and return the tool's objects in them.

    No Secret is read, so a variable from one stays as it is written.
    """
    blank, remotes = checkouts.checkout_at(root), checkouts.remotes_of(root)

    async def opened(translation: Translation) -> list[Json]:
        component, place = translation.component or {}, translation.place
        checkout = blank.of_components([component], remotes, strictly=True)
        if (
            place.kind == "HelmRelease"
            or not checkout.sources
            or not _is_all_local(component, root)
        ):
            return []
        inside[place] = ""
        try:
            side = await previewer.view(checkout, offline=True).first_render(
                component, lenient=True
            )
            objects = list(side.checked().objects.values())
        except (ComponentError, Retriable, KubeError) as error:
            is_ours = "decryption" in component["spec"] or isinstance(error, Retriable)
            inside[place] = f"{'its folder was not looked into' if is_ours else _UNOPENED}: {error}"
            return []
        found = list(_own(tool, objects, side.content.namespace))
        if any(obj["kind"] in tool.kinds for obj in found):
            inside[place] = (
                f"its folder has objects for {tool.name}; replace them with their Components, "
                "which have this cluster's patches in them, and so belong in no shared base"
            )
        return found

    due = [
        t
        for t in tool.translate_all(estate)
        if t.component and not t.is_set and t.place not in inside
    ]
    return [obj for found in await gather_limited(due, opened) for obj in found]


def _is_all_local(component: Json, root: Path) -> bool:
    """Tell whether a render takes nothing from the network, which an import must not need."""
    spec = component["spec"]
    chart = root / spec.get("path", "") / "Chart.yaml"
    has_dependencies = chart.is_file() and b"dependencies" in chart.read_bytes()
    has_remote_values = any("git" in file for file in spec.get("valuesFiles", ()))
    return "git" in spec["sourceRef"] and not has_dependencies and not has_remote_values


def _own(tool: Tool, objects: Iterable[Json], namespace: str) -> Iterator[Json]:
    for obj in filter(tool.is_own, objects):
        metadata = obj["metadata"]
        place = {
            "name": str(metadata.get("name")),
            "namespace": metadata.get("namespace") or namespace,
        }
        yield obj | {"metadata": metadata | place}


async def from_cluster(
    tool: Tool, session: Session, components: Resource | None
) -> tuple[Estate, dict[str, Resource]]:
    """Read the tool's objects of all namespaces. Returns them, and the resource of each kind."""
    served, _ = await session.discovery.everything()
    resources = {
        resource.kind: resource
        for resource in preferred(served)
        if resource.group
        and tool.is_own({"apiVersion": resource.api_version, "kind": resource.kind})
    }
    estate = Estate()

    async def add(resource: Resource, labels: str = "") -> None:
        header = {"apiVersion": resource.api_version, "kind": resource.kind}
        try:
            listed = [obj async for obj in session.client.items(resource, Selection(None, labels))]
        except Forbidden:
            own = Selection(session.default_namespace, labels)
            listed = [obj async for obj in session.client.items(resource, own)]
        estate.objects |= {
            place_of(obj | header): obj | header for obj in listed if tool.is_own(obj | header)
        }

    await gather_limited(list(resources.values()), add)
    if "Application" in resources:
        try:
            await add(SECRETS, SECRET_TYPE)
        except Forbidden:
            session.warn("you may not list Secrets, so no Component names a repository's login")
    with contextlib.suppress(Forbidden):
        if components:
            async for obj in session.client.items(components, Selection(metadata_only=True)):
                estate.components[key_of(obj)] = annotations_of(obj).get(TAKEN_OVER, "")
    return estate, resources


async def may_hold_secrets(translation: Translation, estate: Estate, session: Session) -> bool:
    """Tell whether Flux may have substituted or decrypted the values of Secrets into an object."""
    parent = parent_of(translation.obj, estate)
    if not (component := translation.component) or not parent or parent["kind"] != "Kustomization":
        return False
    references = (parent["spec"].get("postBuild") or {}).get("substituteFrom") or ()
    has_values = bool(translation.spec.get("values") or component["spec"].get("postBuild"))
    may_have = has_values and "decryption" in parent["spec"]
    texts = list(_texts(component["spec"]))
    for name in (reference["name"] for reference in references if reference["kind"] == "Secret"):
        try:
            secret = await session.client.find(SECRETS, Key(key_of(parent).namespace, name)) or {}
        except Forbidden:
            may_have = True
            continue
        values = (
            base64.b64decode(v).decode(errors="replace").strip()
            for v in (secret.get("data") or {}).values()
        )
        may_have |= any(v in text for v in values if len(v) >= _SHORTEST_SECRET for text in texts)
    return may_have


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    else:
        yield str(value)
