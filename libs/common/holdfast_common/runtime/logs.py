"""Structured logs on standard error."""

import logging
import sys
from typing import Any

import msgspec
import structlog

from holdfast_common.config.manager import Logging


def configure_logging(settings: Logging) -> None:
    render: structlog.typing.Processor = structlog.processors.JSONRenderer(_to_json)
    if settings.format == "text":
        # The plain formatter shows no local variables, which may hold secrets.
        render = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(
            "iso", key="ts" if settings.format == "json" else "timestamp"
        ),
    ]
    if settings.format == "json":
        shared += structlog.processors.format_exc_info, structlog.processors.EventRenamer("msg")
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=shared)
    )
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)


def _to_json(entry: object, **_: Any) -> str:
    return msgspec.json.encode(entry, enc_hook=str).decode()
