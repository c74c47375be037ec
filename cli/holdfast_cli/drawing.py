"""An explanation as text, JSON, Mermaid or Graphviz."""

import collections
import json
import re
from collections.abc import Iterator

import msgspec

from holdfast_common.kube.objects import Json
from holdfast_inspect.advice import advise, caution, kubectl
from holdfast_inspect.holds import Hold, Node

_MOST_ADVISED = 10


def as_text(root: Node) -> str:
    lines, advice = [_title(root), *_branches(root, "")], advise(root)
    if not root.holds and root.kind != "ComponentSet":  # a set's details say what it waits for
        lines.append("Nothing holds it.")
    first = advice.to_delete[:_MOST_ADVISED]
    sections = (
        (
            "To free it, re-point or delete:",
            [
                _commented(kubectl("delete", node, *root.cluster_flags), caution(node))
                for node in first
            ],
            len(advice.to_delete),
        ),
        ("It waits for:", advice.to_await, len(advice.to_await)),
        (
            "To force it:",
            [_commented(*override) for override in advice.overrides],
            len(advice.overrides),
        ),
    )
    for heading, items, count in sections:
        if items:
            lines += ["", heading, *(f"  {item}" for item in items[:_MOST_ADVISED])]
        if count > _MOST_ADVISED:
            lines.append(f"  # and {count - _MOST_ADVISED} more, which -o json lists")
    if foreign := advice.foreign:
        more = f" and {len(foreign) - _MOST_ADVISED} more" if len(foreign) > _MOST_ADVISED else ""
        lines += [
            "",
            f"Other controllers have to remove: {', '.join(foreign[:_MOST_ADVISED])}{more}",
        ]
    return "\n".join(lines)


def as_json(root: Node) -> str:
    advice = advise(root)
    to_delete = [
        _identity(node)
        | {"command": kubectl("delete", node, *root.cluster_flags), "caution": caution(node)}
        for node in advice.to_delete
    ]
    more = {
        "toAwait": advice.to_await,
        "toForce": [{"command": command, "caution": why} for command, why in advice.overrides],
    }
    # msgspec does the indenting, because json's own is ten times slower.
    return msgspec.json.format(json.dumps({**_tree(root), "toDelete": to_delete, **more}), indent=2)


def as_mermaid(root: Node) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r"[^\w ./:'-]", lambda match: f"#{ord(match[0])};", text) + '"'

    names, edges = graph_of(root)
    lines = [f"    {name}[{quoted(label)}]" for name, label in names]
    lines += [f"    {source} -->|{quoted(label)}| {target}" for source, label, target in edges]
    return "\n".join(["flowchart RL", *lines])


def as_dot(root: Node) -> str:
    names, edges = graph_of(root)
    lines = [f"  {name} [label={json.dumps(label, ensure_ascii=False)}];" for name, label in names]
    lines += [f"  {a} -> {b} [label={json.dumps(label)}];" for a, label, b in edges]
    return "\n".join(["digraph why {", "  rankdir=RL;", "  node [shape=box];", *lines, "}"])


def _title(node: Node) -> str:
    since = node.terminating_since
    return f"{node.label} (terminating since {since})" if since else node.label


def _commented(command: str, comment: str) -> str:
    return f"{command}    # {comment}" if comment else command


def _rest(hold: Hold) -> list[str]:
    """Return a line on the holders that were not looked into, if there are any."""
    kinds = collections.Counter(node.kind for node in hold.holders[hold.explained :])
    counted = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    return [f"and {kinds.total()} more: {counted}"] if kinds else []


def _describe(hold: Hold) -> str:
    text = f"finalizer {hold.finalizer}" if hold.present else f"no finalizer {hold.finalizer}"
    return (
        text
        + (f" ({hold.service})" if hold.service else "")
        + (f": {hold.note}" if hold.note else "")
    )


def _branches(item: Node | Hold | str, indent: str) -> Iterator[str]:
    children: list[Node | Hold | str] = []
    if isinstance(item, Node):
        blocking = [hold for hold in item.holds if hold.holders]
        children = [*blocking, *item.details, *(hold for hold in item.holds if not hold.holders)]
    elif isinstance(item, Hold):
        children = [*item.holders[: item.explained], *_rest(item)]
    for at, child in enumerate(children, 1):
        last = at == len(children)
        if isinstance(child, Node):
            text = f"{child.relation} {_title(child)}"
        else:
            text = child if isinstance(child, str) else _describe(child)
        yield f"{indent}{'└── ' if last else '├── '}{text}"
        yield from _branches(child, indent + ("    " if last else "│   "))


def _identity(node: Node) -> Json:
    return {name: getattr(node, name) for name in ("kind", "resource", "namespace", "name")}


def _tree(node: Node) -> Json:
    finalizers = [
        {
            "name": hold.finalizer,
            "service": hold.service,
            "present": hold.present,
            "note": hold.note,
            "holders": [_tree(holder) for holder in hold.holders],
        }
        for hold in node.holds
    ]
    return {
        **_identity(node),
        "terminatingSince": node.terminating_since,
        "relation": node.relation,
        "details": node.details,
        "finalizers": finalizers,
    }


def graph_of(root: Node) -> tuple[list[tuple[str, str]], list[tuple[str, str, str]]]:
    """Return the boxes' names and labels, and the edges from each holder to what it holds."""
    boxes: dict[tuple[str, str], tuple[str, str]] = {}
    edges = []

    def box(identity: tuple[str, str], label: str) -> str:
        return boxes.setdefault(identity, (f"n{len(boxes)}", label))[0]

    def visit(node: Node) -> str:
        name = box((node.resource, node.label), _title(node))
        for hold in node.holds:
            label = hold.finalizer if hold.present else "not protected"
            edges.extend(
                [(visit(holder), label, name) for holder in hold.holders[: hold.explained]]
            )
            edges.extend((box((name, label), line), label, name) for line in _rest(hold))
            if not hold.holders:
                edges.append((box((name, hold.finalizer), hold.note), label, name))
        return name

    visit(root)
    return list(boxes.values()), edges
