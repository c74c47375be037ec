"""The arguments that several subcommands share."""

import argparse
from collections.abc import Sequence

from holdfast_cli.completing import complete_with_names
from holdfast_cli.errors import CommandError
from holdfast_common.config.durations import parse_duration


def add_cluster_flags(
    parser: argparse.ArgumentParser, namespace_help: str, outputs: Sequence[str] = ("text", "json")
) -> None:
    parser.add_argument("--kubeconfig", metavar="FILE", help="the kubeconfig file to use")
    parser.add_argument("--context", help="the kubeconfig's context to use")
    parser.add_argument("-n", "--namespace", help=namespace_help)
    parser.add_argument(
        "--config",
        action="append",
        default=[],
        metavar="FILE",
        help="a service's configuration file, for its rules and Lease; may be repeated",
    )
    if outputs:
        parser.add_argument("-o", "--output", choices=outputs, default=outputs[0])


def add_component(
    parser: argparse.ArgumentParser, outputs: Sequence[str] = (), *, or_set: bool = False
) -> None:
    about = "the Component's" + ", or set/NAME" * or_set
    complete_with_names(parser.add_argument("name", metavar="NAME", help=about))
    add_cluster_flags(parser, "the Component's namespace; by default the context's", outputs)


def add_object(parser: argparse.ArgumentParser, outputs: Sequence[str]) -> None:
    parser.add_argument("object", nargs="+", metavar="KIND/NAME", help="or KIND NAME")
    add_cluster_flags(parser, "the object's namespace; by default the context's", outputs)


def kind_and_name(arguments: argparse.Namespace) -> tuple[str, str]:
    parts = "/".join(arguments.object).split("/")
    if len(parts) != 2 or not all(parts):
        raise CommandError("name one object as KIND/NAME, such as secret/db", 2)
    return parts[0], parts[1]


def add_bin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bin-namespace", metavar="NAME", help="recycle-bin's own; by default it is looked for"
    )


def add_timeout(parser: argparse.ArgumentParser, zero: str = "0 for not at all") -> None:
    parser.add_argument(
        "--timeout",
        default="5m",
        metavar="DURATION",
        help=f"how long to wait, by default 5m; {zero}",
    )


def patience_of(arguments: argparse.Namespace) -> float:
    try:
        seconds = parse_duration(arguments.timeout)
    except ValueError as error:
        raise CommandError(f"--timeout: {error}", 2) from None
    if seconds < 0:
        raise CommandError("--timeout must not be negative", 2)
    return seconds


def revision_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a revision's number, such as 7")
    return int(text)
