"""Checking nested Components, and doing without a cluster."""

import dataclasses
from collections.abc import Collection

from msgspec.structs import replace

from holdfast_common import Key
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.api.sets import read_set
from holdfast_component_reconciler.api.spec import (
    Component,
    ValuesReference,
    VariablesReference,
    read_component,
)
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.inputs.checks import check_component


def check_nested(rendered: Rendered) -> None:
    """Raise ComponentError for a nested Component or set that would be refused."""
    kind, name = rendered.body["kind"], rendered.body["metadata"].get("name")
    try:
        if not name:
            raise ComponentError("it has no name")
        if kind == "ComponentSet":
            read_set(rendered.body)
        else:
            check_component(rendered.body)
            read_component(rendered.body).refuse_unknown_fields()
    except ComponentError as error:
        raise ComponentError(f"{rendered.origin}: {kind} {name}: {error}") from None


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
