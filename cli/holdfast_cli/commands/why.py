"""Show what holds an object, and what to delete to free it."""

import argparse

from holdfast_cli import drawing, flags
from holdfast_cli.connecting import run_connected
from holdfast_cli.terminal import printable
from holdfast_inspect.explanation import Explainer
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.kinds import find_object
from holdfast_inspect.session import Session

_FORMATS = {
    "text": drawing.as_text,
    "json": drawing.as_json,
    "mermaid": drawing.as_mermaid,
    "dot": drawing.as_dot,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_object(parser, list(_FORMATS))


def run(arguments: argparse.Namespace) -> int:
    kind, name = flags.kind_and_name(arguments)

    async def explain(session: Session) -> int:
        resource, obj = await find_object(session, kind, name)
        explainer = Explainer(
            await with_cluster_config(session), complete=arguments.output == "json"
        )
        print(printable(_FORMATS[arguments.output](await explainer.explain(resource, obj))))
        return 0

    return run_connected(arguments, explain)
