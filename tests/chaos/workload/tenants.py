"""The tenants: namespaces that are filled, deleted, and restored from the recycle bin."""

import contextlib
import subprocess
import time

import yaml

from holdfast_sandbox.services import installed
from tests.chaos.bin_contents import recorded_objects
from tests.chaos.history import HOME, finalizers, is_active
from tests.chaos.workload import storage
from tests.chaos.workload.actor import Actor
from tests.support.api import CONFIG_MAP, NAMESPACE, SECRET, Api, Refused
from tests.support.data import CLAIM
from tests.support.deployed import COMPONENT, Deployer, chart, config_map, manifest
from tests.support.recycle_bin import KEEP_VOLUME

#: How long to wait for the bin's records of a namespace. A gap may have swallowed some.
_PATIENCE = 30.0
_TRIES_TO_RESTORE = 4
_APP = [
    manifest(SECRET, "app", data={"password": "{{ randAlphaNum 16 | b64enc }}"}),
    storage.claim("app"),
    config_map("app"),
]


class Tenants(Actor):
    services, share = ("recycle-bin", "component-reconciler"), 0.04
    idle_pause = 0.3
    namespace, controllers = "tenants", ("namespace", *storage.CONTROLLERS)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        #: The namespace whose turn it is, and the last one that was restored.
        self._tenant, self.restored = None, None
        #: Once it is deleted: the UIDs of what it had, and until when to wait for their records.
        self._uids, self._deadline, self._tries = None, 0.0, 0

    def weights(self):
        return {self._put: 8, self._drop: 6, self._provision: 4, self._advance: 3}

    def help_along(self):
        self._provision()

    def _put(self):
        kind = self._random.choice([CONFIG_MAP, CONFIG_MAP, SECRET, SECRET, CLAIM])
        name, value = self._name(), f"{next(self._serial):08}"  # which is base64 too
        if kind == CLAIM:
            return self.api.create(CLAIM, name, storage.claim(name)["spec"])
        return self.api.create(kind, name, data={"v": value})

    def _drop(self):
        names = self.api.names(kind := self._random.choice([CONFIG_MAP, SECRET, CLAIM]))
        return names and self._delete(kind, self._random.choice(names))

    def _provision(self):
        homes = filter(None, [self.api, self._tenant])
        return any([*map(storage.provision, homes), storage.reclaim(self.api)])

    def _advance(self):
        """Takes the tenant one step further: it is made, deleted, and restored."""
        if not self._tenant:
            return self._found()
        if self._uids is None:
            return self._evict()
        if namespace := self.api.get(NAMESPACE, self._tenant.namespace):
            if is_active(namespace) and namespace["metadata"]["uid"] in self._uids:
                return self.api.delete(NAMESPACE, self._tenant.namespace)
            if not is_active(namespace):
                self._deadline = time.monotonic() + _PATIENCE
                return None
        if self._uids <= recorded_objects(self.api.plane, self._tenant.namespace).keys():
            return self._restore()
        if time.monotonic() > self._deadline:
            self._deeds.given_up.add(self._tenant.namespace)
            self._tenant = None
        return None

    def _found(self):
        tenant = Api(self.api.plane, f"tenant-{next(self._serial)}")
        tenant.create(NAMESPACE, tenant.namespace)
        tenant.create(CONFIG_MAP, "by-hand", data={"v": tenant.namespace})
        Deployer(tenant).deploy(files=chart({"all.yaml": yaml.safe_dump_all(_APP, width=200)}))
        self._tenant, self._uids, self._tries = tenant, None, 0
        return tenant

    def _evict(self):
        tenant = self._tenant
        is_ready = tenant.get(COMPONENT, "app").get("status", {}).get("state") == "Ready"
        if not is_ready or KEEP_VOLUME not in finalizers(tenant.get(CLAIM, "app")):
            return None
        had = [
            each for kind in (CONFIG_MAP, SECRET, CLAIM, COMPONENT) for each in tenant.list(kind)
        ]
        had.append(tenant.get(NAMESPACE, tenant.namespace))
        self._uids = {each["metadata"]["uid"] for each in had}
        return self.api.delete(NAMESPACE, tenant.namespace)

    def _restore(self):
        name = self._tenant.namespace
        flags = "--yes", "--timeout=20s", f"--bin-namespace={HOME}"
        command = installed("holdfast"), "restore", f"namespace/{name}", *flags
        kubeconfig = f"--kubeconfig={self.api.plane.kubeconfig}"
        done = subprocess.run([*command, kubeconfig], capture_output=True, text=True)
        if done.returncode and self._tries < _TRIES_TO_RESTORE:
            self.api.get(NAMESPACE, name)  # a try counts only while the API server answers
            self._tries += 1
            return None
        self._deeds.restores[name] = time.monotonic(), done.stdout + done.stderr
        earlier, self.restored, self._tenant = self.restored, self._tenant, None
        if earlier:
            with contextlib.suppress(Refused):
                self.api.delete(NAMESPACE, earlier.namespace)
        return True
