"""Structured logs on standard error."""

import errno
import logging
import re
import sys
import traceback
from typing import Any

import msgspec
import structlog

from holdfast_common.config.manager import Logging


def configure_logging(settings: Logging) -> None:
    render: structlog.typing.Processor = structlog.processors.JSONRenderer(_to_json)
    if settings.format == "text":
        render = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty())
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(
            "iso", key="ts" if settings.format == "json" else "timestamp"
        ),
        structlog.processors.ExceptionRenderer(_traceback),
    ]
    if settings.format == "json":
        shared.append(structlog.processors.EventRenamer("msg"))
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=render, foreign_pre_chain=[_without_reprs, *shared]
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)


def _traceback(exc_info: structlog.typing.ExcInfo) -> str:
    """Format the types and places of an exception and its causes.

    Their texts are left out, because they may quote any secret.
    """
    lines, pending, seen = list[str](), [exc_info[1]], set[int]()
    while pending:
        if id(error := pending.pop()) in seen:
            continue
        seen.add(id(error))
        lines.append("Caused by:\n" if lines else "Traceback (most recent call last):\n")
        lines += traceback.format_tb(error.__traceback__)
        number = error.errno if isinstance(error, OSError) else None
        code = f": {errno.errorcode[number]}" if number and number in errno.errorcode else ""
        lines.append(f"{type(error).__name__}{code}\n")
        pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()
        if cause := error.__cause__ or (not error.__suppress_context__ and error.__context__):
            pending.append(cause)
    return "".join(lines).rstrip()


def _without_reprs(
    _: object, __: str, entry: structlog.typing.EventDict
) -> structlog.typing.EventDict:
    """Cut asyncio's messages short, since they quote a task's arguments, result or exception."""
    if entry["_record"].name == "asyncio":
        entry["event"] = re.split(r"[\n(<]", entry["event"], maxsplit=1)[0].strip()
    return entry


def _to_json(entry: object, **_: Any) -> str:
    return msgspec.json.encode(entry, enc_hook=str).decode()
