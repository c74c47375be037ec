"""The process that feeds the stand-in kubelet and provisioner from watches."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable

import structlog

from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.credentials import find_credentials
from holdfast_common.kube.errors import AlreadyExists, Conflict, KubeError, NotFound
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.metrics import KubeMetrics
from holdfast_common.kube.objects import CLAIMS, PODS, VOLUMES, Json, Key, Resource
from holdfast_common.kube.transport import Transport
from holdfast_sandbox import kubelet, provisioner

log = structlog.get_logger()

REGISTERED = "the Node and the StorageClass are registered"
_RETRY_DELAY = 1.0

Step = Callable[[Client, Json], Awaitable[None]]


async def serve(kubeconfig: str, namespace: str | None) -> None:
    client = Client(Transport(find_credentials(kubeconfig), "stand-in-kubelet", KubeMetrics()))
    await kubelet.register_node(client)
    await provisioner.register_class(client)
    log.info(REGISTERED)

    async def reclaim(client: Client, volume: Json) -> None:
        if namespace in (None, volume["spec"].get("claimRef", {}).get("namespace")):
            await provisioner.reclaim(client, volume)

    await asyncio.gather(
        _follow(client, PODS, namespace, kubelet.advance),
        _follow(client, CLAIMS, namespace, provisioner.provision),
        _follow(client, VOLUMES, None, reclaim),
    )


async def _follow(client: Client, resource: Resource, namespace: str | None, step: Step) -> None:
    """Run `step` on each object, and again whenever it changes."""
    informer = Informer(client, resource, lambda obj: obj, Selection(namespace))
    changed: asyncio.Queue[Key] = asyncio.Queue()
    informer.on_key.append(changed.put_nowait)

    async def work() -> None:
        await informer.synced.wait()
        for listed in informer.cache:
            changed.put_nowait(listed.key)
        while True:
            key = await changed.get()
            try:
                if entry := informer.cache.get(key):
                    await step(client, entry.fields)
            except (AlreadyExists, Conflict, NotFound):
                pass  # the cache is behind, and the watch brings what it lacks
            except KubeError as error:
                log.warning("will retry", kind=resource.kind, key=str(key), error=str(error))
                asyncio.get_running_loop().call_later(_RETRY_DELAY, changed.put_nowait, key)

    await asyncio.gather(informer.run(), work())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", required=True)
    parser.add_argument("--namespace", help="leave the Pods and claims of all others alone")
    given = parser.parse_args()
    asyncio.run(serve(given.kubeconfig, given.namespace))


if __name__ == "__main__":
    main()
