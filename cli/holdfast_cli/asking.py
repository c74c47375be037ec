"""Asking the user before something is done that cannot be undone."""

import sys

from holdfast_cli.errors import CommandError


def ask(question: str, *, refusal: str, agreeing: str = "--yes") -> None:
    """Ask a question, and raise a CommandError that begins with `refusal` unless it is yes.

    Call it outside an event loop, since one would hold back Ctrl-C.
    """
    if not sys.stdin or not sys.stdin.isatty():
        raise CommandError(f"{refusal}: there is no terminal to ask on; add {agreeing}", 2)
    sys.stdout.flush()
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError(refusal)
