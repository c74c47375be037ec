"""Who made an object, and would make it again."""

from typing import NamedTuple

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.facade import OWNER_ID


class Controller(NamedTuple):
    """The owner that an object's controller reference names."""

    api_version: str
    kind: str
    name: str
    uid: str


class Origin(NamedTuple):
    """The controller or the deployed Component that made an object."""

    controller: Controller | None = None
    #: The deployed Component, as `namespace/name`.
    component: str = ""


def origin_of(obj: Json) -> Origin:
    for reference in obj["metadata"].get("ownerReferences") or ():
        # The controller comes first, since it may have copied a Component's annotation along.
        if reference.get("controller"):
            return Origin(
                Controller(
                    reference["apiVersion"], reference["kind"], reference["name"], reference["uid"]
                )
            )
    return Origin(None, annotations_of(obj).get(OWNER_ID, "").partition("/")[2])
