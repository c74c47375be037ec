"""Label selectors, and their text form, such as `shard in (a, b), !canary`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

_REQUIREMENT = re.compile(
    r"""\s*(?: !\s*(?P<absent>[\w./-]+)
      | (?P<key>[\w./-]+) (?: \s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)
                            | \s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]+)\) )? )
    \s*(?:,(?!\s*$)|$)""",
    re.VERBOSE | re.ASCII,
)


@dataclass(frozen=True)
class Selector:
    """A parsed label selector."""

    #: Each is a key, the values that count (none for any), and whether they must be there.
    requirements: tuple[tuple[str, tuple[str, ...], bool], ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a selector's text form. Raises ValueError."""
        found, at = set(), 0
        while text[at:].strip():
            if not (match := _REQUIREMENT.match(text, at)):
                raise ValueError(f"{text!r} is not a label selector such as shard=a or !shard")
            listed = match["value"] if match["sign"] else match["values"]
            values = () if listed is None else sorted(part.strip() for part in listed.split(","))
            wanted = not (match["absent"] or match["sign"] == "!=" or match["word"] == "notin")
            found.add((match["absent"] or match["key"], tuple(values), wanted))
            at = match.end()
        return cls(tuple(sorted(found)))

    def __str__(self) -> str:
        return ",".join(
            f"{key} {'in' if wanted else 'notin'} ({','.join(values)})"
            if values
            else f"{'' if wanted else '!'}{key}"
            for key, values, wanted in self.requirements
        )

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(
            (labels.get(key) in values if values else key in labels) == wanted
            for key, values, wanted in self.requirements
        )
