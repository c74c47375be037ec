"""What users are told when the API server refuses an object: why, and what they can do."""

from holdfast_common import ApiError
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.inventory import CLAIM, CRD, NAMESPACE
from holdfast_component_reconciler.errors import join_truncated
from holdfast_component_reconciler.plan.manifests import Manifest
from holdfast_component_reconciler.redaction.api_errors import sanitize_api_error
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.ssa import field_managers
from holdfast_component_reconciler.ssa.refusals import is_about_immutability, unblocked
from holdfast_component_reconciler.ssa.subset import differences


def describe_refusal(
    error: ApiError, manifest: Manifest, live: Json | None, redactor: Redactor
) -> str:
    item, wanted = manifest.item, manifest.body
    if live:
        earlier = displaced(wanted, live, redactor)
        redactor = redactor.extended()
        redactor.add(earlier)
        redactor.add_object(live)
    text = sanitize_api_error(error, redactor, wanted)
    if "duplicate entries for key" in error.message:
        return f"{text}. Remove the duplicate, or use the update policy replace, which takes it"
    cleared = live and not is_about_immutability(error) and unblocked(wanted, live, error.fields)
    if live and cleared and (others := field_managers.losers(live, cleared)):
        return f"{text}. That field is left as it is, since {join_truncated(others)} has set it"
    if not live or not is_about_immutability(error) or item.id.type in (CRD, NAMESPACE):
        return text
    if "spec" in error.fields:  # then the API server names no field
        changed = [path for path, *_ in differences({"spec": wanted.get("spec")}, live)]
        text += f". The manifest changes {redactor(join_truncated(changed))}" if changed else ""
    replaces = "the update policy recreate replaces the object"
    if item.id.type == CLAIM or item.update_policy == "Recreate":
        replaces += ", and loses its data, if its delete policy is delete as well"
    return f"{text}. If it has to change, {replaces}"


def displaced(wanted: Json, live: Json, redactor: Redactor) -> list[object]:
    """List the live values where the manifest has secrets, as they are earlier secrets."""
    return [
        old
        for _, new, old in differences(wanted, live)
        if old is not None and isinstance(new, str | int | float) and redactor.recognises(str(new))
    ]
