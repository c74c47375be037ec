"""Reading a Component's object or a Pod's log for people, with Secret values masked.

What cannot be masked, since the user may not read the Secrets that feed it, is withheld.
"""

from holdfast_common import Key
from holdfast_common.kube import codec
from holdfast_common.kube.client import Client
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import LAST_APPLIED, PODS, SECRETS, Json, annotations_of, key_of
from holdfast_common.kube.transport import Pool, Request
from holdfast_common.references.pod_specs import WORKLOADS
from holdfast_component_reconciler.api.inventory import SECRET, Inventory, type_of
from holdfast_component_reconciler.api.spec import read_component
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.redaction.redactor import HIDDEN, Redactor
from holdfast_component_reconciler.render.yaml.documents import as_yaml
from holdfast_component_reconciler.revisions.store import uncached_store
from holdfast_component_reconciler.takeover.released_status import read_status

_MOST_LINES, _LARGEST_LOG = 500, 256 << 10


class Withheld(ComponentError):
    """Text may have the value of a Secret that the user may not read, and so cannot be masked."""


async def redactor_of(obj: Json, inventory: Inventory, client: Client) -> Redactor | None:
    """Return what masks the Component's secret values, or None if it has some that are unknown."""
    if running := await uncached_store(client).load(key_of(obj), read_status(obj)):
        return running.redactor
    spec = read_component(obj).spec
    has_inputs = spec.values_from or spec.post_build.substitute_from or spec.decryption
    # A chart may look a Secret up, but then it nearly always renders one too.
    return None if has_inputs or any(item.id.type == SECRET for item in inventory) else Redactor()


async def masking_for(obj: Json, live: Json, client: Client) -> Redactor:
    """Return what masks one of the Component's objects, and the Secrets that it names."""
    inventory = await uncached_store(client).load_inventory(obj)
    if not (known := await redactor_of(obj, inventory, client)):
        raise Withheld("the Component has secret values, and its stored revision cannot be read")
    redactor = known.extended()
    redactor.add_object(live)
    for key in named_secrets(live):
        try:
            redactor.add_encoded((await client.find(SECRETS, key) or {}).get("data"))
        except Forbidden:
            raise Withheld(f"it uses the Secret {key}, which you may not read") from None
    return redactor


def named_secrets(obj: Json) -> set[Key]:
    """List the Secrets that a workload names."""
    return {
        key
        for workload in WORKLOADS
        if (workload.resource.group, workload.resource.kind) == type_of(obj)
        for reference in workload.references("Secret")
        for key in reference.targets(obj, key_of(obj).namespace)
    }


def masked_yaml(live: Json, redactor: Redactor) -> str:
    metadata = {k: v for k, v in live["metadata"].items() if k != "managedFields"}
    annotations = {k: v for k, v in annotations_of(live).items() if k != LAST_APPLIED}
    shown = live | {"metadata": metadata}
    if type_of(live) == SECRET:  # tools copy a Secret's whole manifest into its annotations
        annotations = dict.fromkeys(annotations, HIDDEN)
        shown["data"] = dict.fromkeys(live.get("data") or {}, HIDDEN)
    metadata.pop("annotations", None)
    metadata |= {"annotations": annotations} if annotations else {}
    return redactor.in_full(as_yaml(shown))


async def masked_log(
    client: Client, pod: Key, container: str, redactor: Redactor, *, previous: bool
) -> str:
    """Read the end of a container's log."""
    query = {"container": container, "previous": str(previous).lower()}
    query |= {"tailLines": str(_MOST_LINES), "limitBytes": str(_LARGEST_LOG)}
    request = Request("GET", f"{PODS.object_path(pod)}/log", query)
    async with client.transport.exchange(
        request, Pool.REQUESTS, client.timeout, lambda: None
    ) as answer:
        raw = await codec.whole(answer.content.iter_any(), 2 * _LARGEST_LOG)
    text = raw.decode(errors="replace")
    # A value that the limit has cut would not be recognised.
    return redactor.in_full(text.rpartition("\n")[0] if len(raw) >= _LARGEST_LOG else text)
