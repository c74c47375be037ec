"""Every stored change, in etcd's own order. It goes on while the API server is down."""

import base64
import http.client
import json
import socket
import threading
import time
from dataclasses import dataclass

import urllib3

NAMESPACE = "chaos"
#: Where the services that work in all namespaces have their Leases, and the bin its records.
HOME = "holdfast"
PROTECTION_RULES = "holdfast.dev/protectionrules"
CRDS = "apiextensions.k8s.io/customresourcedefinitions"
_BUILT_IN = "configmaps", "secrets", "pods", "deployments", "persistentvolumeclaims"
_GROUPS = "core.cs.sap.com/", "solar.opendefense.cloud/", "holdfast.dev/"
_UNJUDGED = HOME, "kube-system"


@dataclass(frozen=True)
class Change:
    revision: int
    at: float
    #: Such as `configmaps`, or `core.cs.sap.com/components`.
    resource: str
    name: str
    before: dict | None
    after: dict | None
    #: The resourceVersion of `before`.
    previous: int
    #: Empty for a Namespace, CRD or volume. ProtectionRules count as in NAMESPACE.
    namespace: str

    def __str__(self):
        return f"{self.resource} {self.namespace}/{self.name} at {self.revision}"


def finalizers(obj):
    return obj["metadata"].get("finalizers", []) if obj else []


def annotations(obj):
    return obj["metadata"].get("annotations", {}) if obj else {}


def is_active(obj):
    return obj is not None and "deletionTimestamp" not in obj["metadata"]


def _place_of(key):
    """The resource, namespace and name in a key of etcd, if the checker needs that object."""
    above, _, name = key.rpartition("/")
    if above in (PROTECTION_RULES, CRDS, "namespaces", "persistentvolumes"):
        return above, NAMESPACE if above == PROTECTION_RULES else "", name
    resource, _, namespace = above.rpartition("/")
    wanted = resource in _BUILT_IN or resource.startswith(_GROUPS)
    return (resource, namespace, name) if wanted and namespace not in _UNJUDGED else None


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


class History:
    def __init__(self, etcd_port):
        self.changes = []
        self.revision = 0
        self._port = etcd_port
        self._failure = None
        self._connection = http.client.HTTPConnection("127.0.0.1", etcd_port)
        wanted = {"key": _encoded("/registry/"), "range_end": _encoded("/registry0")}
        self._connection.request("POST", "/v3/watch", json.dumps({"create_request": wanted}))
        self._stream = self._connection.getresponse()
        self._latest = {}
        threading.Thread(target=self._read, daemon=True).start()

    def compact(self):
        body = {"revision": self.revision, "physical": True}
        url = f"http://127.0.0.1:{self._port}/v3/kv/compaction"
        return urllib3.request("POST", url, json=body).status == 200

    def close(self):
        assert self._failure is None, f"the history is not whole: {self._failure!r}"
        self._connection.sock.shutdown(socket.SHUT_RDWR)

    def _read(self):
        try:
            for line in self._stream:
                result = json.loads(line)["result"]
                assert not result.get("canceled"), result
                for event in result.get("events", ()):
                    self._take(event)
            raise EOFError
        except Exception as error:
            self._failure = error

    def _take(self, event):
        self.revision = int(event["kv"]["mod_revision"])
        key = base64.b64decode(event["kv"]["key"]).decode().removeprefix("/registry/")
        if place := _place_of(key):
            resource, namespace, name = place
            gone = event.get("type") == "DELETE"
            after = None if gone else json.loads(base64.b64decode(event["kv"]["value"]))
            before, previous = self._latest.get(key, (None, 0))
            self._latest[key] = after, self.revision
            change = self.revision, time.monotonic(), resource, name, before, after, previous
            self.changes.append(Change(*change, namespace))
