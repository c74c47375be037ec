"""The kubelet's part: starting, probing and stopping the containers of a namespace's Pods."""

import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

from tests.image.container import Container
from tests.support.api import Refused
from tests.support.deployed import POD
from tests.support.waiting import eventually


class Node:
    """Runs Pods from one image. It restarts none: a container that ends by itself is a failure."""

    def __init__(self, api, image, folder):
        self._api, self._image, self._folder = api, image, folder
        self._network = f"127.{random.randrange(1, 128)}.{random.randrange(256)}"
        #: By the names of their Pods.
        self.running = {}
        self.stopped = []

    def during(self, work):
        """Look after the Pods until `work` has returned, and give its result."""
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(work)
            eventually(lambda: self.sync() or result.done(), timeout=170)
            return result.result()

    def sync(self):
        pods = {pod["metadata"]["name"]: pod for pod in self._api.list(POD)}
        for name in self.running.keys() - pods.keys():
            self.stopped.append(self.running.pop(name))
            self.stopped[-1].terminate()
        for name, pod in pods.items():
            if name not in self.running:
                address = f"{self._network}.{len(self.running) + len(self.stopped) + 1}"
                self.running[name] = Container(
                    self._api, self._image, pod, address, self._folder / name
                )
            container = self.running[name]
            container.process.require_running()
            if pod["status"]["phase"] == "Pending" and container.passes("readinessProbe"):
                ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                with contextlib.suppress(Refused):  # it has gone since the list
                    self._api.patch(POD, name, {"status": ready}, "status")

    def container(self, service):
        (found,) = (found for found in self.running.values() if found.spec["name"] == service)
        return found

    def close(self):
        processes = [container.process for container in (*self.running.values(), *self.stopped)]
        for process in processes:
            process.kill()
            print(f"--- {process.name}\n{process.output()[-5_000:]}")
        assert [process.name for process in processes if "Traceback" in process.output()] == []
