"""The rules that are in force: a service's own, its file's, and the ProtectionRules."""

import contextlib
from typing import cast

from holdfast_common import ConfigError
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import PROTECTION_RULES, Json, key_of
from holdfast_common.protection.binding import BoundRule
from holdfast_common.protection.presets import RuleSet
from holdfast_common.runtime.resolver import resolve
from holdfast_inspect.services import PROTECTION, RULES
from holdfast_inspect.session import Session
from holdfast_registry_protection.facade import RegistryProtectionConfiguration, rules_of


def protection_config(session: Session) -> RegistryProtectionConfiguration:
    return cast(RegistryProtectionConfiguration, session.configs[PROTECTION])


async def configured_rules(session: Session, service: str) -> list[BoundRule]:
    """Bind the service's own rules and its file's. Raises ConfigError if one cannot work."""
    if service not in RULES:
        return []
    config = session.configs[service]
    resolution = await resolve(session.discovery, config.watched)
    return [
        BoundRule(rule, resolution, config.built_in_resources) for rule in RULES[service](config)
    ]


async def rule_objects(session: Session) -> list[Json]:
    """List the ProtectionRules. Raises Forbidden if the user may not."""
    # Discovery caches its answers, so the list is asked for only once.
    listing = await session.discovery.document(PROTECTION_RULES.collection_path())
    return list((listing or {}).get("items") or ())


async def bind(session: Session, rules: RuleSet) -> list[BoundRule]:
    resolution = await resolve(session.discovery, rules.watched)
    return [BoundRule(rule, resolution, ()) for rule in rules.rules]


async def rules_of_object(session: Session, obj: Json) -> list[BoundRule]:
    """Bind a ProtectionRule's rules. An invalid one has none, and its status says why.

    Those that set no finalizer are left out, since their marks say all that there is to know.
    """
    with contextlib.suppress(ConfigError):
        spec = obj.get("spec") or {}
        rules, watched = rules_of(key_of(obj).name, spec, protection_config(session))
        return await bind(session, RuleSet([rule for rule in rules if rule.holds], watched))
    return []


async def bound_rules(session: Session, service: str) -> list[BoundRule]:
    """Bind all of the service's rules, less the ProtectionRules if the user may not list them."""
    found = await configured_rules(session, service)
    if service == PROTECTION:
        with contextlib.suppress(Forbidden):
            for obj in await rule_objects(session):
                found += await rules_of_object(session, obj)
    return found
