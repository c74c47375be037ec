"""From a ProtectionRule's spec to the engine's rules."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, Self

from pydantic import Field, ValidationError, model_validator

from holdfast_common import ConfigError, Section
from holdfast_common.config.load import problem_of
from holdfast_common.config.shape import dotted
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_common.protection.presets import Preset, RuleSet, preset_rules
from holdfast_common.protection.rules import FINALIZER_PREFIX, UNPROTECTED
from holdfast_registry_protection import registry_rule
from holdfast_registry_protection.config import RegistryProtectionConfiguration
from holdfast_registry_protection.custom_rules import ReferrerSettings, RuleResource, custom_rule
from holdfast_registry_protection.selector import LabelSelector


class _Spec(Section):
    preset: Preset | None = None
    protected: RuleResource | None = None
    referrers: Annotated[list[ReferrerSettings], Field(min_length=1)] | None = None
    selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if {bool(self.protected), bool(self.referrers)} != {not self.preset}:
            raise ValueError("set either preset, or protected and referrers")
        return self


def rules_of(name: str, given: Json, config: RegistryProtectionConfiguration) -> RuleSet:
    """Turn a ProtectionRule's spec into rules. Raises ConfigError if it is invalid."""
    try:
        spec = _Spec.model_validate(given)
    except ValidationError as failure:
        problems = (
            f"{dotted(('spec', *error['loc']))}: {problem_of(error)}" for error in failure.errors()
        )
        raise ConfigError("; ".join(problems)) from None
    finalizer = FINALIZER_PREFIX + name
    for settings in config.rules:
        if settings.finalizer == finalizer:
            raise ConfigError(f"the rule {settings.name} of the configuration file has {finalizer}")
    if name in (registry_rule.NAME, *(settings.name for settings in config.rules)):
        name = f"ProtectionRule/{name}"
    if spec.protected and spec.referrers:
        found = custom_rule(name, finalizer, spec.protected, spec.referrers)
    else:
        assert spec.preset
        issuers = config.protection_rules.cluster_issuer_namespace
        found = preset_rules(spec.preset, name, finalizer, issuers)
    selects, selects_namespace = (
        selector.compiled().matches if selector and selector.compiled().requirements else None
        for selector in (spec.selector, spec.namespace_selector)
    )
    rules = [
        dataclasses.replace(
            rule,
            selects=selects,
            selects_namespace=selects_namespace,
            skips=functools.partial(_skips, rule.skips),
        )
        for rule in found.rules
    ]
    return RuleSet(rules, found.watched)


def _skips(also: Callable[[Json], bool] | None, obj: Json) -> bool:
    return annotations_of(obj).get(UNPROTECTED) == "true" or bool(also and also(obj))
