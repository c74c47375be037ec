"""Asking the API server who we are, and what we may do."""

import asyncio
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from holdfast_common.kube.client import Client
from holdfast_common.kube.objects import Json, Resource
from holdfast_common.kube.transport import Request


class Right(NamedTuple):
    """The permission to use one verb on one resource."""

    verb: str
    resource: Resource
    #: Empty for the whole cluster.
    namespace: str = ""


async def own_user(client: Client) -> str:
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    status = await _review(client, path, {"kind": "SelfSubjectReview"})
    return str(status["userInfo"]["username"])


async def lacking(client: Client, rights: Sequence[Right]) -> list[Right]:
    """Return those of the rights that the client does not have. Raises KubeError."""

    async def allowed(right: Right) -> bool:
        asked = {
            "verb": right.verb,
            "group": right.resource.group,
            "resource": right.resource.plural,
            "namespace": right.namespace,
        }
        review = {"kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool((await _review(client, path, review)).get("allowed"))

    answers = await asyncio.gather(*map(allowed, rights))
    return [right for right, granted in zip(rights, answers, strict=True) if not granted]


def in_words(rights: Iterable[Right]) -> str:
    """Describe rights, as in `patch on secrets; list, watch on pods, jobs.batch`."""
    verbs: dict[str, list[str]] = {}
    for right in rights:
        where = f" in namespace {right.namespace}" if right.namespace else ""
        verbs.setdefault(right.resource.qualified_name + where, []).append(right.verb)
    resources: dict[str, list[str]] = {}
    for resource, own in verbs.items():
        resources.setdefault(", ".join(own), []).append(resource)
    return "; ".join(f"{own} on {', '.join(names)}" for own, names in resources.items())


async def _review(client: Client, path: str, body: Json) -> Json:
    # This POST stores nothing, so standbys and dry runs may send it too.
    reader = dataclasses.replace(client, write_guard=lambda: None)
    status: Json = (await reader.send(Request("POST", path, body=body)))["status"]
    return status
