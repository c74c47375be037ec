"""A ProtectionRule's status, as a pure function of what is known about it."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from holdfast_common.kube.conditions import condition
from holdfast_common.kube.objects import Json
from holdfast_common.kube.reviews import in_words
from holdfast_registry_protection.rule_objects.assessment import Assessment

PROTECTING = "Protecting"
STARTING = "Starting"
_WHICH = {
    None: "are in use",
    "namespaces": "hold data or running workloads",
    "crds": "have instances",
    "claims": "are bound",
}
_KEEPS = "it protects, but releases nothing"


class Health(NamedTuple):
    """The reason and message of the Ready condition."""

    reason: str
    message: str

    @property
    def ready(self) -> bool:
        return self.reason == PROTECTING


class Progress(NamedTuple):
    """What the running rule has met."""

    #: Why some referrers cannot be seen.
    blind_spots: Sequence[str] = ()
    refusal: str | None = None
    #: Why the webhook does not follow the rules, if it does not.
    webhook_failure: str | None = None
    caught_up: bool = True
    #: The rule is to refuse deletions, but the service answers no review.
    lacks_webhook: bool = False


def invalid(problem: object, recorded: Sequence[str]) -> Health:
    left = ". What has its finalizer keeps it until the rule is mended or deleted"
    return Health("Invalid", f"{problem}{left if recorded else ''}")


def health_of(assessment: Assessment, progress: Progress, *, preset: bool) -> Health:
    effect = f"Until then {_KEEPS if assessment.runnable else 'it does nothing'}"
    guard = assessment.bound[0].rule.guard
    if assessment.lacking:
        remedy = (
            f"Set the chart's registryProtection.{'guardRights' if guard else 'presetRights'}"
            if preset
            else "With the chart, put them in a ClusterRole with the label "
            "holdfast.dev/aggregate-to-registry-protection=true"
        )
        lack = in_words(assessment.lacking)
        return Health(
            "RightsMissing", f"The service lacks these rights: {lack}. {remedy}. {effect}"
        )
    if assessment.broken_paths:
        return Health("InvalidPath", f"{'. '.join(assessment.broken_paths)}. Until then {_KEEPS}")
    unserved = [
        assessment.resolution.locations[bound.rule.protected].explanation
        for bound in assessment.bound
        if bound.protected is None
    ]
    if unserved:
        return Health("ResourceMissing", "; ".join(unserved))
    if progress.blind_spots:
        return Health("ReferrersUnknown", f"{'; '.join(progress.blind_spots)}. Meanwhile {_KEEPS}")
    if progress.refusal:
        return Health("WriteFailed", progress.refusal)
    if not progress.caught_up:
        return Health(STARTING, "Looking at what is in use")
    refuses = any(bound.rule.refuses for bound in assessment.bound)
    meanwhile = (
        "Only the admission policy refuses" if refuses else "Deletions are held, not refused"
    )
    if progress.lacks_webhook:
        why = "the service serves no webhook; set protectionRules.webhookConfiguration"
        return Health("WebhookMissing", f"{meanwhile}, if it is installed: {why}")
    if progress.webhook_failure:
        return Health("WebhookOutdated", f"{meanwhile}: {progress.webhook_failure}")
    kinds = " and ".join(resource.qualified_name for resource in assessment.protected)
    notes = [*assessment.paths.spare, *assessment.paths.unchecked]
    if not preset:  # an optional referrer with a typo in its name looks just the same
        locations = assessment.resolution.locations
        notes += [
            locations[name].explanation for bound in assessment.bound for name in bound.absent
        ]
    doing, which = "Refuses to delete" if refuses else "Protects", _WHICH[guard]
    return Health(PROTECTING, "; ".join([f"{doing} the {kinds} that {which}", *notes]))


class Report(NamedTuple):
    """All that goes into a ProtectionRule's status."""

    generation: int
    health: Health
    #: None if the rule does not run, and so cannot count.
    protected: int | None
    #: Every resource whose objects may have the rule's finalizer.
    recorded: tuple[str, ...]

    def status(self, before: Json, now: datetime) -> Json:
        state = "True" if self.health.ready else "False"
        ready = condition(before, "Ready", state, *self.health, now)
        uncounted = before.get("protectedCount", 0) if self.recorded else 0
        return {
            "observedGeneration": self.generation,
            "conditions": [{**ready, "observedGeneration": self.generation}],
            "protectedCount": uncounted if self.protected is None else self.protected,
            "protectedResources": list(self.recorded),
        }
