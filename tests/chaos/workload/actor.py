"""What all parts of the workload have in common."""

import contextlib
import itertools
import time
from dataclasses import dataclass, field

import urllib3

from tests.chaos.history import NAMESPACE
from tests.support.api import DEPLOYMENT, Refused
from tests.support.deployed import POD, Deployer, P

FOREIGN = "example.com/"
#: What drift leaves in a dependent, which tells it from a service's write.
EDITED = "edited"
GOOD, FAILING, HANGING = "good", "failing", "hanging"
_STALLED = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
_NAMES_AT_ONCE, _OPERATIONS_PER_NAME = 5, 60


def is_foreign(obj):
    metadata = obj["metadata"]
    return "foreign" in metadata["name"] + metadata.get("labels", {}).get(f"{P}/owner-id", "")


@dataclass
class Deeds:
    """What the workload has asked for, whether or not it got an answer."""

    deleted_uids: set = field(default_factory=set)
    removed_finalizers: set = field(default_factory=set)
    forged_digests: set = field(default_factory=set)
    #: The Components that a disaster has taken, so that nothing could run their delete hooks.
    wiped_uids: set = field(default_factory=set)
    #: The namespaces for which `holdfast restore` has ended, each with the time and its output.
    restores: dict = field(default_factory=dict)
    #: The namespaces that were not restored, since the bin lacked some of their objects.
    given_up: set = field(default_factory=set)
    serial: itertools.count = field(default_factory=lambda: itertools.count(1))


class Actor:
    """Seeded users, and other controllers, at work on a few names at a time."""

    #: The services that it keeps busy, and its part of all operations.
    services, share = (), 0.0
    #: How long it rests after a step that found nothing to do, if it mostly waits for the services.
    idle_pause = 0.0
    #: Where it works, and which of Kubernetes' own controllers it needs.
    namespace, controllers = NAMESPACE, ()

    def __init__(self, api, random, deeds, sources):
        self.done = 0
        self.api, self._random, self._deeds, self._sources = api, random, deeds, sources
        self._serial = deeds.serial

    def weights(self):
        """By operation. One that returns nothing has found nothing to do."""
        raise NotImplementedError

    def let_go(self):
        """Give up whatever would rightly keep the services from finishing."""

    def help_along(self):
        """Do what the services rightly wait for while they settle."""

    def close(self):
        """Stop its own servers."""

    def step(self):
        """Counts only an operation that a server carried out."""
        weights = self.weights()
        (operation,) = self._random.choices(list(weights), weights.values())
        try:
            self.done += bool(operation())
        except Refused:
            pass
        except urllib3.exceptions.HTTPError:
            time.sleep(0.2)

    def _name(self):
        """Names fall out of use, so that a wrong state is left for the checker to find."""
        return f"n{self.done // _OPERATIONS_PER_NAME + self._random.randrange(_NAMES_AT_ONCE)}"

    def _delete(self, kind, name):
        if obj := self.api.get(kind, name):
            self._deeds.deleted_uids.add(uid := obj["metadata"]["uid"])
            return self.api.request(
                "DELETE", self.api.path(kind, name), {"preconditions": {"uid": uid}}
            )
        return None

    def _report_rollouts(self, names=None):
        """Stands in for the Deployment controller. The image says how a rollout goes."""
        reported = False
        for each in self.api.list(DEPLOYMENT):
            name, generation = each["metadata"]["name"], each["metadata"]["generation"]
            kind = each["spec"]["template"]["spec"]["containers"][0]["image"].partition(":")[0]
            seen = each["status"].get("observedGeneration") == generation
            if (names and name not in names) or seen or kind == HANGING:
                continue
            if kind == FAILING:
                status = {"observedGeneration": generation, "conditions": [_STALLED]}
                self.api.patch(DEPLOYMENT, name, {"status": status}, "status")
            else:
                Deployer(self.api).report_ready(name, each)
            reported = True
        return reported

    def _end_pod(self, name):
        """It finishes, or is deleted. Having no node, it then goes at once."""
        if self._random.random() < 0.3:
            return self.api.patch(POD, name, {"status": {"phase": "Succeeded"}}, "status")
        return self._delete(POD, name)

    def _toggle_finalizer(self, kind, name):
        obj = self.api.get(kind, name)
        if obj and not self._drop_finalizer(kind, obj):
            return self._set_finalizers(kind, obj, [f"{FOREIGN}{next(self._serial)}"])
        return obj

    def _drop_all_finalizers(self, *kinds):
        for kind in kinds:
            while held := [each for each in self.api.list(kind) if _foreign_finalizers(each)]:
                for each in held:
                    with contextlib.suppress(Refused):
                        self._drop_finalizer(kind, each)

    def _drop_finalizer(self, kind, obj):
        self._deeds.removed_finalizers.update(foreign := _foreign_finalizers(obj))
        return foreign and self._set_finalizers(kind, obj, [])

    def _set_finalizers(self, kind, obj, foreign):
        metadata = obj["metadata"]
        others = [each for each in metadata.get("finalizers", ()) if not each.startswith(FOREIGN)]
        patch = {"resourceVersion": metadata["resourceVersion"], "finalizers": others + foreign}
        return self.api.patch(kind, metadata["name"], {"metadata": patch})


def _foreign_finalizers(obj):
    return [each for each in obj["metadata"].get("finalizers", ()) if each.startswith(FOREIGN)]
