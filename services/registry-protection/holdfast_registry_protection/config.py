"""registry-protection's configuration kind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from holdfast_common import Section, WatchedResource
from holdfast_common.config.fields import DNS_LABEL, NameOrEmpty, matching
from holdfast_common.config.manager import FieldPath
from holdfast_common.protection.settings import ProtectionConfiguration
from holdfast_common.references.catalog import CLUSTER_ISSUER_NAMESPACE
from holdfast_registry_protection import registry_rule
from holdfast_registry_protection.custom_rules import RuleSettings


class RegistryRuleSettings(Section):
    enabled: bool = True
    """Whether to protect SolAr's Registries. Without SolAr, the rule idles."""
    require_grant_to_keep: bool = False
    """Whether a Target in another namespace needs a ReferenceGrant to keep protection too."""


class RuleObjectSettings(Section):
    enabled: bool = True
    """Whether to enforce ProtectionRules. Switch it off in a second instance of the same scope."""
    cluster_issuer_namespace: Annotated[str, matching(DNS_LABEL, "a namespace's name")] = (
        CLUSTER_ISSUER_NAMESPACE
    )
    """cert-manager's --cluster-resource-namespace, where ClusterIssuers have their Secrets."""
    webhook_configuration: NameOrEmpty = ""
    """A ValidatingWebhookConfiguration whose `rules` the service keeps in step with them."""


class RegistryProtectionConfiguration(ProtectionConfiguration):
    default_resources: ClassVar[Mapping[str, WatchedResource]] = registry_rule.RESOURCES

    inspected: ClassVar[Sequence[str]] = (
        *ProtectionConfiguration.inspected,
        *("rules", "registryRule", "protectionRules"),
    )

    registry_rule: RegistryRuleSettings = RegistryRuleSettings()
    rules: Annotated[list[RuleSettings], Field(max_length=100)] = Field([])
    """More kinds to protect."""
    protection_rules: RuleObjectSettings = RuleObjectSettings()

    @property
    def watched(self) -> Mapping[str, WatchedResource]:
        watched = {
            name: resource
            for name, resource in self.watched_resources.items()
            if self.registry_rule.enabled or name not in self.default_resources
        }
        for rule in self.rules:
            watched |= rule.resources()
        return watched

    @property
    def serves_webhook(self) -> bool:
        return super().serves_webhook or bool(self.protection_rules.webhook_configuration)

    @property
    def published(self) -> Mapping[str, object]:
        rules = [
            settings.model_dump(by_alias=True, exclude_defaults=True) for settings in self.rules
        ]
        return {"namespace": self.namespace, "rules": rules} if rules else {}

    def conflicts(self) -> Iterator[tuple[list[FieldPath], str]]:
        yield from super().conflicts()
        names, finalizers = {registry_rule.NAME}, {}
        if self.registry_rule.enabled:
            finalizers[registry_rule.REGISTRY_FINALIZER] = registry_rule.NAME
        elif not (self.rules or self.protection_rules.enabled):
            yield [("registryRule", "enabled")], "with this off and no rules, nothing is protected"
        if self.protection_rules.webhook_configuration and not self.protection_rules.enabled:
            yield (
                [("protectionRules", "webhookConfiguration")],
                "this needs protectionRules.enabled",
            )
        for at, rule in enumerate(self.rules):
            if rule.name in names:
                yield [("rules", at, "name")], f"there is already a rule named {rule.name}"
            if rule.finalizer in finalizers:
                yield (
                    [("rules", at, "finalizer")],
                    f"rule {finalizers[rule.finalizer]} has this finalizer too, so each would "
                    "remove the other's protection; list all referrers in one rule",
                )
            names.add(rule.name)
            finalizers[rule.finalizer] = rule.name
