"""Prints all that a program may depend on, one fact a line. It runs on earlier releases too.

python -m tests.compatibility.release COMMIT    # records that commit's
"""

import argparse
import asyncio
import contextlib
import importlib
import inspect
from unittest import mock

import yaml

import holdfast_common
from holdfast_cli.catalog import chart_files, crd_manifests
from holdfast_cli.main import main as holdfast
from holdfast_common.kube.metrics import KubeMetrics
from holdfast_common.runtime.metrics import RuntimeMetrics
from holdfast_inspect.services import SERVICES

_MEMBERS = {
    "Manager": ("from_file", "on_iteration", "add_webhook", "run", "stop"),
    "Service": ("main",),
    "Iteration": ("watch", "controller", "background"),
    "Debouncer": ("signal", "wait"),
}
_VERBS = "get", "find", "items", "create", "replace", "merge_patch", "apply", "delete"
#: Users get or subclass these, and call none of them with arguments of its own.
_NOT_CALLED = "Iteration", "Duration", "ControllerManagerConfiguration", "Section"


def python_names():
    client = importlib.import_module("holdfast_common.kube.client").Client
    for verb in _VERBS:
        yield from _arguments(f"client.{verb}", getattr(client, verb))
    for name in holdfast_common.__all__:
        yield f"python {name}"
        found = getattr(holdfast_common, name)
        if inspect.isclass(found) and issubclass(found, Exception):
            yield from (f"python {name} is a {each.__name__}" for each in found.__mro__[1:-2])
        elif name not in _NOT_CALLED:
            yield from _arguments(name, found)
        for member in _MEMBERS.get(name, ()):
            yield from _arguments(f"{name}.{member}", getattr(found, member))


def _arguments(name, function):
    parameters = inspect.signature(function).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty]
    yield f"python {name} requires ({', '.join(required)})"
    for at, each in enumerate(parameters):
        place = "by keyword" if each.kind is each.KEYWORD_ONLY else f"at {at}"
        yield f"python {name} takes {each.name} {place}"


def flags():
    for main in (holdfast, *(each.main for each in SERVICES.values())):
        stop = mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True)
        with stop as parse, contextlib.suppress(SystemExit):
            parse.side_effect = SystemExit
            main([])
        yield from _flags_of(parse.call_args.args[0])


def _flags_of(parser):
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from _flags_of(command)
            continue
        for name in action.option_strings or [action.dest.upper()]:
            yield f"flag {parser.prog} {name}"
            yield from (f"flag {parser.prog} {name} {each}" for each in action.choices or ())


def settings():
    for name, service in SERVICES.items():
        schema = service.config_type.model_json_schema()
        yield from (f"setting {name} {each}" for each in _paths(schema, schema.get("$defs")))


def fields():
    for crd in yaml.safe_load_all(crd_manifests()):
        for version in crd["spec"]["versions"]:
            paths = _paths(version["schema"]["openAPIV3Schema"], {})
            yield from (f"field {crd['metadata']['name']} {version['name']} {e}" for e in paths)


def _paths(schema, definitions, above=""):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    inner = *schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")
    for each in (each for each in inner if isinstance(each, dict)):
        yield from _paths(each, definitions, above)
    for name, each in schema.get("properties", {}).items():
        yield f"{above}{name}"
        yield from _paths(each, definitions, f"{above}{name}.")


def chart_values(values=None, above=""):
    if not above:
        values = yaml.safe_load((chart_files().parent / "values.yaml").read_text())
    for name, each in values.items():
        yield f"value {above}{name}"
        if isinstance(each, dict):
            yield from chart_values(each, f"{above}{name}.")


async def metrics():
    found = []
    for name, service in SERVICES.items():
        manager = holdfast_common.Manager(name, service.config_type())
        service.install(manager)
        # A Manager registers these only when it runs.
        KubeMetrics(manager.registry)
        RuntimeMetrics(manager.registry)
        for metric, collector in manager.registry._names_to_collectors.items():
            labels = ",".join(getattr(collector, "_labelnames", ()))
            if not metric.endswith(("_created", "_bucket", "_sum", "_count")):
                found.append(f"metric {name} {metric}{{{labels}}}")
    return found


if __name__ == "__main__":
    facts = python_names(), flags(), settings(), fields(), chart_values(), asyncio.run(metrics())
    print(*sorted({each for some in facts for each in some}), sep="\n")
