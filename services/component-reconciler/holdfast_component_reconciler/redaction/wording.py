"""Telling the words that messages are made of from those that a Secret has put there.

A values file holds words such as `default` or `image`. Hiding those in a sentence or a field's path
would garble the message, and would give away what was hidden.
"""

import re
from collections.abc import Container, Iterator

from holdfast_component_reconciler.redaction.spellings import Span

_VOCABULARY = """
a about access account add address admission after against all allow allowed alphanumeric already
always an and annotation another any api app applied apply are argument array artifact as at
authorization automatic availability available back backoff batch be been before begin between
binding block bool boolean bound build but by call called calling can cannot case certificate change
changed character chart check claim class client cluster code command complete completed component
condition config configuration configured conflict connection consist contain container content
context controller convert converting core could crash create created creating creation cron current
custom daemon data deadline declared decode decoding decrypt default defined definition delete
deleted deletion denied deployment did directory disabled do document does domain duplicate during
each either empty enabled end endpoint entries entry env equal error evaluate evaluating exceeded
except executing execution exist expected fail failed failure false field file find first folder for
forbidden format found from function generation get got greater group has have header helm hook host
http if image immutable in include inclusive index information ingress insufficient int integer
interface internal interval invalid io is it item job json key kind kubernetes kustomization
kustomize label least length less limit line list local lookup loop lower machine manager manifest
map mapping match maximum may memory message metadata minimum missing mode more most mount must name
namespace network networking never new nil no node none not null number object of off old on once
one only operation operator option optional or order other output parameter parse parsing password
patch path pending permission persistent pod pointer policy port present priority private probe
progress progressing protocol provided public pull quota range read ready reason reconciling
recreate reference refused regex release render replace replica replication repository request
required resource restart revision role rolling rule run running scheduled schema secret security
selector server service set setting should size source spec specified stalled stamp standard start
state stateful status storage strategy string subdomain successfully supported syntax system target
template terminating text than that the this time timed timeout to token too true type unable
unavailable unexpected unique unknown unmarshal unsupported up update updated upgrade use used user
valid validation value variable version volume waiting warning was webhook when which while with
without workload wrote yaml yet
"""
_COMMON = frozenset(_VOCABULARY.split())
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\WA-Za-z_]+")
_LONGEST_WORD = 12
_SHORTEST_MEAN = 3
_LETTERS, _LAST_LETTERS = re.compile(r"[A-Za-z]+"), re.compile(r"[A-Za-z]+\Z")
_FIRST_STUB, _LAST_STUB = re.compile(r"\A[A-Za-z]{1,2} "), re.compile(r" [A-Za-z]{1,2}\Z")
_TOKEN = re.compile(r"[\w./\[\]-]+")
_FIELD = re.compile(r"\.?(?:spec|metadata|status|data|rules|webhooks|Values|Release|Chart)[.\[]")
_FILE = re.compile(r"\.(?:yaml|yml|json|tpl|txt)\.?$")
_OBJECT = re.compile(
    r"\b(?P<kind>[A-Z]\w*+) (?=(?P<key>(?:[\w-]++/)?(?P<name>[\w-]++(?:\.[\w-]++)*+)))"
    r'|"(?P<quoted>[\w.:-]++)" (?:is invalid|is forbidden|not found|already exists)'
)
_OPENS_VALUE = re.compile(r"""(?:\A|["'`=]|: ?)\Z""")
_CLOSES_VALUE = re.compile(r"""\Z|\\*+["'`\n]""")


def is_common(text: str) -> bool:
    """Tell whether the text has only words that Kubernetes, helm and Holdfast use themselves."""
    words = [word.lower() for word in _WORD.findall(text)]
    return bool(words) and all(
        word in _COMMON or word.removesuffix("s") in _COMMON for word in words
    )


def is_one_word(text: str) -> bool:
    return text.isalpha() and len(_WORD.findall(text)) == 1


def is_wordlike(text: str) -> bool:
    """Tell whether it could be a name that a person chose, such as `my-app` or `podLabels`."""
    words = _WORD.findall(text)
    return (
        bool(words)
        and all(word.isalpha() and len(word) <= _LONGEST_WORD for word in words)
        and sum(map(len, words)) >= _SHORTEST_MEAN * len(words)
    )


def is_bounded(text: str, span: Span) -> bool:
    """Tell whether the span neither begins nor ends within a word or a number."""
    return not any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in span)


def with_whole_words(text: str, span: Span) -> str:
    """Return the span's text.

    A word that it cuts is completed, or left out if only a letter or two of it are inside.
    """
    start, end = span
    before = _LAST_LETTERS.search(text[max(start - _LONGEST_WORD, 0) : start])
    after = _LETTERS.match(text, end, end + _LONGEST_WORD)
    inner = text[start:end]
    if before and inner[:1].isalpha():
        inner = _FIRST_STUB.sub("", inner) if _FIRST_STUB.match(inner) else before[0] + inner
    if after and inner[-1:].isalpha():
        inner = _LAST_STUB.sub("", inner) if _LAST_STUB.search(inner) else inner + after[0]
    return inner


def stands_as_value(text: str, span: Span) -> bool:
    """Tell whether the span is alone in quotes, or is all that follows a key."""
    start, end = span
    return bool(_OPENS_VALUE.search(text[max(start - 2, 0) : start])) and bool(
        _CLOSES_VALUE.match(text, end)
    )


def paths_in(text: str) -> Iterator[Span]:
    """Find the paths of fields and of files in a text."""
    return (
        match.span()
        for match in _TOKEN.finditer(text)
        if _FIELD.match(match[0]) or _FILE.search(match[0])
    )


def objects_in(text: str, names: Container[str]) -> Iterator[Span]:
    """Find where a text names an object.

    `names` has the kinds and names that the inventory shows.
    """
    for found in _OBJECT.finditer(text):
        if found["quoted"] in names:
            yield found.span("quoted")
        elif found["kind"] in names and found["name"] in names:
            yield found.start(), found.end("key")
