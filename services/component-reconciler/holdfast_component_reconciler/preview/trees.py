"""The changes to Components and to those nested in them, through all levels."""

import contextlib
import functools
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from holdfast_common import Key, KubeError
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.objects import LAST_APPLIED, Json, key_of
from holdfast_component_reconciler.api.inventory import CHILDREN, COMPONENT, COMPONENT_SET, Id
from holdfast_component_reconciler.errors import ComponentError, Retriable, join_truncated
from holdfast_component_reconciler.preview.comparison import ShownChange
from holdfast_component_reconciler.preview.previewer import Previewer
from holdfast_component_reconciler.preview.renders import Side, compare_renders
from holdfast_component_reconciler.preview.sets import SetSide, compare_members
from holdfast_component_reconciler.redaction.redactor import Redactor

_FAILURES = ComponentError, Retriable, KubeError
_MOST_COMPONENTS = 5000
_DROPPING = "prune", "retain", "orphan"
_HANDED_OVER = "it is handed over to Component {}"
_SET = "set/"
BEING_DELETED = "is being deleted, and its inventory with it"


@dataclass
class ComponentDiff:
    """What would change for one Component or set, or why that cannot be told."""

    #: The name of a set begins with `set/`.
    key: Key
    parent: Key | None = None
    revision: str = ""
    changes: list[ShownChange] = field(default_factory=list)
    error: str = ""
    notes: list[str] = field(default_factory=list)
    suspended: bool = False
    #: The checkout stands for one of its sources.
    local: bool = False
    #: What it renders, unless that has failed.
    side: Side | None = field(default=None, repr=False)
    #: The same for a set.
    members: dict[Id, Json] | None = field(default=None, repr=False)

    @property
    def title(self) -> str:
        name = self.key.name.removeprefix(_SET)
        return f"Component{'Set' * (name != self.key.name)} {self.key._replace(name=name)}"


Tree = dict[Key, ComponentDiff]
Visit = Callable[[Json, ComponentDiff], Awaitable[Side | None]]


Expand = Callable[[Json], Awaitable[SetSide]]


def place_in_tree(obj: Json) -> Key:
    key = key_of(obj)
    return key._replace(name=_SET + key.name) if obj.get("kind") == COMPONENT_SET[1] else key


async def walk(
    previewer: Previewer, roots: Sequence[Json], visit: Visit, expand: Expand, *, deep: bool
) -> Tree:
    """Visit Components level by level. One that fails hides only those nested in it."""
    tree: Tree = {}
    level: list[tuple[Json, Key | None]] = [(obj, None) for obj in roots]
    claimed, failed = set[Key](), list[tuple[Json, Key | None]]()

    async def tried(given: tuple[Json, Key | None]) -> ComponentDiff:
        obj, parent = given
        found = ComponentDiff(place_in_tree(obj), parent)
        try:
            if found.key != key_of(obj):
                made = await expand(obj)
                found.members, found.revision, found.local = made.members, made.revision, made.local
                found.suspended = bool(obj["spec"].get("suspend"))
                found.notes += made.notes
            elif side := await visit(obj, found):
                found.side, found.revision = side.checked(), side.revision
                found.suspended = side.component.spec.suspend
                found.local = previewer.is_local(side.component)
                found.notes += (*side.notes, *previewer.doubts_about(side.component))
                previewer.secrets |= side.content.secret_values()
        except _FAILURES as error:
            found.error = Redactor(previewer.secrets)(str(error))
        return found

    while level:
        if len(tree) + len(level) > _MOST_COMPONENTS:
            raise ComponentError(
                f"the tree has more than the limit of {_MOST_COMPONENTS} Components"
            )
        visited = await gather_limited(level, tried)
        tree |= {found.key: found for found in visited}
        failed += (given for given, found in zip(level, visited, strict=True) if found.error)
        coming: dict[Key, tuple[Json, Key | None]] = {}
        # What a Component deploys to another cluster is no input, and no child, of those here.
        here = [f for f in visited if deep and f.side and not f.side.component.spec.kube_config]
        supplied = [previewer.add_objects(f.side.objects.values()) for f in here if f.side]
        for found in (*here, *(f for f in visited if deep and f.members)):
            for child in _children(found):
                if (key := place_in_tree(child)) not in tree:
                    coming.setdefault(key, (child, found.key))
                elif key not in claimed and not tree[key].parent:
                    # A root that a Component deploys, perhaps itself, goes on with that spec.
                    claimed.add(key)
                    tree[key].parent = None if key in _lineage(found, tree) else found.key
                    if _differs(child, tree[key]):
                        coming[key] = child, tree[key].parent
        if any(supplied):  # a Secret or Blueprint that was missing may have come from another
            retried = {place_in_tree(obj): obj for obj, _ in failed}
            again = {
                key: (obj, tree[key].parent) for key, obj in retried.items() if key not in claimed
            }
            coming = again | coming
            failed = []
        level = list(coming.values())
    return tree


def _children(found: ComponentDiff) -> Iterator[Json]:
    objects = found.side.objects if found.side else found.members or {}
    return (body for id_, body in objects.items() if id_.type in CHILDREN)


def _differs(manifest: Json, found: ComponentDiff) -> bool:
    return not found.side or manifest.get("spec") != found.side.component.raw.get("spec")


def _lineage(found: ComponentDiff, tree: Tree) -> list[Key]:
    """List a Component and its ancestors."""
    keys = [found.key]
    while (parent := tree[keys[-1]].parent) and parent not in keys:
        keys.append(parent)
    return keys


async def against_cluster(
    previewer: Previewer, roots: Sequence[Json], *, deep: bool
) -> list[ComponentDiff]:
    """Compare with the live objects, by dry runs."""

    async def visit(given: Json, found: ComponentDiff) -> Side | None:
        obj = as_stored(given, await previewer.live(found.key))
        if "deletionTimestamp" in obj["metadata"]:
            found.notes.append(BEING_DELETED)
            return None
        diff = await previewer.diff(obj)
        found.changes, found.error = diff.changes, diff.refused
        contested[found.key] = diff.contested
        return diff.side

    contested: dict[Key, dict[Id, str]] = {}
    tree = await walk(previewer, roots, visit, previewer.expand, deep=deep)
    _settle_moves(tree, contested)
    for key, found in tree.items():
        if found.members is not None:
            live = await previewer.live_members(key._replace(name=key.name.removeprefix(_SET)))
            found.changes = compare_members(live.members, found.members, previewer.secrets)
    return list(tree.values())


def _settle_moves(tree: Tree, contested: dict[Key, dict[Id, str]]) -> None:
    """Show an object that one Component drops and another asks for as handed over.

    One that nobody drops is an error of the Component that asks.
    """
    dropped = {c.id for found in tree.values() for c in found.changes if c.verb in _DROPPING}
    heirs = {id_: key for key, asked in contested.items() for id_ in asked if id_ in dropped}
    for key, found in tree.items():
        refusals = {id_: why for id_, why in contested.get(key, {}).items() if id_ not in dropped}
        found.error = found.error or join_truncated(refusals.values(), "; ")
        found.changes = [
            replace(
                change,
                verb="orphan",
                note=_HANDED_OVER.format(heirs[change.id]),
                data=False,
                diff=(),
            )
            if change.verb in _DROPPING and change.id in heirs
            else change
            for change in found.changes
            if not refusals
        ]


async def against_store(
    previewer: Previewer, roots: Sequence[Json], *, deep: bool
) -> list[ComponentDiff]:
    """Compare with the revisions that run, which takes only the right to read."""

    async def stored(_: Json, found: ComponentDiff) -> Side | None:
        return await previewer.running(found.key)

    async def members(obj: Json) -> SetSide:
        return await previewer.live_members(key_of(obj))

    before = await walk(previewer.view(None), roots, stored, members, deep=deep)

    async def rendered(given: Json, found: ComponentDiff) -> Side:
        obj = as_stored(given, await previewer.live(found.key))
        return await previewer.next_render(
            obj, before[found.key].side if found.key in before else None
        )

    after = await walk(previewer, roots, rendered, previewer.expand, deep=deep)
    return _compared(before, after, previewer)


async def against_base(
    previewer: Previewer,
    roots: Sequence[Json],
    base: Previewer,
    base_roots: Sequence[Json],
    *,
    deep: bool,
) -> list[ComponentDiff]:
    """Compare with the renders of another commit. Only what reads other files is rendered twice."""

    async def rendered(obj: Json, _: ComponentDiff) -> Side:
        return await previewer.first_render(obj, lenient=True)

    expand = functools.partial(previewer.expand, lenient=True)
    after = await walk(previewer, roots, rendered, expand, deep=deep)

    async def rendered_before(obj: Json, found: ComponentDiff) -> Side:
        like = after[found.key].side if found.key in after else None
        return await base.first_render(obj, like, lenient=True)

    expand = functools.partial(base.expand, lenient=True)
    before = await walk(base, base_roots, rendered_before, expand, deep=deep)
    return _compared(before, after, previewer)


def _compared(before: Tree, after: Tree, previewer: Previewer) -> list[ComponentDiff]:
    heirs: dict[tuple[object, Id], Key] = {
        (found.side.content.kube_config, id_): key
        for key, found in after.items()
        if found.side
        for id_ in found.side.objects
    }
    results: Tree = {}
    gone = [found for key, found in before.items() if key not in after]
    for found in (*after.values(), *sorted(gone, key=lambda old: len(_lineage(old, before)))):
        old = before.get(key := found.key)
        if key not in after and not found.parent:
            found.notes.append("it has left the files of -f; this shows what deleting it would do")
        elif key not in after and not _is_pruned(found, results):
            continue
        results[key] = found
        if old and old.error and key in after and not found.error:
            found.notes.append(f"all of it is shown as new, since its old side fails: {old.error}")
        if found.members is not None:
            members = found.members if key in after else {}
            found.changes = compare_members((old and old.members) or {}, members, previewer.secrets)
        elif not found.error:
            side = old.side if old else None
            cluster = side and side.content.kube_config
            own = {
                id_: heir
                for id_ in (side.objects if side else ())
                if (heir := heirs.get((cluster, id_)))
            }
            new = found.side if key in after else None
            found.changes = compare_renders(side, new, own, previewer.data_kinds, previewer.secrets)
    return list(results.values())


def _is_pruned(old: ComponentDiff, results: Tree) -> bool:
    parent = results.get(old.parent) if old.parent else None
    changes = parent.changes if parent else ()
    return any(c.verb == "prune" and c.id == (*COMPONENT, *old.key) for c in changes)


def as_stored(given: Json, live: Json | None) -> Json:
    """Return the Component as it would be once `given` is applied."""
    if live is None or "uid" in given["metadata"]:
        return live or given
    metadata = live["metadata"]
    changed = {"generation": metadata["generation"] + (given.get("spec") != live.get("spec"))}
    applied = {}
    with contextlib.suppress(KeyError, TypeError, ValueError):
        applied = json.loads(metadata["annotations"][LAST_APPLIED])["metadata"]
    for name in ("labels", "annotations"):
        others = {
            k: v for k, v in metadata.get(name, {}).items() if k not in (applied.get(name) or ())
        }
        changed[name] = others | given["metadata"].get(name, {})
    return {**live, "metadata": metadata | changed, "spec": given.get("spec")}
