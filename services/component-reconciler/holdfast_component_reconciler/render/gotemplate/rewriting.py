"""Rewriting Go templates so that helm can run upstream's extra functions. Lines keep their numbers.

helm cannot be given new functions. So each call becomes a pipeline through a helper in
functions.tpl, which either does the work or asks this process: see engine.py.
"""

import itertools
import json
import re
from dataclasses import dataclass, field

LOOKUPS = (
    *("lookup", "mustLookup", "lookupList", "localLookup", "mustLocalLookup", "localLookupList"),
    *("lookupWithKubeConfig", "mustLookupWithKubeConfig", "lookupListWithKubeConfig"),
)
WITHOUT_ARGUMENTS = (
    *("name", "namespace", "component", "componentDigest", "componentRevision"),
    *("kubernetesVersion", "apiResources"),
)
#: helm has this one, but answers every name with nothing.
REFUSED = ("getHostByName",)
_ARITHMETIC = (
    *("bitwiseShiftLeft", "bitwiseShiftRight", "bitwiseAnd", "bitwiseOr", "bitwiseXor"),
    "parseIPv4Address",
)
_LIST_PARSERS = ("fromYamlArray", "fromJsonArray")
_TAKE_TEXT = ("toString", "quote", "squote", "print", "printf", "println", "cat", "semverCompare")

# Answers are passed as TOML, because helm's other parsers would turn every integer into a float.
_ASK = 'include "holdfast.ask" | b64dec | fromToml | values | first'
_PARSE = 'include "holdfast.parsed" | fromJsonArray | first'
_EVERYWHERE = {
    **dict.fromkeys((*LOOKUPS, *REFUSED), _ASK),
    **dict.fromkeys(_ARITHMETIC, 'include "holdfast.compute" | int64'),
    **{f"mustF{name[1:]}": f'include "holdfast.parsable" | {name}' for name in _LIST_PARSERS},
    "mustFromYaml": _PARSE,
    "mustToYaml": 'include "holdfast.toYaml"',  # Helm 3 lacks it
    "formatIPv4Address": 'include "holdfast.compute"',
    "tpl": 'include "holdfast.tpl"',
}
_OUTSIDE_CHARTS = {
    **_EVERYWHERE,
    **dict.fromkeys((*WITHOUT_ARGUMENTS, "existsFile", "listFiles", "fail"), _ASK),
    # helm's own parsers return their error as data, so these are made to fail instead.
    **{name: f'include "holdfast.parsable" | {name}' for name in _LIST_PARSERS},
    **dict.fromkeys(("fromYaml", "fromJson"), _PARSE),
    "readFile": 'include "holdfast.ask" | b64dec',
    # These would turn a missing value into nothing, or hide it.
    "b64enc": 'include "holdfast.encoded"',
    "tpl": 'include "holdfast.strictTpl"',
    **dict.fromkeys(("quote", "squote"), 'include "holdfast.quoted"'),
}
#: These make something of a missing value, such as 0, `null` or nothing.
_CONVERTERS = {
    *("int", "int64", "float64", "add", "sub", "mul", "join", "b64enc", "quote", "squote"),
    *("toString", "cat", "print", "printf", "println"),
    *("toYaml", "mustToYaml", "toJson", "mustToJson", "toPrettyJson", "toRawJson"),
}
#: An action with one of these prints nothing, or may be meant for a missing value.
_GUARDS = {
    *("if", "with", "range", "template", "block", "=", "default", "coalesce", "required"),
    *("and", "or", "not", "empty", "ternary", "eq", "ne", "lt", "le", "gt", "ge"),
}
_FIELD = re.compile(r"(\$\w*)?(\.\w+)+")

# The limit in tokens. An operand is written twice, so nested ones would grow without bound.
_LONGEST_OPERAND = 200
_TOKEN = r"""
    "(?:[^"\\\n]|\\.)*" | `[^`]*` | '(?:[^'\\\n]|\\.)*' | /\*.*?\*/ | [.$]?\w+ | \s+ | .
"""


@dataclass(frozen=True)
class Dialect:
    """The flavour of a template: its delimiters, and whether it is part of a chart."""

    chart: bool = False
    left: str = "{{"
    right: str = "}}"
    #: The chart has stand-ins for missing files, so each `.Files.Get` is checked.
    checks_files: bool = False

    @property
    def pipelines(self) -> dict[str, str]:
        return _EVERYWHERE if self.chart else _OUTSIDE_CHARTS

    @property
    def needs_rewriting(self) -> str:
        """A regular expression that Go understands too, for text that `rewrite` may change."""
        if (self.left, self.right) != ("{{", "}}"):
            return r"\{|" + "".join(f"\\x{{{ord(char):x}}}" for char in self.left)
        apis = r"|\.APIVersions\b" if self.chart else ""
        return rf"(?s)\{{\{{(.*[^.$\w])?({'|'.join(self.pipelines)})\b{apis}"


@dataclass
class Rewritten:
    """A template as helm gets it, and the calls that were found in it."""

    text: str
    #: The calls whose arguments are all literal, so that they can be answered beforehand.
    calls: list[list[str]] = field(default_factory=list)


def rewrite(template: str, dialect: Dialect, name: str = "") -> Rewritten:
    """Rewrite a template so that helm can run it.

    If the template's `name` is given, each message of `required` begins with its place.
    """
    result, parts, at = Rewritten(""), [], 0
    usual = (dialect.left, dialect.right) == ("{{", "}}")
    token = re.compile(
        rf"(?P<end>(?:\s-)?{re.escape(dialect.right)})|\s+(?=\s-)|{_TOKEN}", re.X | re.S
    )
    while True:
        start = template.find(dialect.left, at)
        text = template[at:] if start < 0 else template[at:start]
        parts.append(text if usual else text.replace("{", '{{"{"}}'))
        if start < 0:
            break
        tokens, end, at = [], "", start + len(dialect.left)
        while not end and (found := token.match(template, at)):
            at = found.end()
            if found["end"]:
                end = found["end"].removesuffix(dialect.right) + "}}"
            else:
                tokens.append(found[0])
        if name and "required" in tokens:
            line = template.count("\n", 0, start) + 1
            tokens = _with_place(tokens, f'"{name}:{line}: "')
        if dialect.chart and ".APIVersions" in tokens:
            tokens = _with_served_apis(tokens)
        if not dialect.chart:
            parts += _checks_before(tokens)
        parts += "{{", _rewrite_action(tokens, dialect, result.calls), end
    result.text = "".join(parts)
    return result


def _checks_before(tokens: list[str]) -> list[str]:
    """Build an action for each field that this one converts, which says if it has no value."""
    if _GUARDS.intersection(tokens) or not _CONVERTERS.intersection(tokens):
        return []
    words = ["("]
    for before, token in itertools.pairwise([" ", *tokens]):
        if token.startswith(".") and (before == ")" or before.startswith((".", "$"))):
            words[-1] += token if before != ")" and words[-1] != ")" else ""
        elif token.strip() not in ("", "-"):
            words.append(token)
    checks, commands = [], [""]
    for at, word in enumerate(words):
        if word in ("(", "|"):
            commands[len(commands) - (word == "|") :] = ["".join(words[at + 1 : at + 2])]
        elif word == ")":
            commands = commands[:-1] or [""]
        elif _FIELD.fullmatch(word):
            piped = commands[-1] == word and words[at + 1 : at + 2] == ["|"]
            if ("".join(words[at + 2 : at + 3]) if piped else commands[-1]) in _CONVERTERS:
                trim = "-" * (tokens[0] == "-")
                checks.append(f'{{{{{trim} list "{word}" {word} | include "holdfast.given" }}}}')
    return checks


def _with_place(tokens: list[str], place: str) -> list[str]:
    """Prefix each message of `required` with its place: helm names only the outermost template."""
    tokens = list(tokens)
    for at in reversed([at for at, token in enumerate(tokens) if token == "required"]):
        start = at + 1
        while start < len(tokens) and tokens[start].isspace():
            start += 1
        end, depth = start, 0
        while end < len(tokens) and (depth or tokens[end].strip() not in ("", "|", ")")):
            depth += (tokens[end] == "(") - (tokens[end] == ")")
            end += 1
        if end > start:
            tokens[start:end] = "(", "print", " ", place, " ", *tokens[start:end], ")"
    return tokens


def _with_served_apis(tokens: list[str]) -> list[str]:
    """Cut helm's built-in APIs off each use of `.APIVersions`.

    This is done with a slice, which keeps the type that has the method Has.
    """
    result: list[str] = []
    for token in tokens:
        result.append(token)
        if token != ".APIVersions":
            continue
        start = _start_of_operand(result)
        operand = result[start:]
        if ".Values" not in operand and len(operand) < _LONGEST_OPERAND:
            count = '(include "holdfast.apiCount" nil)'
            length = " (sub (len ", *operand, f" ) {count} | max 0)"
            result[start:] = "(", "slice ", *operand, *length, ")"
    return result


def _start_of_operand(tokens: list[str]) -> int:
    """Find where the final chain of fields starts, such as `$.a.b` or `(first .).a.b`."""
    at, depth = len(tokens), 0
    while at and (depth or tokens[at - 1].startswith((".", "$", ")"))):
        at -= 1
        depth += (tokens[at] == ")") - (tokens[at] == "(")
        if not depth and not tokens[at].startswith("."):
            break
    return at


def _rewrite_action(tokens: list[str], dialect: Dialect, calls: list[list[str]]) -> str:
    parts = []
    #: For each open parenthesis, what has to follow the command that is being read.
    owed = [""]
    for at, token in enumerate(tokens):
        if token in ("|", ")"):
            parts.append(owed[-1])
            owed[-1] = ""
        if token == "(":
            owed.append("")
        elif token == ")" and len(owed) > 1:
            owed.pop()
        if dialect.checks_files and tokens[max(at - 1, 0) : at + 1] == [".Files", ".Get"]:
            owed[-1] = ' | include "holdfast.present"'
        elif pipeline := dialect.pipelines.get(token):
            calls += _literal_call(tokens[at:])
            if token in WITHOUT_ARGUMENTS:
                printed = token == "kubernetesVersion" and _is_printed(tokens, at)
                token = f'(list "{token}" | {pipeline})' + ".GitVersion" * printed
            else:
                token, owed[-1] = f'list "{token}"', f" | {pipeline}"
        parts.append(token)
    return "".join(parts) + owed[0]


def _is_printed(tokens: list[str], at: int) -> bool:
    """Tell whether this operand is turned into text.

    That matters since upstream's version is a struct that can print itself.
    """
    before, after = (
        [word for word in part if word.strip()] for part in (tokens[:at], tokens[at + 1 :])
    )
    if tokens[at + 1 :] and tokens[at + 1].startswith("."):
        return False
    if before[-1:] == ["("] and after[:1] == [")"]:
        start = max(index for index in range(at) if tokens[index] == "(")
        return _is_printed([*tokens[:start], "it", *tokens[tokens.index(")", at) + 1 :]], start)
    depth, command = 0, ""
    for token in reversed(before):
        depth += (token == ")") - (token == "(")
        if depth < 0 or (not depth and token in ("|", "=", "if", "with")):
            break
        command = command if token == "-" else token
    if command:
        return command in _TAKE_TEXT
    if after[:1] == ["|"]:
        return "".join(after[1:2]) in _TAKE_TEXT
    return before in ([], ["-"]) and not after


def _literal_call(tokens: list[str]) -> list[list[str]]:
    if tokens[0] in WITHOUT_ARGUMENTS:
        return [[tokens[0]]]
    argument = "".join(tokens[2:3])
    if tokens[0] in ("readFile", "existsFile", "listFiles") and re.fullmatch(
        r'"[ !#-\[\]-~]*"', argument
    ):
        return [[tokens[0], json.loads(argument)]]
    return []
