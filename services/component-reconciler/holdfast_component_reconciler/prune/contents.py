"""Listing what is in a Namespace, or is an instance of a CRD or API."""

from collections.abc import Sequence
from typing import NamedTuple

from holdfast_common import KubeError
from holdfast_common.concurrency import gather_limited
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Json, Resource
from holdfast_component_reconciler.api.inventory import CRD, Item
from holdfast_component_reconciler.api.spec import TypePattern
from holdfast_component_reconciler.cluster.mapper import RESTMapper, is_established
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.plan.data import NOISE
from holdfast_component_reconciler.prune.lineage import Found, Lineage


class Listing(NamedTuple):
    """The objects that a search has found, and what it could not see."""

    objects: Sequence[Found] = ()
    #: The resources that may not be listed.
    unseen: Sequence[str] = ()
    #: What else went wrong.
    failure: str = ""


async def instances_of(item: Item, live: Json, mapper: RESTMapper, lineage: Lineage) -> Listing:
    """List the instances of a CRD or APIService."""
    try:
        if item.id.type != CRD:
            served = await mapper.in_groups(lambda group: group == live["spec"].get("group"))
            resources = served if live["spec"].get("service") else []
        else:
            resources = [_resource_of(live)] if is_established(live) else []
        return await _instances(resources, lineage)
    except (KubeError, ComponentError) as error:
        return Listing(failure=str(error))


async def instances_matching(
    patterns: Sequence[TypePattern], mapper: RESTMapper, lineage: Lineage
) -> Listing:
    if not patterns:
        return Listing()
    try:
        served = await mapper.in_groups(lambda g: any(p.matches_group(g) for p in patterns))
        resources = [r for r in served if any(p.matches(r.group, r.kind) for p in patterns)]
        return await _instances(resources, lineage)
    except (KubeError, ComponentError) as error:
        return Listing(failure=str(error))


async def residents_of(namespace: str, mapper: RESTMapper, lineage: Lineage) -> Listing:
    objects, unseen = list[Found](), list[str]()

    async def search(resource: Resource) -> None:
        try:
            objects.extend(await lineage.listed(resource, namespace, whole=False))
        except Forbidden:
            unseen.append(resource.qualified_name)

    mapper.forget()
    try:
        discovered = await mapper.discover()
        for version, failure in discovered.failures.items():
            return Listing(failure=f"{version}: {failure}")
        served = {r.qualified_name: r for listed in discovered.resources.values() for r in listed}
        await gather_limited(list(filter(_is_deleted_with_namespace, served.values())), search)
    except KubeError as error:
        return Listing(failure=str(error))
    return Listing(sorted(objects, key=lambda found: found.id), sorted(unseen))


def _is_deleted_with_namespace(resource: Resource) -> bool:
    stored = {"list", "delete"} <= set(resource.verbs)
    return resource.namespaced and stored and (resource.group, resource.kind) not in NOISE


async def _instances(resources: Sequence[Resource], lineage: Lineage) -> Listing:
    objects = []
    for resource in resources:
        if "list" in resource.verbs:
            objects += await lineage.listed(resource, "", whole=False)
    return Listing(objects)


def _resource_of(crd: Json) -> Resource:
    spec = crd["spec"]
    version = next((entry["name"] for entry in spec["versions"] if entry["served"]), None)
    if version is None:
        raise NotServed(404, "it serves no version")
    names, namespaced = spec["names"], spec["scope"] == "Namespaced"
    return Resource(
        f"{spec['group']}/{version}", names["plural"], names["kind"], namespaced, verbs=("list",)
    )
