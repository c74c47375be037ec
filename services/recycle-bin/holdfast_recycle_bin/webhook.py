"""A validating webhook that learns who asks for a deletion. It refuses nothing."""

import time

from aiohttp import web

from holdfast_common import KubeError
from holdfast_common.kube import codec
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_recycle_bin.config import RecycleBinConfiguration
from holdfast_recycle_bin.eviction import share_of
from holdfast_recycle_bin.noise import is_noise, is_watched
from holdfast_recycle_bin.records import REQUESTED, Record
from holdfast_recycle_bin.store import Store

WEBHOOK_PATH = "/record-delete"
_LONGEST_USER = 300


class RequestWebhook:
    """Records each request. Only a watch says whether the object was deleted after all."""

    def __init__(self, config: RecycleBinConfiguration) -> None:
        self.store: Store | None = None
        self._config = config

    async def handle(self, http: web.Request) -> web.Response:
        try:
            request = codec.decode(await http.read(), lossy=True)["request"]
            answer = {"uid": request["uid"], "allowed": True}
            if request["operation"] == "DELETE" and not request.get("dryRun"):
                self._record(request)
        except (KubeError, KeyError, TypeError, AttributeError):
            # The body is never quoted: for a Secret it holds the values.
            raise web.HTTPBadRequest(text="expected an AdmissionReview") from None
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response({**review, "response": answer})

    def _record(self, request: Json) -> None:
        obj, store, scope = request["oldObject"], self.store, self._config.namespace
        plural, kind = request["resource"]["resource"], request["kind"]["kind"]
        resource = Resource(obj["apiVersion"], plural, kind)
        share = share_of(resource, key_of(obj))
        if (
            store
            and store.has_room
            and scope in ("", share)
            and "deletionTimestamp" not in obj["metadata"]
            and is_watched(resource, self._config.ignore)
            and not (is_noise(resource, obj) or store.is_own(obj))
        ):
            user = str(request["userInfo"].get("username", ""))[:_LONGEST_USER]
            store.add(share, Record(REQUESTED, str(obj["metadata"]["uid"])[:64], time.time(), user))
