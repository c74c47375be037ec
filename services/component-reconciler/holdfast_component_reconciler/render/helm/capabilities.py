"""Which of a cluster's APIs a chart asks about, as far as its text tells.

Only a change to those is a reason to render it again. Otherwise installing any CRD would give
every chart in the cluster new random values.
"""

import re
from collections.abc import Collection, Iterable, Iterator

from holdfast_common.kube.objects import Json

EVERY_API = "*"
_USE = re.compile(r"\.APIVersions\b")
_LITERAL_USE = re.compile(
    r"""\.APIVersions\.Has\s+["`]([^"`]+)["`]|\bhas\s+"([^"]+)"\s+[\w$.]*\.APIVersions\b"""
)
_WHOLE_USE = re.compile(
    r"\b(?:range|len|join|to[A-Z]\w+)\s[^|(){}]{0,200}\.APIVersions\b(?!\.Has)"
    r"|\.APIVersions\s*\|\s*(?:len|join|to[A-Z])"
    r"|(?:\{\{-?|=)\s*[\w$.]{0,200}\.APIVersions\s*-?\}\}"
)
# Matches a group with a version, unless it only heads a manifest; or a group alone, for `printf`.
_MENTION = re.compile(
    r"(?<![\w.-])(?<!\napiVersion: )[a-z][a-z0-9.-]{0,252}/v\d\w*"
    r'|(?:(?<=")|(?<=: ))[a-z][a-z0-9-]{0,62}\.[a-z0-9.-]{1,190}(?="|/%s|\n|$)'
)


def asked_apis(text: str) -> list[str]:
    """List the groups, group versions and kinds that the text asks about, or only EVERY_API."""
    if _WHOLE_USE.search(text):
        return [EVERY_API]
    literals = [first or second for first, second in _LITERAL_USE.findall(text)]
    computed = len(literals) < len(_USE.findall(text))
    return sorted({*literals, *(_MENTION.findall(f"\n{text}") if computed else ())})


def among(apis: Iterable[str], asked: Collection[str]) -> list[str]:
    """Return those of the served `apis` that were asked about."""
    wanted = set(asked)

    def is_asked(api: str) -> bool:
        parts = api.split("/")
        return any("/".join(parts[: end + 1]) in wanted for end in range(len(parts)))

    return [api for api in apis if EVERY_API in wanted or is_asked(api)]


def served_by(crd: Json) -> Iterator[str]:
    """Yield the APIs that a CRD adds, in the form that `Capabilities.APIVersions` has."""
    match crd:
        case {"spec": {"group": group, "names": {"kind": kind}, "versions": [*versions]}}:
            for version in versions:
                if isinstance(version, dict) and version.get("served"):
                    yield f"{group}/{version.get('name')}"
                    yield f"{group}/{version.get('name')}/{kind}"
