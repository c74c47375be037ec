"""What the cluster says about a rule: its kinds, its paths, and our rights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from holdfast_common.kube.client import Client
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.objects import CRDS, NAMESPACES, Resource
from holdfast_common.kube.reviews import Right, lacking
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.path_check import PathFindings, check_paths
from holdfast_common.protection.presets import RuleSet
from holdfast_common.runtime.resolver import Resolution, resolve

_EVERYTHING = Resource("*/*", "*", "*", namespaced=False)


@dataclass(frozen=True)
class Assessment:
    """What the cluster says about a rule. The rule runs on while new assessments are equal."""

    resolution: Resolution
    lacking: Sequence[Right]
    broken_paths: Sequence[str]
    paths: PathFindings = field(compare=False)
    bound: Sequence[BoundRule] = field(compare=False)

    @property
    def runnable(self) -> list[BoundRule]:
        """The rules that can run.

        A rule that cannot see some referrers still runs: it protects, and releases nothing.
        """
        return [
            bound
            for bound in self.bound
            if bound.protected
            if not any(
                right.resource == bound.protected
                or (right.resource == NAMESPACES and bound.reads_namespaces)
                for right in self.lacking
            )
        ]

    @property
    def protected(self) -> list[Resource]:
        return [bound.protected for bound in self.runnable if bound.protected]

    @property
    def may_improve(self) -> bool:
        """Whether it is worth looking again soon."""
        return bool(self.lacking or self.resolution.problems or self.paths.unchecked)


async def assess(
    client: Client,
    rules: RuleSet,
    namespace: str,
    before: Assessment | None,
    *,
    preset: bool,
    thorough: bool,
) -> Assessment:
    """Check a rule's kinds, its paths and our rights against the cluster.

    It trusts what was in order `before`, unless it is `thorough` or the served kinds changed.
    Raises ConfigError for a rule that cannot work, and KubeError.
    """
    discovery = Discovery(client)
    resolution = await resolve(discovery, rules.watched)
    if before:
        resolution = resolution.filled_from(before.resolution)
        before = None if thorough or resolution != before.resolution else before
    bound = [BoundRule(rule, resolution, ()) for rule in rules.rules]
    needed = dict.fromkeys(
        right for bound_rule in bound for right in _rights(bound_rule, namespace)
    )
    missing = await lacking(client, before.lacking if before else list(needed))
    if preset:  # it knows the paths of several releases, so some are always missing
        paths = PathFindings()
    elif before and not before.paths.unchecked:
        paths = before.paths
    else:
        paths = await check_paths(discovery, bound[0])
    for bound_rule in bound:
        bound_rule.blind_spots += paths.broken
    return Assessment(resolution, missing, paths.broken, paths, bound)


def _rights(bound: BoundRule, namespace: str) -> Iterator[Right]:
    def on(resource: Resource, *verbs: str, everywhere: bool = False) -> Iterator[Right]:
        scope = namespace if resource.namespaced and not everywhere else ""
        return (Right(verb, resource, scope) for verb in verbs)

    if len(bound.resolution.resources) < len(bound.resolution.watched):
        yield from on(CRDS, "get")  # to prove that a kind is not installed
    if bound.protected is None:
        return
    yield from on(bound.protected, "get", "list", "watch", "patch")
    if bound.rule.guard == "crds":
        yield from on(_EVERYTHING, "list", "watch")
    for referrer in bound.referrers:
        yield from on(referrer.resource, "list", "watch", everywhere=referrer.crosses_namespaces)
    if bound.grants:
        yield from on(bound.grants, "list", "watch")
    if bound.reads_namespaces:
        yield from on(NAMESPACES, "get", "list", "watch")
