"""Checking a rule's paths against its referrers' schemas: a typo would protect nothing."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

import structlog

from holdfast_common.kube.client import Client
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.openapi import schema_of
from holdfast_common.protection.binding import BoundReferrer, BoundRule
from holdfast_common.references.paths import FieldPath
from holdfast_common.references.schema_paths import SCALAR, TEXT, Schema

log = structlog.get_logger()

_MOST_REPORTED = 10
#: A schema is published a little later than its resource.
_PAUSES = (1, 2, 5, 30, 300)


class PathFindings(NamedTuple):
    """What a check of a rule's paths has found."""

    #: Paths without which a reference can never count as it was meant to.
    broken: tuple[str, ...] = ()
    #: Namespace paths beside one that exists. They may be meant for another release of the kind.
    spare: tuple[str, ...] = ()
    #: Why some paths could not be checked.
    unchecked: tuple[str, ...] = ()


async def check_paths(discovery: Discovery, bound: BoundRule) -> PathFindings:
    broken, spare, unchecked = list[str](), list[str](), list[str]()
    for referrer in bound.referrers:
        kind = referrer.resource.kind
        try:
            schema = Schema(*await schema_of(discovery, referrer.resource))
        except KubeError as error:
            unchecked.append(f"the paths in {kind} were not checked: {error}")
            continue
        for path, types, needed in _impossible(schema, referrer):
            if len(found := broken if needed else spare) < _MOST_REPORTED:
                nearest = await asyncio.to_thread(schema.nearest, path.steps, types)
                hint = f"; the nearest path that can is {nearest}" if nearest else ""
                found.append(f"{path.text} cannot lead to a value in a {kind}{hint}")
    return PathFindings(
        *(tuple(dict.fromkeys(problems)) for problems in (broken, spare, unchecked))
    )


def _impossible(
    schema: Schema, referrer: BoundReferrer
) -> Iterator[tuple[FieldPath, frozenset[str], bool]]:
    """Yield each path that the schema rules out.

    With it come the types that it should lead to, and whether its reference needs it.
    """
    for reference in referrer.spec.references:
        for path, types in [
            (reference.name, TEXT),
            *((path, SCALAR) for path in reference.conditions),
        ]:
            if not schema.allows(path.steps, types):
                yield path, types, True
        missing = [path for path in reference.namespaces if not schema.allows(path.steps)]
        yield from ((path, TEXT, len(missing) == len(reference.namespaces)) for path in missing)


async def warn_of_bad_paths(client: Client, bound: BoundRule) -> None:
    """Log the paths that cannot exist, for a user's rule that has no status. It never returns."""
    said = set[str]()
    for pause in _PAUSES:
        found = await check_paths(Discovery(client), bound)
        for problem in {*found.broken, *found.spare} - said:
            log.warning("a path cannot exist", rule=bound.rule.name, problem=problem)
            said.add(problem)
        if not found.unchecked:
            break
        if pause == _PAUSES[-1]:
            log.warning("cannot check the paths", rule=bound.rule.name, why=found.unchecked)
        await asyncio.sleep(pause)
    await asyncio.Future()
