"""A recycle bin in a namespace of its own."""

import json

from tests.support.api import LEASE, SECRET, Kind
from tests.support.waiting import eventually

VOLUME = Kind("v1", "persistentvolumes", "PersistentVolume", False)
KEEP_VOLUME = "holdfast.dev/keep-volume"


def policy_of(api, volume):
    return api.get(VOLUME, volume)["spec"]["persistentVolumeReclaimPolicy"]


class Bin:
    def __init__(self, home, launch, holdfast):
        self.home, self.process = home, None
        self._launch, self._holdfast = launch, holdfast

    def start(self, *flags, everywhere=False, **options):
        """By default it sees only the test's namespace."""
        own = f"--leader-election-namespace={self.home.namespace}"
        scope = ["--namespace="] if everywhere else []
        self.process = self._launch("recycle-bin", own, *scope, *flags, **options)
        return self.process

    def wait_checkpoint(self):
        eventually(lambda: self.home.names(LEASE), "the first checkpoint is stored")

    def command(self, *arguments, **options):
        return self._holdfast(*arguments, f"--bin-namespace={self.home.namespace}", **options)

    def restore(self, *arguments, **options):
        if self.process:
            self.wait_checkpoint()  # until then the command finds no bin
        return self.command("restore", *arguments, "--yes", **options)

    def listing(self, *arguments, **options):
        _, out, _ = self.command("deleted", *arguments, "-ojson", **options)
        return json.loads(out or '{"deletions": [], "gaps": []}')

    def wait_recorded(self, what, along=0, **options):
        """Returns the newest deletion that has this object, once all of it is gone."""

        def recorded():
            for deletion in self.listing(what, **options)["deletions"][:1]:
                objects = [deletion["object"], *deletion["takenAlong"]]
                return len(objects) > along and all(each["gone"] for each in objects) and deletion
            return None

        return eventually(recorded, f"the bin has {what} with {along} more")

    def secrets(self):
        return self.home.list(SECRET)
