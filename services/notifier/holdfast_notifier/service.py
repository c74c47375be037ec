"""Wiring the controller of Notifiers and the receiver of pushes."""

from holdfast_common import Iteration, Manager, Service
from holdfast_notifier.config import NotifierConfiguration
from holdfast_notifier.controller import NotifierController
from holdfast_notifier.estate import Estate
from holdfast_notifier.metrics import Metrics
from holdfast_notifier.receiver import Receiver


def _install(manager: Manager[NotifierConfiguration]) -> None:
    config, metrics = manager.config, Metrics(manager.registry)
    receiver = Receiver(config, metrics)
    manager.add_listener("receiver", config.receiver_bind_address, receiver.routes)

    def set_up(iteration: Iteration) -> None:
        estate = Estate(iteration)
        receiver.start(iteration, estate, manager.lease.namespace)
        if "notifiers" in iteration.resources:
            NotifierController(iteration, config, estate, metrics)

    manager.on_iteration(set_up)


SERVICE = Service(
    "notifier",
    "Tell chats and forges of changes of state, and take their push webhooks.",
    NotifierConfiguration,
    _install,
)
main = SERVICE.main
