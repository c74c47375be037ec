"""Protection: the rules, what holds an object, and what is unused."""

import re
import shlex
from typing import NamedTuple

from aiohttp import web

from holdfast_cli.console.visit import Visit
from holdfast_cli.drawing import graph_of
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import key_of
from holdfast_inspect.advice import advise, caution, kubectl
from holdfast_inspect.errors import BadQuestion
from holdfast_inspect.explanation import Explainer
from holdfast_inspect.findings import OK, about_rule_object
from holdfast_inspect.holds import Node
from holdfast_inspect.kinds import find_object
from holdfast_inspect.rules import rule_objects
from holdfast_inspect.unused import caveat_of, find_unused

_KINDS = "secrets", "configmaps", "persistentvolumeclaims", "serviceaccounts", "storageclasses"
_WIDTH, _HEIGHT, _ACROSS, _DOWN = 280, 58, 90, 16


class Box(NamedTuple):
    """An object in the graph, at its upper left corner."""

    label: str
    x: int
    y: int


class Graph(NamedTuple):
    """The object on the left, and what holds it in columns to its right."""

    boxes: list[Box]
    #: An SVG path from each holder to what it holds, with the finalizer.
    arrows: list[tuple[str, str]]
    width: int
    height: int


def lay_out(root: Node) -> Graph:
    names, edges = graph_of(root)
    labels, boxes, rows = dict(names), dict[str, Box](), [0]

    def place(name: str, column: int) -> None:
        boxes[name] = Box(labels[name], column * (_WIDTH + _ACROSS), rows[0] * (_HEIGHT + _DOWN))
        before = len(boxes)
        for holder, _, held in edges:
            if held == name and holder not in boxes:
                place(holder, column + 1)
        rows[0] += len(boxes) == before

    place(names[0][0], 0)

    def path(start: Box, end: Box) -> str:
        y, to_y, bend = start.y + _HEIGHT // 2, end.y + _HEIGHT // 2, start.x - _ACROSS // 2
        return f"M{start.x} {y}C{bend} {y} {bend} {to_y} {end.x + _WIDTH + 8} {to_y}"

    arrows = [(path(boxes[holder], boxes[held]), label) for holder, label, held in edges]
    placed = list(boxes.values())
    return Graph(
        placed, arrows, max(b.x for b in placed) + _WIDTH, max(b.y for b in placed) + _HEIGHT
    )


async def show(visit: Visit) -> web.Response:
    visit.console.checkup.want()
    try:
        rules = [
            {
                "name": key_of(obj).name,
                "spec": obj.get("spec") or {},
                "works": found.severity == OK,
                "message": found.message,
            }
            for obj in await rule_objects(visit.session())
            if (found := about_rule_object(obj))
        ]
    except Forbidden:
        rules = None
    return visit.show("protection", rules=rules, kinds=_KINDS)


async def show_why(visit: Visit) -> web.Response:
    """The object may be `KIND/NAME`, or `Kind namespace/name` as messages write it."""
    parts = re.split(r"[\s/]+", visit.text("object"))
    if len(parts) not in (2, 3) or not all(parts):
        raise BadQuestion("name one object as KIND/NAME, such as secret/db")
    session = await visit.installed(parts[1] if len(parts) == 3 else visit.text("namespace"))
    resource, obj = await find_object(session, parts[0], parts[-1])
    root = await Explainer(session).explain(resource, obj)
    advice, key = advise(root), key_of(obj)
    return visit.show(
        "why",
        root=root,
        graph=lay_out(root),
        advice=advice,
        to_delete=[
            (kubectl("delete", node, *root.cluster_flags), caution(node))
            for node in advice.to_delete[:10]
        ],
        command=session.why_command(resource, key._replace(namespace=key.namespace or "default")),
    )


async def show_unused(visit: Visit) -> web.Response:
    session, kind = await visit.installed(visit.text("namespace")), visit.text("kind") or _KINDS[0]
    found = await find_unused(session, kind, everywhere=not session.namespace)
    rows = [
        (key_of(obj), obj["metadata"]["creationTimestamp"], caveat_of(obj)) for obj in found.objects
    ]
    visit.warnings += (f"not seen, so these may be in use: {gap}" for gap in found.unseen)
    where = ["-n", session.namespace] if session.namespace else ["-A"]
    command = shlex.join(["holdfast", "unused", kind, *where, *session.cluster_flags])
    return visit.show("unused", found=found, paged=visit.paged(rows), kinds=_KINDS, command=command)
