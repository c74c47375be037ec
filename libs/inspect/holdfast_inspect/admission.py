"""Whether the chart's admission policies keep authors from gaining the reconciler's rights."""

from collections.abc import Iterator

from holdfast_common import Key, KubeError
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_inspect.findings import FAULT, NOTE, OK, Finding
from holdfast_inspect.installation import charted_instances
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session

_ADMISSION = "admissionregistration.k8s.io/v1"
_POLICIES = Resource(_ADMISSION, "validatingadmissionpolicies", "ValidatingAdmissionPolicy", False)
_BINDINGS = Resource(
    _ADMISSION, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", False
)
_CHECK = "rights"
_GAIN = f"can gain {RECONCILER}'s rights"


async def about_policies(session: Session, *, running: bool) -> list[Finding]:
    """Check the policies of each release that lends its rights in the session's namespace.

    `running` tells whether the service holds a Lease, also if it runs without the chart.
    """
    if not (instances := await charted_instances(session, RECONCILER)):
        if not running or not _lends_rights(session.configs[RECONCILER].model_dump(by_alias=True)):
            return []
        message = (
            f"no release of the chart was found. Without its policies, whoever may write a "
            f"Component {_GAIN}, unless defaultServiceAccount and noCrossNamespaceRefs are set"
        )
        return [Finding(NOTE, _CHECK, "admission policy", message)]
    found = []
    try:
        # Kubernetes 1.30 gives an empty list of this kind no `items`, which `client.items` refuses.
        listed = await session.client.get_path(_BINDINGS.collection_path(None))
        bindings = [obj["spec"] for obj in listed.get("items") or ()]
        for key, settings in instances.items():
            namespace = settings.get("namespace") or None
            elsewhere = namespace and session.namespace not in (None, namespace)
            if elsewhere or not _lends_rights(settings):
                continue
            for guarded in ("components", "sets", "sources"):
                name = f"{key.name}-{guarded}.{key.namespace}"
                policy = await session.client.find(_POLICIES, Key("", name))
                own = [binding for binding in bindings if binding["policyName"] == name]
                found.append(_judge(name, _flaw(policy, own, namespace), key))
    except KubeError as error:
        return [Finding(NOTE, _CHECK, "admission policy", f"not checked: {error}")]
    return found


def about_foreign_source(component: Json) -> Iterator[Finding]:
    """Note a source in another namespace. A policy sees only the Components beside a source."""
    key = key_of(component)
    for source in ((component.get("spec") or {}).get("sourceRef") or {}).values():
        if source.get("namespace") not in (None, "", key.namespace):
            place = Key(source["namespace"], source.get("name", ""))
            message = f"whoever may edit {place}, its source, deploys with this Component's rights"
            yield Finding(NOTE, _CHECK, f"Component {key}", message)


def _lends_rights(settings: Json) -> bool:
    return not (settings.get("defaultServiceAccount") and settings.get("noCrossNamespaceRefs"))


def _judge(name: str, flaw: str, instance: Key) -> Finding:
    subject = f"{_POLICIES.kind} {name}"
    if not flaw:
        return Finding(OK, _CHECK, subject, "is enforced")
    remedy = f"Upgrade the chart in {instance.namespace} with admissionPolicy.enabled=true"
    return Finding(FAULT, _CHECK, subject, f"{flaw}, so an author {_GAIN}. {remedy}")


def _flaw(policy: Json | None, bindings: list[Json], namespace: str | None) -> str:
    """Say why the policy does not hold wherever the service works, or return "" if it does."""
    if policy is None:
        return "is missing"
    spec = policy["spec"]
    if not bindings:
        return "has no binding"
    if not any(
        "Deny" in binding["validationActions"] and _is_whole(binding) for binding in bindings
    ):
        return "has a binding that does not deny, or not everywhere"
    # The chart itself lets the policy on sources fail open, because that needs the Component CRD.
    if spec["failurePolicy"] != "Fail" and "paramKind" not in spec:
        return f"has the failurePolicy {spec['failurePolicy']}"
    watched = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    if spec["matchConstraints"].get("namespaceSelector") not in (None, {}, watched):
        return "is limited to other namespaces than the service is"
    return ""


def _is_whole(binding: Json) -> bool:
    """Tell whether the binding narrows its policy in no way."""
    narrowing = binding.get("matchResources") or {}
    return not any(value for field, value in narrowing.items() if field != "matchPolicy")
