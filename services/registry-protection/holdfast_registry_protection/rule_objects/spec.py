"""From a ProtectionRule's spec to the engine's rules."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, Literal, Self, cast, get_args

from pydantic import Field, ValidationError, model_validator

from holdfast_common import ConfigError, Section
from holdfast_common.config.load import problem_of
from holdfast_common.config.selector import LabelSelector
from holdfast_common.config.shape import dotted
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import CRDS, NAMESPACES, Json, annotations_of
from holdfast_common.protection.guards import guard_rules
from holdfast_common.protection.presets import Preset, RuleSet, preset_rules, qualified_name
from holdfast_common.protection.rules import ALLOW_DELETE, FINALIZER_PREFIX, UNPROTECTED, Guard
from holdfast_registry_protection import registry_rule
from holdfast_registry_protection.config import RegistryProtectionConfiguration
from holdfast_registry_protection.custom_rules import ReferrerSettings, RuleResource, custom_rule

GUARDS = get_args(Guard)
_WITH_CONTENTS = NAMESPACES.qualified_name, CRDS.qualified_name


class _Spec(Section):
    preset: Preset | Guard | None = None
    action: Literal["Hold", "Refuse"] | None = None
    protected: RuleResource | None = None
    referrers: Annotated[list[ReferrerSettings], Field(min_length=1)] | None = None
    selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if {bool(self.protected), bool(self.referrers)} != {not self.preset}:
            raise ValueError("set either preset, or protected and referrers")
        if self.action == "Hold" and self.preset in GUARDS:
            raise ValueError(f"the preset {self.preset} always refuses, so remove the action")
        return self


def refuses(spec: Json) -> bool:
    return spec.get("action") == "Refuse" or spec.get("preset") in GUARDS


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
    elif spec.preset in GUARDS:
        found = guard_rules(cast(Guard, spec.preset), name, finalizer)
    else:
        issuers = config.protection_rules.cluster_issuer_namespace
        found = preset_rules(cast(Preset, spec.preset), name, finalizer, issuers)
    own, of_namespace = (
        selector.compiled().requirements if selector else ()
        for selector in (spec.selector, spec.namespace_selector)
    )
    if spec.preset == "namespaces":  # both selectors are about the Namespace's labels
        own, of_namespace = (*own, *of_namespace), ()
    refusing = refuses(given)
    ways_out = (UNPROTECTED, ALLOW_DELETE) if refusing else (UNPROTECTED,)
    rules = [
        dataclasses.replace(
            rule,
            selects=Selector(own).matches if own else None,
            selects_namespace=Selector(of_namespace).matches if of_namespace else None,
            skips=functools.partial(_skips, ways_out, rule.skips),
            refuses=refusing,
            holds=rule.holds
            and not (refusing and qualified_name(found.watched[rule.protected]) in _WITH_CONTENTS),
        )
        for rule in found.rules
    ]
    return RuleSet(rules, found.watched)


def _skips(ways_out: tuple[str, ...], also: Callable[[Json], bool] | None, obj: Json) -> bool:
    annotations = annotations_of(obj)
    return any(annotations.get(name) == "true" for name in ways_out) or bool(also and also(obj))
