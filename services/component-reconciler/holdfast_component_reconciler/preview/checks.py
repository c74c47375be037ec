"""What can be told about a new Component without a cluster or its source."""

import dataclasses
from collections.abc import Collection

from msgspec.structs import replace

from holdfast_common import Key
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.spec import (
    Component,
    ValuesReference,
    VariablesReference,
    read_component,
    timing_of,
)
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.sources.kinds import check_remote


def check_component(obj: Json) -> None:
    """Raise ComponentError for a bad spec, which keeps a URL with a password out of the cluster."""
    component = read_component(obj)
    source = component.source
    timing_of(component.spec)
    if isinstance(source, PolledReference):
        check_remote(source)
    for values_source in component.values_sources:
        check_remote(values_source)


def check_nested(rendered: Rendered) -> None:
    """Raise ComponentError for a nested Component that would be refused."""
    name = rendered.body["metadata"].get("name")
    try:
        if not name:
            raise ComponentError("it has no name")
        check_component(rendered.body)
        read_component(rendered.body).refuse_unknown_fields()
    except ComponentError as error:
        raise ComponentError(f"{rendered.origin}: Component {name}: {error}") from None


def without_cluster(
    component: Component, given: Collection[tuple[str, Key]]
) -> tuple[Component, list[str]]:
    """Take from a Component what only a cluster has, and name the inputs among that.

    `given` has the plurals and keys of the objects that files stand in for.
    """
    component.refuse_unknown_fields()
    spec, missing = component.spec, list[str]()

    def is_missing(reference: ValuesReference | VariablesReference) -> bool:
        place = f"{reference.kind.lower()}s", Key(component.key.namespace, reference.name)
        missing.extend([] if place in given else [f"{reference.kind} {reference.name}"])
        return place not in given

    values = tuple(
        replace(ref, optional=True) if is_missing(ref) else ref for ref in spec.values_from
    )
    variables = tuple(
        replace(ref, optional=True) if is_missing(ref) else ref
        for ref in spec.post_build.substitute_from
    )
    post_build = replace(spec.post_build, substitute_from=variables)
    spec = replace(spec, values_from=values, post_build=post_build, kube_config=None)
    raw = component.raw | {
        "spec": {k: v for k, v in component.raw["spec"].items() if k != "kubeConfig"}
    }
    return dataclasses.replace(component, raw=raw, spec=spec), missing
