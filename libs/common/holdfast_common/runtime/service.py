"""From a command line to an exit status."""

import argparse
import asyncio
import gc
import signal
import sys
from asyncio.sslproto import SSLProtocol
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from typing import Generic

import structlog

from holdfast_common.config.errors import ConfigError
from holdfast_common.config.load import Config, load
from holdfast_common.config.overrides import add_flags
from holdfast_common.runtime.logs import configure_logging
from holdfast_common.runtime.manager import Manager
from holdfast_common.runtime.results import FatalError

log = structlog.get_logger()

#: Each lookup of a name takes a thread, and a few that hang would take all of asyncio's.
_MOST_LOOKUPS = 128
#: Two TLS records. asyncio's 256 KiB for each connection would add up to a fifth of the process.
_TLS_BUFFER = 32 << 10


@dataclass(frozen=True)
class Service(Generic[Config]):
    """A controller as a program, with Holdfast's flags, logs, signals and exit statuses."""

    name: str
    summary: str
    config_type: type[Config]
    #: Registers the service's setup functions, webhooks and metrics.
    install: Callable[[Manager[Config]], None]

    @property
    def program(self) -> str:
        return f"holdfast-{self.name}"

    def main(self, argv: Sequence[str] | None = None) -> int:
        parser = argparse.ArgumentParser(self.program, description=self.summary, allow_abbrev=False)
        add_flags(parser, self.config_type)
        parser.add_argument(
            "--version", action="version", version=f"%(prog)s {version('holdfast')}"
        )
        try:
            loaded = load(self.config_type, flags=parser.parse_args(argv))
            configure_logging(loaded.config.logging)
            for notice in loaded.notices:
                log.warning(notice)
            asyncio.run(self._run(loaded.config))
        except ConfigError as error:
            for line in str(error).splitlines():
                print(f"{self.program}: {line}", file=sys.stderr)
            return 2
        except FatalError as error:
            log.error("exiting", error=str(error))
            return 1
        except Exception:
            log.exception("crashed")
            return 1
        return 0

    async def _run(self, config: Config) -> None:
        SSLProtocol.max_size = _TLS_BUFFER
        manager = Manager(self.name, config)
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(_MOST_LOOKUPS))
        stop_signals = signal.SIGTERM, signal.SIGINT

        def on_first_signal() -> None:
            manager.stop()
            loop.add_signal_handler(signal.SIGINT, sys.exit, 1)  # a second Ctrl-C means now

        for number in stop_signals:
            loop.add_signal_handler(number, on_first_signal)
        log.info("starting", service=self.name, version=version("holdfast"))
        self.install(manager)
        # Keep the garbage collector from walking the modules, and objects that are about to go.
        gc.freeze()
        gc.set_threshold(10_000)
        await manager.run()
