"""Check Leases, APIs and objects, and exit 1 if there is a fault."""

import argparse
import asyncio
import dataclasses
import json

from holdfast_cli import flags
from holdfast_cli.connecting import run_connected
from holdfast_cli.terminal import printable
from holdfast_inspect.doctor import examine
from holdfast_inspect.findings import FAULT, Finding
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.services import SERVICES
from holdfast_inspect.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--service", action="append", choices=list(SERVICES), help="only this one; may be repeated"
    )
    flags.add_cluster_flags(parser, "check only this namespace's objects; by default all")


def run(arguments: argparse.Namespace) -> int:
    services = arguments.service or list(SERVICES)

    async def check(session: Session) -> int:
        session = await with_cluster_config(session)
        found = await asyncio.gather(*(examine(session, name) for name in services))
        report = dict(zip(services, found, strict=True))
        faults = sum(finding.severity == FAULT for own in found for finding in own)
        (_print_json if arguments.output == "json" else _print_text)(report, faults)
        return 1 if faults else 0

    return run_connected(arguments, check)


def _print_json(report: dict[str, list[Finding]], faults: int) -> None:
    rows = [
        {"service": service, **dataclasses.asdict(finding)}
        for service, own in report.items()
        for finding in own
    ]
    print(json.dumps({"faults": faults, "findings": rows}, indent=2))


def _print_text(report: dict[str, list[Finding]], faults: int) -> None:
    for service, own in report.items():
        print(service)
        for finding in own:
            mark = finding.severity.upper() if finding.severity == FAULT else finding.severity
            print(printable(f"  {mark:5}  {finding.subject}: {finding.message}"))
    print(f"\n{faults or 'No'} fault{'' if faults == 1 else 's'}.")
