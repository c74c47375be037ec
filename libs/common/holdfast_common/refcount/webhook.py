"""A validating webhook that answers a DELETE before the object is doomed."""

import asyncio
import dataclasses
import re
from collections.abc import Mapping, Sequence

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter

from holdfast_common.kube import codec
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import NAMESPACES, Json, Key, key_of, split_api_version
from holdfast_common.kube.transport import Request
from holdfast_common.refcount.binding import name_holders
from holdfast_common.refcount.census import find_holders
from holdfast_common.refcount.rules import Rule
from holdfast_common.refcount.running import RunningRule
from holdfast_common.refcount.settings import ProtectionConfiguration
from holdfast_common.runtime.iteration import Iteration

log = structlog.get_logger()

WEBHOOK_PATH = "/validate-delete"
OVERRIDE_ANNOTATION = "holdfast.dev/allow-delete"
_TIME_LIMIT = 4.0
_MOST_CONFIRMED = 10


class _Unknown(Exception):
    """Whether the object is in use cannot be told."""


class DeletionWebhook:
    def __init__(
        self,
        config: ProtectionConfiguration,
        rules: Sequence[Rule],
        running: Mapping[str, RunningRule],
        registry: CollectorRegistry,
    ) -> None:
        self._config = config
        self._settings = config.deletion_webhook
        self._rules = rules
        self._running = running
        self._client: Client | None = None
        self._own_user: str | None = None
        self._answers = Counter(
            "holdfast_webhook_answers_total", "Answers to a DELETE.", ["result"], registry=registry
        )
        for result in ("allowed", "warned", "denied", "unknown"):
            self._answers.labels(result)

    def on_iteration(self, iteration: Iteration) -> None:
        self._client = iteration.client

    async def handle(self, http: web.Request) -> web.Response:
        try:
            request = codec.decode(await http.read(), lossy=True)["request"]
            answer: Json = {"uid": request["uid"], "allowed": True}
            rules = self._rules_for(request)
            if rules:  # all that the judgement reads
                _ = request["kind"]["kind"], key_of(request["oldObject"]), request["userInfo"]
        except (KubeError, KeyError, TypeError):
            # The body is never quoted: for a Secret it holds the values.
            raise web.HTTPBadRequest(text="expected an AdmissionReview") from None
        result, message = await self._judge(request, rules) if rules else ("allowed", "")
        self._answers.labels(result).inc()
        fails_closed = self._settings.mode == "deny" and self._settings.failure_policy == "Fail"
        if result == "denied" or (result == "unknown" and fails_closed):
            answer |= {"allowed": False, "status": {"code": 403, "message": message}}
        elif message:
            answer["warnings"] = [message]
        if message:
            log.info("answered a DELETE", result=result, message=message)
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response({**review, "response": answer})

    def _rules_for(self, request: Json) -> list[Rule]:
        if request["operation"] != "DELETE":
            return []
        scope = self._config.namespace
        if scope and key_of(request["oldObject"]).namespace not in (scope, ""):
            return []
        asked = request["resource"]["group"], request["resource"]["resource"]
        return [
            rule
            for rule in self._rules
            if (watched := self._config.watched[rule.protected])
            and asked in {(split_api_version(v)[0], watched.resources) for v in watched.candidates}
        ]

    async def _judge(self, request: Json, rules: Sequence[Rule]) -> tuple[str, str]:
        obj = request["oldObject"]
        metadata, key = obj["metadata"], key_of(obj)
        what = f"{request['kind']['kind']} {key}"
        if (metadata.get("annotations") or {}).get(OVERRIDE_ANNOTATION) == "true" or (
            request["userInfo"].get("username") in self._settings.exempt_users
        ):
            return "allowed", ""
        holders: list[ObjectReference] = []
        unknown = ""
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                for rule in rules:
                    try:
                        holders += await self._holders(rule, obj)
                    except _Unknown as error:
                        unknown = str(error)
                if not (holders or unknown) or await self._passes(request, key):
                    return "allowed", ""
        except (KubeError, TimeoutError) as error:
            holders, unknown = [], str(error) or "the API server did not answer in time"
        if not holders:
            return "unknown", f"cannot tell whether {what} is in use: {unknown}"
        used = f"{what} is used by {name_holders(list(dict.fromkeys(holders)), key)}"
        if self._settings.mode == "warn" or "deletionTimestamp" in metadata:
            held = any(rule.finalizer in (metadata.get("finalizers") or ()) for rule in rules)
            return "warned", f"{used}; it stays terminating until that ends" if held else used
        return "denied", f"{used}. To delete it anyway, annotate it with {OVERRIDE_ANNOTATION}=true"

    async def _holders(self, rule: Rule, obj: Json) -> list[ObjectReference]:
        if rule.selects and not rule.selects(obj["metadata"].get("labels") or {}):
            return []
        running = self._running.get(rule.name)
        if running is None:
            raise _Unknown(f"rule {rule.name} is not running")
        key, view = key_of(obj), running.view
        protected = rule.finalizer in (obj["metadata"].get("finalizers") or ())
        cached = list(view.holders(key)) if protected or view.wanted(key) else []
        # A script that deletes the referrers and then the object is faster than our watch.
        sample = cached[:_MOST_CONFIRMED]
        live = await asyncio.gather(*(_still_refers(running, each, key) for each in sample))
        if any(live):
            confirmed = [each for each, refers in zip(sample, live, strict=True) if refers]
            return confirmed + cached[_MOST_CONFIRMED:]
        if len(cached) > len(sample):
            return (await find_holders(running.client, running.bound, [key]))[key]
        if blind := view.blind_spots():
            raise _Unknown("; ".join(blind))
        return []

    async def _passes(self, request: Json, key: Key) -> bool:
        """Whether this is our own collection, or part of deleting a namespace."""
        client = self._client
        if client is None:
            return False
        guards = (request.get("options") or {}).get("preconditions") or {}
        # The guards tell a collection from a person who shares our credentials.
        guarded = guards.get("uid") and guards.get("resourceVersion")
        if guarded and request["userInfo"].get("username") == await self._who_we_are(client):
            return True
        namespace = await client.find(NAMESPACES, Key("", key.namespace), metadata_only=True)
        return namespace is not None and "deletionTimestamp" in namespace["metadata"]

    async def _who_we_are(self, client: Client) -> str:
        if self._own_user is None:
            # A POST that stores nothing, so standbys may send it too.
            reader = dataclasses.replace(client, write_guard=lambda: None)
            path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
            review = await reader.send(Request("POST", path, body={"kind": "SelfSubjectReview"}))
            self._own_user = str(review["status"]["userInfo"]["username"])
        return self._own_user


async def _still_refers(running: RunningRule, holder: ObjectReference, target: Key) -> bool:
    name = re.sub(r"([\\,=])", r"\\\1", holder.key.name)
    by_name = Selection(holder.key.namespace, fields=f"metadata.name={name}")  # needs only `list`
    referrers = [each for each in running.bound.referrers if each.resource == holder.resource]
    async for obj in running.client.items(holder.resource, by_name):
        if "deletionTimestamp" not in obj["metadata"]:
            return any(target in each.targets(obj) for each in referrers)
    return False
