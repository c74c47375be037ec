"""The command line's entry point."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version

import argcomplete
import structlog

from holdfast_cli.commands import (
    approve,
    completion,
    config,
    crds,
    create,
    delete,
    deleted,
    demo,
    diff,
    doctor,
    history,
    impact,
    import_,
    prune,
    reconcile,
    release,
    render,
    restore,
    resume,
    rollback,
    sandbox,
    status,
    suspend,
    tree,
    ui,
    unused,
    wait,
    why,
)
from holdfast_cli.errors import CommandError
from holdfast_cli.terminal import notice
from holdfast_common import ConfigError, KubeError
from holdfast_common.config.manager import Logging
from holdfast_common.runtime.logs import configure_logging
from holdfast_inspect.errors import BadQuestion, InspectionError
from holdfast_sandbox.errors import SandboxError

_COMMANDS = (
    *(create, status, tree, history, wait, reconcile, suspend, resume, approve, rollback),
    *(prune, delete, deleted, restore, import_, ui),
    *(demo, sandbox, crds, config, why, impact, unused, doctor, release, render, diff, completion),
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "holdfast", description="Try, configure and question Holdfast's controllers."
    )
    parser.add_argument("--version", action="version", version=f"holdfast {version('holdfast')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        about = module.__doc__ or ""
        command = commands.add_parser(
            module.__name__.rpartition(".")[2].removesuffix("_"),
            help=about,
            description=about,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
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
