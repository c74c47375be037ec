"""Check a service's configuration, and show each value with where it came from."""

import argparse
import json

from holdfast_cli.terminal import notice
from holdfast_common.config import shape
from holdfast_common.config.load import load
from holdfast_common.config.overrides import add_flags
from holdfast_common.config.schema import json_schema
from holdfast_inspect.services import SERVICES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    services = parser.add_subparsers(required=True, dest="service", metavar="SERVICE")
    for name, service in SERVICES.items():
        own = services.add_parser(name, help=service.summary, allow_abbrev=False)
        own.add_argument("--schema", action="store_true", help="print the file's JSON Schema")
        add_flags(own, service.config_type)


def run(arguments: argparse.Namespace) -> int:
    config_type = SERVICES[arguments.service].config_type
    if arguments.schema:
        print(json.dumps(json_schema(config_type), indent=2))
        return 0
    loaded = load(config_type, flags=arguments)
    for text in loaded.notices:
        notice(f"notice: {text}")
    rows = [("SETTING", "VALUE", "SOURCE")] + [
        (
            shape.dotted(path),
            value if value and isinstance(value, str) else json.dumps(value),
            place,
        )
        for path, value, place in loaded.effective()
    ]
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for setting, value, place in rows:
        print(f"{setting:{widths[0]}}  {value:{min(widths[1], 40)}}  {place}")
    return 0
