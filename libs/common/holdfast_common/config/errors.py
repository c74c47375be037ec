"""How a configuration is refused."""

import difflib
from collections.abc import Iterable


class ConfigError(Exception):
    """The configuration cannot work. One line per problem; a service exits with status 2."""


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    return by_lower_case[matches[0]] if matches else None


def suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return the tail of a message about an unknown name, which suggests the nearest one."""
    match = nearest(name, candidates)
    return f"; the nearest valid name is {match}" if match else ""
