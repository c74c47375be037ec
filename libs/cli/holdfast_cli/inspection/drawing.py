"""An explanation as text, JSON, Mermaid or Graphviz."""

import json
import re
from collections.abc import Iterator

from holdfast_cli.inspection.explanation import Hold, Node
from holdfast_common.kube.objects import Json


def as_text(root: Node) -> str:
    lines = [_title(root), *_branches(root, "")]
    if not root.holds:
        lines.append("Nothing holds it.")
    if commands := [each.delete_command() for each in root.to_delete()]:
        lines += ["", "To free it, re-point or delete:", *(f"  {each}" for each in commands)]
    if foreign := [hold.finalizer for hold in root.holds if not (hold.service or hold.contents)]:
        lines += ["", f"Other controllers have to remove: {', '.join(foreign)}"]
    return "\n".join(lines)


def as_json(root: Node) -> str:
    to_delete = [_identity(each) | {"command": each.delete_command()} for each in root.to_delete()]
    return json.dumps({**_tree(root), "toDelete": to_delete}, indent=2)


def as_mermaid(root: Node) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r"[^\w ./:'-]", lambda match: f"#{ord(match[0])};", text) + '"'

    names, edges = _graph(root)
    lines = [f"    {name}[{quoted(label)}]" for name, label in names]
    lines += [f"    {source} -->|{quoted(label)}| {target}" for source, label, target in edges]
    return "\n".join(["flowchart RL", *lines])


def as_dot(root: Node) -> str:
    names, edges = _graph(root)
    lines = [f"  {name} [label={json.dumps(label, ensure_ascii=False)}];" for name, label in names]
    lines += [f"  {a} -> {b} [label={json.dumps(label)}];" for a, label, b in edges]
    return "\n".join(["digraph why {", "  rankdir=RL;", "  node [shape=box];", *lines, "}"])


def _title(node: Node) -> str:
    since = node.terminating_since
    return f"{node.label} (terminating since {since})" if since else node.label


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
        children = [*item.details, *item.holds]
    elif isinstance(item, Hold):
        children = [*item.holders]
    for at, child in enumerate(children, 1):
        last = at == len(children)
        if isinstance(child, Node):
            relation = "contains" if isinstance(item, Hold) and item.contents else "used by"
            text = f"{relation} {_title(child)}"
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
            "holders": [_tree(each) for each in hold.holders],
        }
        for hold in node.holds
    ]
    return {
        **_identity(node),
        "terminatingSince": node.terminating_since,
        "details": node.details,
        "finalizers": finalizers,
    }


def _graph(root: Node) -> tuple[list[tuple[str, str]], list[tuple[str, str, str]]]:
    """Names with their labels, and edges from each holder to what it holds."""
    boxes: dict[tuple[str, str], tuple[str, str]] = {}
    edges = []

    def box(identity: tuple[str, str], label: str) -> str:
        return boxes.setdefault(identity, (f"n{len(boxes)}", label))[0]

    def visit(node: Node) -> str:
        name = box((node.resource, node.label), _title(node))
        for hold in node.holds:
            label = hold.finalizer if hold.present else "not protected"
            edges.extend([(visit(each), label, name) for each in hold.holders])
            if not hold.holders:
                edges.append((box((name, hold.finalizer), hold.note), label, name))
        return name

    visit(root)
    return list(boxes.values()), edges
