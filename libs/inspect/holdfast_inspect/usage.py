"""What uses the objects of a kind, whether or not any rule protects them."""

import typing
from typing import NamedTuple

from holdfast_common import Key
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Resource
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.path_check import check_paths
from holdfast_common.protection.presets import Preset, RuleSet, preset_rules, unprotected_rules
from holdfast_inspect.origins import Origin
from holdfast_inspect.rules import bind, bound_rules, protection_config, rule_objects
from holdfast_inspect.services import RULES
from holdfast_inspect.session import Session
from holdfast_inspect.snapshot import RuleSnapshot, add_referrers

NO_USERS_KNOWN = (
    "nothing tells what uses {}. Holdfast knows the presets' kinds, claims, volumes and service "
    "accounts; for another, write a ProtectionRule, or pass a file of rules as --config"
)


class ReferringObject(NamedTuple):
    """An object that uses another, and who made it."""

    resource: Resource
    key: Key
    uid: str
    origin: Origin


class Usage:
    """Finds an object's referrers. It makes each list once, however many are asked about."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._rules: dict[str, list[BoundRule]] = {}
        self._snapshots: dict[tuple[BoundRule, str], RuleSnapshot] = {}
        #: What could not be seen, with why.
        self.unseen: dict[str, None] = {}

    async def rules_for(self, kind: Resource) -> list[BoundRule]:
        """Return every rule that knows of referrers to this kind."""
        if kind.group_kind not in self._rules:
            self._rules[kind.group_kind] = [*await self._built_in(kind), *await self._own(kind)]
        return self._rules[kind.group_kind]

    async def users(
        self, kind: Resource, key: Key, *, within: str | None = None
    ) -> list[ReferringObject]:
        """List the object's active referrers.

        `within` is the namespace to list, empty for all; by default the object's own.
        """
        found: dict[str, ReferringObject] = {}
        for bound in await self.rules_for(kind):
            snapshot = await self._snapshot(bound, key.namespace if within is None else within)
            for referrer in snapshot.active(key):
                found[referrer.uid] = ReferringObject(
                    referrer.resource,
                    referrer.key,
                    referrer.uid,
                    snapshot.origins[referrer.uid],
                )
        return list(found.values())

    async def _snapshot(self, bound: BoundRule, namespace: str) -> RuleSnapshot:
        if (bound, namespace) not in self._snapshots:
            self._snapshots[bound, namespace] = snapshot = RuleSnapshot("", bound)
            await add_referrers(self._session, snapshot, namespace or None)
            self.unseen |= dict.fromkeys(snapshot.unknown)
        return self._snapshots[bound, namespace]

    async def _built_in(self, kind: Resource) -> list[BoundRule]:
        issuers = protection_config(self._session).protection_rules.cluster_issuer_namespace
        known = [preset_rules(preset, preset, "", issuers) for preset in typing.get_args(Preset)]
        for rules, watched in (*known, *unprotected_rules(issuers)):
            for rule in (rule for rule in rules if rule.protected == kind.qualified_name):
                return await bind(self._session, RuleSet([rule], watched))
        return []

    async def _own(self, kind: Resource) -> list[BoundRule]:
        """Return SolAr's rules and the user's for this kind."""
        try:
            await rule_objects(self._session)
        except Forbidden:
            self.unseen[
                "protectionrules.holdfast.dev cannot be listed, and may know more users"
            ] = None
        found = [
            bound
            for service in RULES
            for bound in await bound_rules(self._session, service)
            if bound.protected and bound.protected.group_kind == kind.group_kind
            if not bound.rule.yields_to_teardown
        ]
        for bound in (candidate for candidate in found if candidate.rule.may_dangle):
            self.unseen |= dict.fromkeys((await check_paths(self._session.discovery, bound)).broken)
        return found
