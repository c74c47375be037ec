"""Showing a Component's progress until it has reached a goal, or will not."""

import asyncio
import contextlib
import time

from rich.text import Text

from holdfast_cli.components import Components
from holdfast_cli.errors import CommandError
from holdfast_cli.outcomes import Goal, Outcome, outcome_of
from holdfast_cli.terminal import plain_console, printable
from holdfast_common.kube.objects import Json, key_of
from holdfast_component_reconciler.facade import next_steps, read_status
from holdfast_inspect.currency import is_current

_EVERY = 0.25
#: Upstream's CRD drops the field that repeats a request. There, a verdict counts after this long.
_ECHO_GRACE = 10.0
UNSEEN = "waiting for component-reconciler to take it up; `holdfast doctor` checks that it runs"
_STYLES = {"Ready": "green", "Error": "red"}


async def follow(
    components: Components, obj: Json, goal: Goal, patience: float, *, changed: bool = True
) -> None:
    """Show the Component's progress, and raise CommandError unless it reaches the goal.

    With `changed`, `obj` has just been written. Without patience, a change is not followed, and an
    unchanged Component is judged as it is.
    """
    if changed and not patience:
        return
    before = read_status(obj) if changed else None
    echoes = not await components.have_older_crd()
    console, told, live = plain_console(), UNSEEN, obj
    began = undecided_at = time.monotonic()
    outcome = None
    with console.status(told) as display, contextlib.suppress(TimeoutError):
        async with asyncio.timeout(patience):
            while True:
                now, status = time.monotonic(), read_status(live)
                expects_echo = echoes or (goal.latest and now - began < _ECHO_GRACE)
                current = is_current(live, expects_echo=expects_echo, before=before)
                if current and told != (line := f"{status.state}: {status.ready.message}"):
                    console.print(printable(told := line), style=_STYLES.get(status.state))
                if not (outcome := outcome_of(goal, live) if current else None):
                    undecided_at = now
                elif now - undecided_at >= outcome.grace:
                    break
                display.update(Text(_progress(live) if current else UNSEEN))
                await asyncio.sleep(_EVERY)
                live = await components.again(obj)
    aim = "suspended" if goal.suspended else "Ready"
    late = Outcome(f"is not {aim} after {patience:g}s (--timeout): {told}")
    _conclude(components, live, outcome or late)


def _conclude(components: Components, live: Json, outcome: Outcome) -> None:
    key, session = key_of(live), components.session
    steps = next_steps(live, lambda verb: session.command(verb, key))
    if outcome.failure:
        why = [] if steps else [f"for more, run: {session.why_command(components.resource, key)}"]
        raise CommandError("\n  ".join([f"Component {key} {outcome.failure}", *steps, *why]))
    for step in steps:
        print(printable(step))


def _progress(live: Json) -> str:
    items = live["status"].get("inventory") or ()
    ready = sum(item.get("phase") in ("Ready", "Completed") for item in items)
    return f"{ready} of {len(items)} objects are ready" if items else "fetching and rendering"
