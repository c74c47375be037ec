"""Wiring the recorder, the webhook and the keeper of volumes."""

from holdfast_common import Iteration, Manager, Service
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.keeper import Keeper
from holdfast_recycle_bin.metrics import Metrics
from holdfast_recycle_bin.recorder import Recorder
from holdfast_recycle_bin.webhook import WEBHOOK_PATH, RequestWebhook


def _install(manager: Manager[RecycleBinConfiguration]) -> None:
    config, metrics = manager.config, Metrics(manager.registry)
    webhook = RequestWebhook(config)
    if config.serve_webhook:
        manager.add_webhook(WEBHOOK_PATH, webhook.handle)

    def set_up(iteration: Iteration) -> None:
        webhook.store = Recorder(iteration, config, manager.lease, metrics).store
        Keeper(iteration, config, metrics)

    manager.on_iteration(set_up)


SERVICE = Service(
    "recycle-bin",
    "Record what anyone deletes, and keep the volumes of deleted claims.",
    RecycleBinConfiguration,
    _install,
)
main = SERVICE.main
