"""What can be told about a Component's spec without a cluster or its source."""

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.api.spec import read_component, timing_of
from holdfast_component_reconciler.sources.kinds import check_remote


def check_component(obj: Json) -> None:
    """Raise ComponentError for a bad spec, which keeps a URL with a password out of the cluster."""
    component = read_component(obj)
    source = component.source
    timing_of(component.spec)
    if isinstance(source, PolledReference):
        check_remote(source)
    for values_source in component.values_sources:
        check_remote(values_source)
