"""notifier's configuration kind."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from holdfast_common import ControllerManagerConfiguration, Duration, WatchedResource
from holdfast_common.config.fields import DNS_LABEL, DNS_NAME, Address, PositiveDuration, matching
from holdfast_common.config.manager import Flag, Workers

_Place = Annotated[str, matching(rf"{DNS_LABEL}/{DNS_NAME}", "NAMESPACE/NAME")]


class NotifierConfiguration(ControllerManagerConfiguration):
    default_resources: ClassVar[Mapping[str, WatchedResource]] = {
        plural: WatchedResource(resources=plural, api_version=f"{group}/v1alpha1", optional=True)
        for plural, group in (
            ("notifiers", "holdfast.dev"),
            ("components", "core.cs.sap.com"),
            ("componentsets", "holdfast.dev"),
        )
    }
    flags: ClassVar[Mapping[str, Flag]] = {
        **ControllerManagerConfiguration.flags,
        "receiver-bind-address": Flag(
            "receiverBindAddress", "where pushes are taken (:8082; 0 for off)"
        ),
        "cluster-name": Flag("clusterName", "what messages and commit statuses call this cluster"),
    }

    concurrency: Workers = 256
    """How many Notifiers may be sending at once."""
    cluster_name: Annotated[str, matching(r"[\w.-]{0,63}", "a name such as prod-eu")] = ""
    """What messages and commit statuses call this cluster. Empty: the start of its UID."""
    receiver_bind_address: Address = ":8082"
    """Where pushes are taken; 0 for nowhere."""
    global_notifiers: list[_Place] = Field([])
    """The Notifiers that hear every namespace, each as NAMESPACE/NAME."""
    global_receivers: list[_Place] = Field([])
    """The receivers' Secrets whose pushes count in every namespace, each as NAMESPACE/NAME."""
    quiet_period: Duration = 1.0
    """How long changes must pause before they are sent. A burst waits ten times that at most."""
    send_timeout: PositiveDuration = 10.0
    """How long a chat or forge may take to answer."""
    allow_link_local: bool = False
    """Also connect to link-local addresses, where clouds serve a node's credentials."""
