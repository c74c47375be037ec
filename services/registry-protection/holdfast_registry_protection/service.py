"""registry-protection as rules on the protection engine."""

from holdfast_common import Manager, Rule, Service
from holdfast_common.protection.engine import Engine
from holdfast_registry_protection.config import RegistryProtectionConfiguration
from holdfast_registry_protection.registry_rule import registry_rule
from holdfast_registry_protection.rule_objects.supervisor import follow_rule_objects


def rules(config: RegistryProtectionConfiguration) -> list[Rule]:
    settings = config.registry_rule
    built_in = registry_rule(grant_needed_to_keep=settings.require_grant_to_keep)
    return ([built_in] if settings.enabled else []) + [rule.rule() for rule in config.rules]


def _install(manager: Manager[RegistryProtectionConfiguration]) -> None:
    engine = Engine(manager, rules(manager.config))
    if manager.config.protection_rules.enabled:
        follow_rule_objects(manager, engine)


SERVICE = Service(
    "registry-protection",
    "Keep a Registry, or any other kind, while something uses it.",
    RegistryProtectionConfiguration,
    _install,
)
main = SERVICE.main
