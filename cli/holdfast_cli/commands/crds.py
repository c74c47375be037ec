"""Print Holdfast's CRDs, for `kubectl apply --server-side -f -`."""

import argparse

from holdfast_cli.catalog import crd_groups, crd_manifests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--group",
        action="append",
        choices=crd_groups(),
        help="only this API group; may be repeated. Leave SolAr's out where SolAr itself runs",
    )


def run(arguments: argparse.Namespace) -> int:
    print(crd_manifests(arguments.group or ()), end="")
    return 0
