"""All that is known of a run, and what was so at a given revision of etcd."""

import bisect
import collections
import copy
import itertools
import re

from tests.chaos.history import NAMESPACE, is_active
from tests.support.solar import GROUP

CATALOG, VERSIONS = f"{GROUP}/components", f"{GROUP}/componentversions"
REGISTRIES, BINDINGS, TARGETS = (
    f"{GROUP}/{each}" for each in ("registries", "registrybindings", "targets")
)
DEPLOYED, BLUEPRINTS, BLUEPRINT_VERSIONS = (
    f"core.cs.sap.com/{each}" for each in ("components", "blueprints", "blueprintversions")
)
SECRETS, CONFIG_MAPS, PODS, DEPLOYMENTS = "secrets", "configmaps", "pods", "deployments"
CLAIMS, VOLUMES, NAMESPACES = "persistentvolumeclaims", "persistentvolumes", "namespaces"
_FIELDS = {
    VERSIONS: (CATALOG, "componentRef"),
    BINDINGS: (REGISTRIES, "registryRef"),
    TARGETS: (REGISTRIES, "renderRegistryRef"),
}
_LIST = re.compile(r"/(?:api|apis/apps|apis/([^/]+))/[^/]+/(?:namespaces/chaos/)?(\w+)\?")
_OLDEST_READ = 30.0
#: A write that was already decided on may cross a newer list.
_CROSSING = 2.5


def uses(resource, obj):
    """The resources and names of the objects that this one keeps."""
    if obj and resource == DEPLOYED:
        digest = obj.get("status", {}).get("lastAttemptedDigest")
        return {(BLUEPRINT_VERSIONS, f"{obj['metadata']['name']}--{digest}")} if digest else set()
    if obj and resource == BLUEPRINT_VERSIONS:
        return {(BLUEPRINTS, obj["spec"]["blueprint"])}
    if not is_active(obj):
        return set()
    if resource in _FIELDS:
        parent, field = _FIELDS[resource]
        return {(parent, obj["spec"][field]["name"])}
    if resource == DEPLOYMENTS:
        return _mounted(obj["spec"]["template"]["spec"])
    if resource == PODS and obj["status"]["phase"] != "Succeeded":
        return _mounted(obj["spec"])
    return set()


def _mounted(pod):
    volumes = pod.get("volumes", ())
    return {(SECRETS, e["secret"]["secretName"]) for e in volumes if "secret" in e} | {
        (CONFIG_MAPS, e["configMap"]["name"]) for e in volumes if "configMap" in e
    }


def sender(request):
    return request.headers["Authorization"]


class Record:
    """Its questions are about NAMESPACE. `within` gives the record of another."""

    def __init__(self, changes, proxy, replicas, deeds, until, *, is_over):
        """It takes what happened `until` then, on the monotonic clock."""
        self.everywhere = [each for each in changes[:] if each.at <= until]
        self.requests = [each for each in proxy.requests[:] if each.at <= until]
        self.stalls, self.replicas, self.deeds = proxy.stalls, replicas, deeds
        self.until, self.is_over = until, is_over
        #: What the checks have looked at, and what they count apart.
        self.counts = collections.Counter()
        self._lists, self._writes = collections.defaultdict(list), collections.defaultdict(list)
        self._unanswered = collections.defaultdict(list)
        self._by_namespace = collections.defaultdict(list)
        for change in self.everywhere:
            self._by_namespace[change.namespace].append(change)
        self._turn_to(NAMESPACE)
        for request in self.requests:
            self._note_request(request)

    def within(self, namespace):
        (other := copy.copy(self))._turn_to(namespace)
        return other

    def _turn_to(self, namespace):
        self.changes, self._lives = self._by_namespace[namespace], collections.defaultdict(list)
        #: By referrers' resource and parent: each revision at which the set of them changed.
        self._referrers = collections.defaultdict(lambda: [(0, 0.0, frozenset())])
        for change in self.changes:
            self._lives[change.resource, change.name].append(change)
            self._note_referrer(change)

    def of(self, *resources):
        return (each for each in self.changes if each.resource in resources)

    def life(self, resource, name):
        """The changes to all objects that have had this name."""
        return self._lives[resource, name]

    def object_at(self, resource, name, revision):
        life = self.life(resource, name)
        at = bisect.bisect_right(life, revision, key=lambda each: each.revision)
        return life[at - 1].after if at else None

    def is_services_deletion(self, change):
        deleted = is_active(change.before) and not is_active(change.after)
        return deleted and change.before["metadata"]["uid"] not in self.deeds.deleted_uids

    def referrer_steps(self, referrer, change):
        return self._referrers[referrer, (change.resource, change.name)]

    def referrers(self, referrer, change, revision=None):
        """The live ones of that resource which named the changed object; by default just then."""
        steps = self.referrer_steps(referrer, change)
        at = bisect.bisect_right(steps, revision or change.revision, key=lambda step: step[0])
        return steps[at - 1][2]

    def confirming_reads(self, change, resource, since):
        """The revisions at which the change's writer had listed a resource, and may rely on it.

        That is its newest list, or one that it crossed. None is from before the revision `since`.
        """
        guard = str(change.previous)
        for write in self._writes[guard] or self._unanswered[guard]:
            lists = [
                each
                for each in self._lists[sender(write), resource]
                if write.at - _OLDEST_READ < each.at < write.at
                if since <= int(each.answer_version) < change.revision
            ]
            for each, newer in itertools.zip_longest(lists, lists[1:]):
                if not newer or write.at - newer.at < _CROSSING:
                    yield int(each.answer_version)

    def overlooked(self, referrer, change, since):
        """A live referrer is excused only by a recent list of the writer's that showed none."""
        if not (live := self.referrers(referrer, change)):
            return []
        reads = self.confirming_reads(change, referrer, since)
        if any(not self.referrers(referrer, change, each) for each in reads):
            self.counts["referrers that came after the confirming read"] += 1
            return []
        return sorted(live)

    def _note_referrer(self, change):
        old, new = (uses(change.resource, each) for each in (change.before, change.after))
        for parents, combine in ((old - new, frozenset.difference), (new - old, frozenset.union)):
            for parent in parents:
                steps = self._referrers[change.resource, parent]
                steps.append((change.revision, change.at, combine(steps[-1][2], [change.name])))

    def _note_request(self, request):
        if request.method == "GET":
            listed = _LIST.match(request.url)
            if listed and request.answer_version and "labelSelector" not in request.url:
                resource = "/".join(filter(None, listed.groups()))
                self._lists[sender(request), resource].append(request)
        elif request.passed_on and request.status in (200, None) and isinstance(request.body, dict):
            guard = request.body.get("preconditions") or request.body.get("metadata") or {}
            # A write may land after its sender has stopped waiting for the answer.
            writes = self._writes if request.status else self._unanswered
            writes[guard.get("resourceVersion")].append(request)
