"""What Helm's annotations on a live object say."""

from holdfast_common import Key
from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.spec import Component


def release_of(live: Json) -> Key | None:
    """Return the Helm release that has made the object, if any."""
    annotations = annotations_of(live)
    name = annotations.get("meta.helm.sh/release-name")
    return Key(annotations.get("meta.helm.sh/release-namespace", ""), name) if name else None


def is_of_release(live: Json, component: Component) -> bool:
    """Tell whether helm made it for the release that has the Component's name and namespace."""
    return release_of(live) == Key(component.target_namespace, component.release_name)
