"""The building blocks of configuration types."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from holdfast_common.config.durations import format_duration, parse_duration

DISABLED = "0"
DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(\.{DNS_LABEL})*"
_DURATION_SCHEMA = {
    "type": "string",
    "pattern": r"^[-+]?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$",
}


class Section(BaseModel):
    """A group of settings: camelCase in files, no unknown fields, no silent conversions."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
        strict=True,
    )


def matching(pattern: str, what: str) -> AfterValidator:
    compiled = re.compile(pattern)

    def check(text: str) -> str:
        if len(text) > 317 or not compiled.fullmatch(text):
            raise ValueError(f"{text[:80]!r} is not {what}")
        return text

    return AfterValidator(check)


def _seconds(value: Any) -> float:
    return parse_duration(str(value))


def _seconds_or_nanoseconds(value: Any) -> float:
    if type(value) is not int:
        return _seconds(value)
    if 0 < value < 10**9:
        raise ValueError(f"a bare number counts nanoseconds; did you mean {value}s?")
    return parse_duration(f"{value}ns")


def _not_negative(seconds: float) -> float:
    if seconds < 0:
        raise ValueError("must not be negative")
    return seconds


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than zero")
    return seconds


def split_address(address: str) -> tuple[str | None, int]:
    """Split an address such as `:8080`, `127.0.0.1:8080` or `[::1]:8080` into host and port.

    The host is None for every interface.
    """
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\s/]*)):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{address!r} is not an address; write HOST:PORT, :PORT, or 0 for none")
    return match[1] or match[2] or None, int(match[3])


def _address(value: Any) -> str:
    if str(value) != DISABLED:
        split_address(str(value))
    return str(value)


_AS_GO_DURATION = PlainSerializer(format_duration)
SignedDuration = Annotated[
    float,
    BeforeValidator(_seconds),
    _AS_GO_DURATION,
    WithJsonSchema({"anyOf": [_DURATION_SCHEMA, {"const": 0}]}),
]
Duration = Annotated[SignedDuration, AfterValidator(_not_negative)]
PositiveDuration = Annotated[SignedDuration, AfterValidator(_positive)]
#: controller-runtime declared two of its fields as raw Go durations.
DurationOrNanoseconds = Annotated[
    float,
    BeforeValidator(_seconds_or_nanoseconds),
    AfterValidator(_not_negative),
    _AS_GO_DURATION,
    WithJsonSchema({"anyOf": [_DURATION_SCHEMA, {"type": "integer", "minimum": 0}]}),
]
Address = Annotated[
    str, BeforeValidator(_address), WithJsonSchema({"anyOf": [{"type": "string"}, {"const": 0}]})
]
NamespaceOrEmpty = Annotated[str, matching(f"({DNS_LABEL})?", "a namespace's name")]
NameOrEmpty = Annotated[str, matching(f"({DNS_NAME})?", "an object's name")]
