"""Compiling and evaluating one CEL expression. Its author decides the cost, so use a worker."""

import functools
import re
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

from holdfast_common.kube.objects import Json

if TYPE_CHECKING:
    from cel_expr_python.cel import Env, Expression

# The extensions that Flux has.
_EXTENSIONS = "extensions: [{name: optional}, {name: strings}, {name: sets}, {name: encoders}]"
_LONGEST_FAULT = 200
_PLACED = re.compile(r"<input>:(\d+):(\d+): (.*)")
_CODE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_UNDECLARED = re.compile(r"undeclared reference to '\.?(\w+)")
_MISSING = re.compile(r'(?:Key not found in map : |No value with name )"(.*)"', re.DOTALL)
_BELOW_NULL = "Applying SELECT to non-message type"
_NULL_AS_MAPPING = re.compile(rf"{_BELOW_NULL}|No matching overloads found : _(?:\[\?_\]|\?\._)")
#: The names from which an expression selects a field.
_SELECTED = re.compile(r"(\w+)\s*\.\??(?=\w)")
#: They evaluate, although the library's checker does not know them.
_UNCHECKED = {"optional", "unwrap", "unwrapOpt"}
_WORD = re.compile(r"""(?<=['"])[\w./-]+(?=['"])|\w+""")
#: The parts of the library's errors that cannot hold a value from the object.
_HARMLESS = re.compile(
    r"No matching overloads found : [\w<>(),. +*/%!=&|?\[\]-]{1,100}$"
    r"|cannot convert \w+ to \w+|String to \w+ conversion failed|invalid regular expression"
    r"|(?:divide|modulus) by zero|integer overflow"
)


class Undecided(Exception):
    """The expression is neither true nor false. The text has no value from the object."""


class NotYet(Undecided):
    """It reads something that the object does not have."""


def fault_of(expression: str) -> str:
    """Return why an expression can be true of no object, or "" if it may be."""
    try:
        _parsed(expression)
    except RuntimeError as error:
        found = _PLACED.search(str(error))
        text = f"line {found[1]}, column {found[2]}: {found[3]}" if found else str(error)
        return _CODE.sub("", text)[:_LONGEST_FAULT]
    # Any name may be a field of the object, so one that stays unknown as such is a function.
    fields = set[str]()
    while True:
        try:
            result = _environment(fields).compile(expression).return_type().name()
        except RuntimeError as error:
            if not (unknown := set(_UNDECLARED.findall(str(error))) - _UNCHECKED):
                return ""  # the checker is stricter than evaluation, as with 1 < 1.5
            if unknown <= fields:
                return f"there is no function {min(unknown)[:_LONGEST_FAULT]}"
            fields |= unknown
        else:
            return "" if result in ("BOOL", "DYN") else _not_boolean(result)


def is_true(expression: str, obj: Json) -> bool:
    """Evaluate an expression with the object's top-level fields as variables. Raises Undecided."""
    try:
        parsed = _parsed(expression)
    except RuntimeError:  # a repair or a rollback goes on although the spec has been refused
        raise Undecided(fault_of(expression)) from None
    try:
        value = parsed.eval(data=obj)
        if value.type().name() == "ERROR" and _NULL_AS_MAPPING.search(str(value.value())):
            # cel-go takes null for an empty mapping in `has` and `.?`, but this library does not.
            value = parsed.eval(data=_with_empty_mappings(obj, set(_SELECTED.findall(expression))))
    except RuntimeError as error:
        raise _undecided(str(error), expression) from None
    if (result := value.type().name()) == "ERROR":
        raise _undecided(str(value.value()), expression)
    if result != "BOOL":
        raise Undecided(_not_boolean(result))
    return bool(value.value())


def words_of(expression: str) -> set[str]:
    """Return an expression's names and short literals, which are no secret anyway."""
    return set(_WORD.findall(expression))


def _with_empty_mappings(value: Any, names: Container[str]) -> Any:
    """Copy a value, with an empty mapping for each null field of one of these names."""
    if isinstance(value, list):
        return [_with_empty_mappings(item, names) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: {} if inner is None and name in names else _with_empty_mappings(inner, names)
        for name, inner in value.items()
    }


def _undecided(error: str, expression: str) -> Undecided:
    """Reword an error of the library so that it quotes nothing from the object.

    The object may be a Secret whose values no redactor knows.
    """
    error = _CODE.sub("", error)
    if found := _MISSING.match(error):
        known = found[1] in words_of(expression)
        return NotYet(f"the field {found[1]}" if known else "a field")
    if error.startswith("Index error"):
        return NotYet("an item of a list")
    if error.startswith(_BELOW_NULL):
        return NotYet("a field of something that is null or no mapping")
    if error.startswith("Iteration budget exceeded"):
        return Undecided("it takes more than CEL's fixed limit of 10,000 iterations")
    if found := _HARMLESS.match(error):
        return Undecided(found[0])
    return Undecided("the error is not shown, since it may quote the object")


def _not_boolean(result: str) -> str:
    return f"its result is of type {result.lower()}, not bool"


@functools.lru_cache(maxsize=64)
def _parsed(expression: str) -> "Expression":
    return _environment(()).compile(expression, disable_check=True)


def _environment(fields: Iterable[str]) -> "Env":
    from cel_expr_python import cel  # imported here, since it takes 16 MiB

    variables = dict.fromkeys(fields, cel.Type.DYN)
    return cel.NewEnv(config=cel.NewEnvConfigFromYaml(_EXTENSIONS), variables=variables)
