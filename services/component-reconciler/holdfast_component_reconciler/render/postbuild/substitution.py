"""postBuild's ${VARIABLE} substitution. It works value by value, so no variable adds a field."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.names import DISABLE_SUBSTITUTION
from holdfast_component_reconciler.api.other_tools import flux_marks
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.notes import Notes
from holdfast_component_reconciler.render.postbuild.field_types import (
    FieldTypes,
    Place,
    is_surely_text,
)
from holdfast_component_reconciler.render.postbuild.quoting import Quoting
from holdfast_component_reconciler.render.yaml.documents import (
    objects_in,
    plain_scalar,
    read_documents,
)

_DEEPEST = 16
_LONGEST = 4 << 20
_START = re.compile(r"\$\{(#?)(\w+)(\^\^?|,,?|:[-=?+]?|[-=?+]|##?|%%?|/[/#%]?)?", re.ASCII)
_NEEDS_QUOTES = re.compile(r"""\A[\s!"#%&'*,>@\[\]`{|}]|\A[-?:]\s|:(\s|\Z)|\s#|\s\Z|[\n\t]""")
_UNQUOTED = "the quotes around a variable's value were removed; to keep them, quote it once more"


class _Unset(ValueError):
    """A variable has neither a value nor a default."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(name)
        self.name = name
        #: What follows its `?`.
        self.message = message


class _Doubt(NamedTuple):
    """A result that YAML reads as something other than text, such as 8080, and was converted."""

    place: Place
    written: str
    text: str
    typed: object


class _Partial(dict[str, str]):
    """Variables of which a missing one stands for itself."""

    def __contains__(self, name: object) -> bool:
        return True

    def __missing__(self, name: str) -> str:
        return f"${{{name}}}"


def substitute(
    given: list[Rendered], variables: Mapping[str, str], notes: Notes, *, partial: bool = False
) -> list[Rendered]:
    """Substitute the variables in every object.

    A result stays text where the API wants text, and in a free-form field if it was quoted.
    """
    variables = _Partial(variables) if partial else variables
    expanded = [_expanded(rendered, variables) for rendered in given]
    if any(doubts for _, doubts in expanded):
        quoting = Quoting(notes.with_variables)
        types = FieldTypes(rendered.body for rendered, _ in expanded)
        for rendered, doubts in expanded:
            for doubt in doubts if _has_kind(rendered.body) else ():
                quoted = quoting.is_quoted(doubt.place, doubt.written)
                if isinstance(doubt.typed, str):
                    notes.warnings += [f"{rendered.origin}: {_UNQUOTED}"] if quoted else []
                elif _stays_text(rendered.body, doubt, types, quoted):
                    _put(rendered.body, doubt.place, doubt.text)
    return [
        found for rendered, _ in expanded for found in objects_in(rendered.body, rendered.origin)
    ]


def _put(holder: Any, place: Place, text: str) -> None:
    for step in place[:-1]:
        holder = holder[step]
    holder[place[-1]] = text


def _has_kind(body: Json) -> bool:
    return all(isinstance(body.get(field), str) for field in ("apiVersion", "kind"))


def _stays_text(body: Json, doubt: _Doubt, types: FieldTypes, quoted: bool) -> bool:
    if not doubt.text:  # in a field such as storageClassName, "" is not the same as unset
        return quoted and is_surely_text(body, doubt.place)
    wanted = types.wanted(body, doubt.place)
    if doubt.typed is None:
        return quoted and wanted != "other"
    return wanted == "text" or (wanted == "any" and quoted)


def _expanded(rendered: Rendered, variables: Mapping[str, str]) -> tuple[Rendered, list[_Doubt]]:
    ours = annotations_of(rendered.body).get(DISABLE_SUBSTITUTION) == "true"
    if ours or flux_marks(rendered.body).get("substitute") == "disabled":
        return rendered, []
    doubts: list[_Doubt] = []
    try:
        return Rendered(_walk(rendered.body, (), variables, doubts), rendered.origin), doubts
    except ValueError as error:
        subject = f"{rendered.body['kind']} {rendered.body['metadata'].get('name')}"
        raise ComponentError(
            f"{rendered.origin}: postBuild substitution in {subject}, {error}"
        ) from None


def _expand_at(place: Place, text: str, variables: Mapping[str, str]) -> str:
    """Expand one text. An error names only the field, since the text may be a Secret's."""
    try:
        return expand(text, variables)
    except ValueError as error:
        field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        why = _without_value(error, place) if isinstance(error, _Unset) else error
        raise ValueError(f"{field[1:] or 'a key'}: {why}") from None


def _without_value(unset: _Unset, place: Place) -> str:
    """In a Secret's text, what looks like a variable may be a part of a password."""
    is_secret = place[:1] == ("stringData",)
    name = (
        f"the variable {unset.name[:100]}"
        if unset.name.isupper() or not is_secret
        else "a variable"
    )
    message = f" ({unset.message[:200]})" if unset.message and not is_secret else ""
    return (
        f"{name} has no value{message}; set it, give it a default as in ${{NAME:-}}, "
        "or write $${ for a literal ${"
    )


def _walk(value: Any, place: Place, variables: Mapping[str, str], doubts: list[_Doubt]) -> Any:
    if isinstance(value, dict):
        named = {_expand_at(place, key, variables): inner for key, inner in value.items()}
        return {key: _walk(inner, (*place, key), variables, doubts) for key, inner in named.items()}
    if isinstance(value, list):
        return [_walk(item, (*place, at), variables, doubts) for at, item in enumerate(value)]
    if not isinstance(value, str) or (text := _expand_at(place, value, variables)) == value:
        return value
    typed = text if _NEEDS_QUOTES.search(value) or "\n" in text else _as_yaml_reads(text)
    if typed != text:
        doubts.append(_Doubt(place, value, text, typed))
    return typed


def _as_yaml_reads(text: str) -> object:
    """Read a result as YAML. Upstream substitutes in YAML text, so an unquoted one takes a type."""
    try:
        if not text.startswith(("'", '"', "[", "{")):
            return plain_scalar(text)
        return read_documents(text, "")[0][0] if text[-1] in "'\"]}" else text
    except (ComponentError, ValueError):  # such as .inf
        return text


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Expand the variables in a text, or raise ValueError.

    A variable needs a value or a default, `$$` is `$`, and `$NAME` stays. So does
    `${set.NAME}`, which is for a ComponentSet.
    """
    return _until(text, 0, "", variables, 0)[0] if "$" in text else text


def _until(
    text: str, at: int, stops: str, variables: Mapping[str, str] | None, depth: int
) -> tuple[str, int]:
    special = re.compile(r"\$\$|\$\{(?!set\.)" + (rf"|\\[/\\]|[{stops}]" if stops else ""))
    parts, length = [], 0
    while found := special.search(text, at):
        parts.append(text[at : found.start()])
        if found[0] == "${":
            value, at = _variable(text, found.start(), variables, depth + 1)
        elif len(found[0]) == 2:
            value, at = found[0][1], found.end()
        else:
            return "".join(parts), found.start()
        parts.append(value)
        if (length := length + len(value)) > _LONGEST:
            raise ValueError("a value grows past 4 MiB")
    if stops:
        raise ValueError("a ${ is never closed")
    return "".join(parts) + text[at:], len(text)


def _variable(
    text: str, at: int, variables: Mapping[str, str] | None, depth: int
) -> tuple[str, int]:
    """Expand one variable. Without `variables` it is only skipped, as in a default not taken."""
    match = _START.match(text, at)
    if not match or depth > _DEEPEST or not (match[3] or text.startswith("}", match.end())):
        raise ValueError("a ${ starts no variable; write $${ for a literal ${")
    name, operator = match[2], match[3] or ""
    known = {} if variables is None else variables
    value = known[name] if name in known else ""  # noqa: SIM401
    if isinstance(known, _Partial) and name not in set(known) and operator:
        end = _variable(text, at, None, depth)[1]
        return text[at:end], end
    # As in Flux, `-` and `=` take an empty value for a missing one even without a colon.
    is_set = name in known if operator in ("?", "+") else bool(value)
    conditional = operator.lstrip(":") in ("-", "=", "?", "+")
    skipped = conditional and is_set != operator.endswith("+")
    separator = "/" if operator.startswith("/") else ":" if operator == ":" else ""
    first, at = _until(text, match.end(), "}" + separator, None if skipped else variables, depth)
    second = None
    if text[at] != "}":
        second, at = _until(text, at + 1, "}", variables, depth)
    if variables is None:
        return "", at + 1
    if (operator.endswith("?") and not is_set) or not (conditional or name in variables):
        raise _Unset(name, first if conditional else "")
    if conditional:
        value = first if not skipped else "" if operator.endswith("+") else value
    else:
        value = _apply(operator, value, first, second) if not match[1] else value
    return str(len(value)) if match[1] else value, at + 1


def _apply(operator: str, value: str, first: str, second: str | None) -> str:
    match operator:
        case "":
            return value
        case "^" | ",":
            return _apply(operator * 2, value[:1], "", None) + value[1:]
        case "^^" | ",,":
            return value.upper() if operator == "^^" else value.lower()
        case ":":
            if not re.fullmatch(r"\s*-?\d+\s*", first) or not (second or "0").strip().isdecimal():
                raise ValueError("${NAME:position:length} takes whole numbers")
            return value[int(first) :][: int(second) if second else None]
        case "#" | "##" | "%" | "%%":
            return _trim(operator, value, first)
        case "/" | "//":
            if len(value) * len(second or "") > _LONGEST * max(len(first), 1):
                raise ValueError("a value grows past 4 MiB")
            return value.replace(first, second or "", 1 if operator == "/" else -1)
        case "/#":
            return (second or "") + value[len(first) :] if value.startswith(first) else value
        case "/%":
            return value.removesuffix(first) + (second or "") if value.endswith(first) else value
    raise ValueError(f"{operator} is no operator")


def _trim(operator: str, value: str, pattern: str) -> str:
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        cut = length if operator[0] == "#" else len(value) - length
        head, tail = value[:cut], value[cut:]
        if fnmatchcase(head if operator[0] == "#" else tail, pattern):
            return tail if operator[0] == "#" else head
    return value
