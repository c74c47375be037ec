"""From what a user types for a kind to a resource, by kubectl's rules."""

from collections.abc import Sequence

from holdfast_common.config.errors import suggestion
from holdfast_common.kube.objects import Json, Key, Resource, split_api_version
from holdfast_inspect.errors import BadQuestion, InspectionError
from holdfast_inspect.session import Session


def matching(typed: str, resources: Sequence[Resource]) -> list[Resource]:
    """Return one version of each resource that NAME[.VERSION][.GROUP] may mean."""
    name, _, rest = typed.lower().partition(".")

    def qualified(resource: Resource) -> bool:
        group, version = split_api_version(resource.api_version)
        return not rest or rest in (group, f"{version}.{group}") or group.startswith(rest)

    found: dict[str, Resource] = {}
    for candidate in filter(qualified, resources):
        if name in (
            candidate.plural,
            candidate.singular,
            candidate.kind.lower(),
            *candidate.short_names,
        ):
            found.setdefault(candidate.qualified_name, candidate)
    exact = [match for match in found.values() if match.group == rest]
    return exact or list(found.values())


def preferred(resources: Sequence[Resource]) -> list[Resource]:
    """Keep one version of each resource: the first, which is the one that discovery prefers."""
    return list({resource.qualified_name: resource for resource in reversed(resources)}.values())


async def candidates(session: Session, typed: str) -> list[Resource]:
    resources, failures = await session.discovery.everything()
    typed = "componentsets.holdfast.dev" if typed == "set" else typed
    if found := matching(typed, resources):
        return found
    names = {name for resource in resources for name in (resource.singular, *resource.short_names)}
    because = "".join(f"\n{failure}" for failure in failures) or suggestion(typed, names)
    raise BadQuestion(f"the server has no kind {typed!r}{because}")


async def find_object(session: Session, typed: str, name: str) -> tuple[Resource, Json]:
    """Find an object's resource and metadata. If the kind is ambiguous, the name may decide."""
    resources = await candidates(session, typed)
    namespace = session.default_namespace
    found = []
    for resource in resources:
        key = Key(namespace if resource.namespaced else "", name)
        if obj := await session.client.find(resource, key, metadata_only=True):
            found.append((resource, obj))
    meanings = " or ".join(resource.qualified_name for resource in resources)
    if len(found) > 1:
        raise BadQuestion(f"{typed!r} is ambiguous, and each has a {name!r}: write {meanings}")
    if not found:
        where = f" in namespace {namespace}" if resources[0].namespaced else ""
        raise InspectionError(f"no {name!r} of {meanings}{where}")
    if len(resources) > 1:
        session.warn(
            f"{typed!r} is ambiguous ({meanings}); only {found[0][0].qualified_name} has a {name!r}"
        )
    return found[0]
