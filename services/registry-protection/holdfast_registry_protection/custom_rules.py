"""`rules`: protection for any kind, as the configuration file spells it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from holdfast_common import Reference, Referrer, Rule, Section, WatchedResource
from holdfast_common.config.fields import DNS_LABEL, DNS_NAME, matching
from holdfast_common.config.selector import QUALIFIED_PART, LabelSelector
from holdfast_common.protection.presets import RuleSet
from holdfast_common.references.paths import FieldPath
from holdfast_registry_protection import registry_rule

_TAKEN = {
    f"{registry_rule.GROUP}/target-finalizer": "SolAr's Target controller",
    f"{registry_rule.GROUP}/component-ref": "component-gc",
    registry_rule.BINDING_FINALIZER: "the built-in rule",
}


def usable_finalizer(name: str) -> str:
    """Return the name, or raise ValueError if no rule may have this finalizer."""
    domain = name.partition("/")[0]
    if len(domain) > 253 or not re.fullmatch(f"{DNS_NAME}/{QUALIFIED_PART}", name):
        raise ValueError(f"{name[:80]!r} is not a finalizer's name such as example.com/in-use")
    if f".{domain}".endswith((".kubernetes.io", ".k8s.io")):
        raise ValueError(f"{name} belongs to Kubernetes; a rule needs a finalizer of its own")
    if name in _TAKEN:
        raise ValueError(f"{name} belongs to {_TAKEN[name]}; a rule needs a finalizer of its own")
    return name


_Path = Annotated[str, AfterValidator(lambda text: FieldPath.parse(text).text)]
_Paths = Annotated[
    list[_Path],
    BeforeValidator(
        lambda v: [v] if isinstance(v, str) else v, json_schema_input_type=str | list[str]
    ),
]
_Scalar = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, int) else v)]


class Condition(Section):
    path: _Path
    """A field beside the name."""
    values: Annotated[list[_Scalar], Field(min_length=1)]
    """The reference counts if the field has one of these; "" stands for an unset field."""


class ReferenceSettings(Section):
    name: _Path
    """Where the referrer names the protected object."""
    namespace: _Paths = Field([])
    """Where it names the namespace: a path, or several of which the first with a value wins."""
    when: Condition | None = None

    @model_validator(mode="after")
    def _paths_fit_together(self) -> Self:
        self.reference()
        return self

    def reference(self) -> Reference:
        return Reference(
            self.name,
            namespaces=self.namespace,
            when={self.when.path: self.when.values} if self.when else None,
        )


class RuleResource(WatchedResource):
    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.complete:
            raise ValueError("set resources, and apiVersion or apiVersions")
        return self

    def watched(self) -> WatchedResource:
        return WatchedResource(**self.model_dump(include=set(WatchedResource.model_fields)))


class ReferrerSettings(RuleResource):
    references: Annotated[list[ReferenceSettings], Field(min_length=1)]
    until_stopped: bool = False
    """Count a Pod until it has stopped, and no finished Pod or Job or empty ReplicaSet."""


class RuleSettings(Section):
    name: Annotated[str, matching(DNS_LABEL, "a name of lower-case letters, digits and dashes")]
    """Names the rule in metrics and logs."""
    protected: RuleResource
    finalizer: Annotated[str, AfterValidator(usable_finalizer)]
    selector: LabelSelector | None = None
    """Protect only objects with these labels."""
    referrers: Annotated[list[ReferrerSettings], Field(min_length=1)]

    def resources(self) -> dict[str, WatchedResource]:
        """Return the rule's entries for `watchedResources`, the protected one first."""
        return dict(custom_rule(self.name, self.finalizer, self.protected, self.referrers).watched)

    def rule(self) -> Rule:
        (rule,) = custom_rule(self.name, self.finalizer, self.protected, self.referrers).rules
        return replace(rule, selects=self.selector.compiled().matches if self.selector else None)


def custom_rule(
    name: str, finalizer: str, protected: RuleResource, referrers: Sequence[ReferrerSettings]
) -> RuleSet:
    own = f"{name}_{protected.resources}"
    named = {f"{name}_{settings.resources}_{at}": settings for at, settings in enumerate(referrers)}
    rule = Rule(
        name,
        own,
        finalizer,
        [
            Referrer(
                key,
                [reference.reference() for reference in settings.references],
                None,
                settings.until_stopped,
            )
            for key, settings in named.items()
        ],
        may_dangle=True,
    )
    watched = {key: resource.watched() for key, resource in {own: protected, **named}.items()}
    return RuleSet([rule], watched)
