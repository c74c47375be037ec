"""What users are told when the API server refuses an object: why, and what they can do."""

from holdfast_common import ApiError
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.errors import some_of
from holdfast_component_reconciler.api.inventory import CLAIM, CRD, NAMESPACE
from holdfast_component_reconciler.api.quotes import retold
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.apply import ownership
from holdfast_component_reconciler.apply.covering import differences
from holdfast_component_reconciler.apply.manifests import Manifest
from holdfast_component_reconciler.apply.refusals import is_about_immutability, unblocked


def complaint(error: ApiError, manifest: Manifest, live: Json | None, redactor: Redactor) -> str:
    item, wanted = manifest.item, manifest.body
    if live:
        earlier = displaced(wanted, live, redactor)
        redactor = redactor.extended()
        redactor.add(earlier)
        redactor.add_object(live)
    text = retold(error, redactor, wanted)
    if "duplicate entries for key" in error.message:
        return f"{text}. Remove the duplicate, or use the update policy replace, which takes it"
    cleared = live and not is_about_immutability(error) and unblocked(wanted, live, error.fields)
    if live and cleared and (others := ownership.losers(live, cleared)):
        return f"{text}. That field is left as it is, since {some_of(others)} has set it"
    if not live or not is_about_immutability(error) or item.id.type in (CRD, NAMESPACE):
        return text
    if "spec" in error.fields:  # then the API server names no field
        changed = [path for path, *_ in differences(wanted.get("spec"), live.get("spec"), "spec")]
        text += f". The manifest changes {redactor(some_of(changed))}" if changed else ""
    replaces = "the update policy recreate replaces the object"
    if item.id.type == CLAIM or item.update_policy == "Recreate":
        replaces += ", and loses its data, if its delete policy is delete as well"
    return f"{text}. If it has to change, {replaces}"


def displaced(wanted: Json, live: Json, redactor: Redactor) -> list[object]:
    """The live values in the places of the manifest's secrets: earlier ones, of whatever age."""
    return [
        old
        for _, new, old in differences(wanted, live)
        if old is not None and isinstance(new, str | int | float) and redactor.recognises(str(new))
    ]
