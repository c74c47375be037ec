"""The command line's entry point."""

import argparse
import importlib
import io
import keyword
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

import argcomplete
import structlog

from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import ConfigError, KubeError
from holdfast_common.config.manager import Logging
from holdfast_common.runtime.logs import configure_logging
from holdfast_inspect.errors import BadQuestion, InspectionError
from holdfast_sandbox.errors import SandboxError

_COMMANDS = (
    *("create", "status", "tree", "history", "wait", "reconcile", "suspend", "resume", "approve"),
    *("rollback", "prune", "delete", "deleted", "restore", "import", "ui", "demo", "sandbox"),
    *("crds", "config", "why", "impact", "unused", "doctor", "release", "render", "diff"),
    "completion",
)


def build_parser(chosen: str = "") -> argparse.ArgumentParser:
    """Build the parser. If a subcommand is `chosen`, no other is imported, to save time."""
    parser = argparse.ArgumentParser(
        "holdfast", description="Try, configure and question Holdfast's controllers."
    )
    if chosen not in _COMMANDS:
        parser.add_argument(
            "--version", action="version", version=f"holdfast {version('holdfast')}"
        )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in [chosen] if chosen in _COMMANDS else _COMMANDS:
        module = importlib.import_module(
            f"holdfast_cli.commands.{name}{'_' * keyword.iskeyword(name)}"
        )
        about = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=about,
            description=about,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = build_parser(argv[0] if argv else "")
    argcomplete.autocomplete(parser, always_complete_options=False)
    arguments = parser.parse_args(argv)
    if not structlog.is_configured():
        configure_logging(Logging(level="warning", format="text"))
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding == "ascii":
        sys.stdout.reconfigure(encoding="utf-8")  # manifests are UTF-8 in every locale
    try:
        exit_status: int = arguments.run(arguments)
        sys.stdout.flush()
    except CommandError as error:
        return _fail(error, error.exit_status)
    except (BadQuestion, ConfigError) as error:
        return _fail(error, 2)
    except (InspectionError, SandboxError, KubeError) as error:
        return _fail(error, 1)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # such as `holdfast crds | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return exit_status


def _fail(error: Exception, exit_status: int) -> int:
    notice(str(error))
    return exit_status
