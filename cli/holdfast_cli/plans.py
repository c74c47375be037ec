"""The changes to a tree of Components as text, JSON or Markdown, deletions and data first."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from holdfast_cli.terminal import one_line, printable
from holdfast_component_reconciler.engine_facade import BEING_DELETED, ComponentDiff, ShownChange

#: GitHub takes 65,536 characters in a comment, and the others more.
_LONGEST_COMMENT = 60_000
_LONGEST_LINE = 600
_LEAVING = "prune", "recreate", "retain", "orphan"


def urgency_of(change: ShownChange) -> int:
    """Rank a change: lost data, deletions, what stays behind, and then the rest."""
    if change.verb in ("prune", "recreate"):
        return 0 if change.data else 1
    return 4 if change.verb not in _LEAVING else 2 if change.data else 3


def _ordered(diffs: Sequence[ComponentDiff]) -> list[ComponentDiff]:
    return sorted(diffs, key=lambda diff: min(map(urgency_of, diff.changes), default=5))


def _leaving(diffs: Sequence[ComponentDiff]) -> list[tuple[ComponentDiff, ShownChange]]:
    pairs = [(diff, change) for diff in diffs for change in diff.changes if change.verb in _LEAVING]
    return sorted(pairs, key=lambda pair: urgency_of(pair[1]))


def has_changes(diff: ComponentDiff) -> bool:
    return bool(diff.changes) or BEING_DELETED in diff.notes


def summary(diffs: Sequence[ComponentDiff]) -> str:
    failed, changed = (
        sum(bool(d.error) for d in diffs),
        sum(has_changes(d) and not d.error for d in diffs),
    )
    same = len(diffs) - failed - changed
    return f"Components: {same} unchanged, {changed} with changes, {failed} failed"


def _lines(diff: ComponentDiff, changes: Sequence[ShownChange]) -> list[str]:
    return [*(f"# {note}" for note in diff.notes), *(line for c in changes for line in c.lines)]


def as_text(diffs: Sequence[ComponentDiff], *, ordered: bool) -> str:
    lines = []
    if ordered and (leaving := _leaving(diffs)):
        lines.append("## Deletions and data")
        lines += (f"# {diff.title}: {one_line(change.title)}" for diff, change in leaving)
    for diff in _ordered(diffs) if ordered else diffs:
        if BEING_DELETED in diff.notes:
            lines.append(f"## {diff.title} {BEING_DELETED}")
        elif diff.changes:
            resumed = ", once it is resumed" if diff.suspended else ""
            lines.append(f"## {diff.title} at {diff.revision}{resumed}")
            lines += _lines(diff, sorted(diff.changes, key=urgency_of) if ordered else diff.changes)
    return printable("".join(f"{line}\n" for line in lines))


def as_json(diffs: Sequence[ComponentDiff], compared_with: str) -> str:
    components = [
        diff.key._asdict()
        | {"parent": diff.parent and str(diff.parent), "revision": diff.revision}
        | {"suspended": diff.suspended, "error": diff.error, "notes": diff.notes}
        | {"changes": list(map(_as_json, sorted(diff.changes, key=urgency_of)))}
        for diff in _ordered(diffs)
    ]
    return json.dumps({"comparedWith": compared_with, "components": components}, indent=2) + "\n"


def _as_json(change: ShownChange) -> dict[str, object]:
    about = {"action": change.verb, **change.id._asdict(), "data": change.data, "note": change.note}
    return about | {"diff": "\n".join(change.diff)}


def as_markdown(diffs: Sequence[ComponentDiff], compared_with: str) -> str:
    """Write a comment. All text from manifests is code, so it makes no link, mention or markup."""
    verbs = Counter(change.verb for diff in diffs for change in diff.changes)
    counts = ", ".join(
        f"{verbs[verb]} to {verb}" for verb in (*_LEAVING, "change", "create") if verbs[verb]
    )
    parts = [
        f"### Holdfast: {counts or 'no changes'}\n\n"
        f"{summary(diffs)}. Compared with {_code(compared_with)}.\n"
    ]
    size, left_out = len(parts[0]), 0
    for part in _parts(diffs):
        if size + len(part) > _LONGEST_COMMENT:
            left_out += 1
        else:
            parts.append(part)
            size += len(part)
    if left_out:
        parts.append(f"\n**{left_out} entries do not fit into a comment.** `-o text` shows all.\n")
    return "".join(parts)


def _parts(diffs: Sequence[ComponentDiff]) -> Iterator[str]:
    """Yield pieces that are whole by themselves, the most important first."""
    leaving = [
        f"{'**Data:** ' * change.data}{_code(change.title)} in {_code(str(diff.key))}"
        for diff, change in _leaving(diffs)
    ]
    failed = [f"{_code(str(diff.key))}: {_code(diff.error)}" for diff in diffs if diff.error]
    notes = [f"{_code(str(diff.key))}: {_code(note)}" for diff in diffs for note in diff.notes]
    changed = [diff for diff in _ordered(diffs) if diff.changes]
    counted = [
        f"{_code(str(diff.key))}: {len(diff.changes)}{', once it is resumed' * diff.suspended}"
        for diff in changed
    ]
    sections = {
        "Deletions and data": leaving,
        "Failed": failed,
        "Changed objects": counted,
        "Notes": notes,
    }
    for title, entries in sections.items():
        for at, entry in enumerate(entries):
            yield f"\n#### {title}\n\n" * (not at) + f"- {entry}\n"
    for diff in changed:
        lines = [line for change in sorted(diff.changes, key=urgency_of) for line in change.lines]
        text = printable("\n".join(lines))
        fence = _fence(text, 3)
        details = f"<details><summary>Diff</summary>\n\n{fence}diff\n{text}\n{fence}\n\n</details>"
        yield f"\n{_code(str(diff.key))}\n\n{details}\n"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = one_line(text)
    text = text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"
    return f"{(fence := _fence(text, 1))} {text} {fence}"
