"""A validating webhook that answers a DELETE before the object is doomed."""

import asyncio
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry, Counter

from holdfast_common.config.watched import WatchedResource
from holdfast_common.kube import codec
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.errors import KubeError
from holdfast_common.kube.events import ObjectReference
from holdfast_common.kube.objects import Json, Key, annotations_of, key_of, split_api_version
from holdfast_common.kube.reviews import own_user
from holdfast_common.protection.binding import name_holders
from holdfast_common.protection.guards import live_loss, loss_in_words
from holdfast_common.protection.live_referrers import find_holders, is_deleted_namespace
from holdfast_common.protection.rules import ALLOW_DELETE, MARK_PREFIX, UNPROTECTED, Rule
from holdfast_common.protection.running import RunningRule
from holdfast_common.protection.settings import ProtectionConfiguration
from holdfast_common.protection.teardown import is_teardown
from holdfast_common.runtime.iteration import Iteration

log = structlog.get_logger()

WEBHOOK_PATH = "/validate-delete"
_TIME_LIMIT = 4.0
_MOST_CONFIRMED = 10


class _Unknown(Exception):
    """Whether the object is in use cannot be told."""


class _Holders(NamedTuple):
    holders: list[ObjectReference]
    #: How many more there are.
    unlisted: int

    def together_with(self, other: "_Holders") -> "_Holders":
        """Merge two findings. Rules may count the same referrers, so `unlisted` is no sum."""
        holders = list(dict.fromkeys(self.holders + other.holders))
        return _Holders(holders, max(self.unlisted, other.unlisted))


class DeletionWebhook:
    """Allows, warns of or denies the DELETE of an object, by whether it is in use."""

    def __init__(
        self,
        config: ProtectionConfiguration,
        rules: Mapping[str, tuple[Rule, WatchedResource]],
        running: Mapping[str, RunningRule],
        registry: CollectorRegistry,
    ) -> None:
        """Set up the webhook.

        `rules`, each with what it protects, and `running` go by name, and change over time.
        """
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
            # Fail now if the request lacks anything that the judgement reads.
            if rules:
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
            for rule, watched in self._rules.values()
            if rule.refuses or self._settings.mode != "off"
            if asked in {(split_api_version(v)[0], watched.resources) for v in watched.candidates}
        ]

    async def _judge(self, request: Json, rules: Sequence[Rule]) -> tuple[str, str]:
        obj = request["oldObject"]
        what = f"{request['kind']['kind']} {key_of(obj)}"
        if annotations_of(obj).get(ALLOW_DELETE) == "true" or (
            request["userInfo"].get("username") in self._settings.exempt_users
        ):
            return "allowed", ""
        for rule in rules:
            if rule.refuses and (refusal := await self._refusal(rule, obj, what)):
                return "denied", refusal
        return await self._judge_by_mode(request, [rule for rule in rules if not rule.refuses])

    async def _refusal(self, rule: Rule, obj: Json, what: str) -> str:
        """Say why a rule with the action Refuse does so, or "" if it does not."""
        key, running = key_of(obj), self._running.get(rule.name)
        if not running or "deletionTimestamp" in obj["metadata"] or not rule.covers(obj):
            return ""
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                # Whoever was allowed to delete the namespace has decided about its contents.
                if await is_deleted_namespace(running.client, key.namespace):
                    return ""
                if not rule.guard:
                    loss = loss_in_words(rule, key, *await self._use(rule, obj))
                elif running.view.selects_namespace(key) is False:
                    return ""
                else:
                    loss = await live_loss(running.client, running.bound, obj)
        except (KubeError, TimeoutError, _Unknown) as error:
            why = str(error) or "the API server did not answer in time"
            loss = f"what would be lost cannot be told, since {why}"
        name = rule.mark.removeprefix(MARK_PREFIX)
        way_out = f"To delete it anyway, annotate it with {ALLOW_DELETE}=true"
        return loss and f"{what} is guarded by the ProtectionRule {name}: {loss}. {way_out}"

    async def _judge_by_mode(self, request: Json, rules: Sequence[Rule]) -> tuple[str, str]:
        obj = request["oldObject"]
        metadata, key = obj["metadata"], key_of(obj)
        what = f"{request['kind']['kind']} {key}"
        use, unknown, only_warn = _Holders([], 0), "", self._settings.mode == "warn"
        objecting: list[Rule] = []
        try:
            async with asyncio.timeout(_TIME_LIMIT):
                for rule in rules:
                    try:
                        if (found := await self._use(rule, obj)).holders:
                            use = use.together_with(found)
                            objecting.append(rule)
                    except _Unknown as error:
                        unknown = str(error)
                        objecting.append(rule)
                if not objecting or await self._passes(request, key):
                    return "allowed", ""
                if (
                    self._client
                    and not only_warn
                    and all(rule.yields_to_teardown for rule in objecting)
                ):
                    only_warn = await is_teardown(self._client, request)
                    if only_warn and not use.holders:
                        return "allowed", ""
        except (KubeError, TimeoutError) as error:
            use, unknown = _Holders([], 0), str(error) or "the API server did not answer in time"
        if not use.holders:
            return "unknown", f"cannot tell whether {what} is in use: {unknown}"
        used = f"{what} is used by {name_holders(use.holders, key, use.unlisted)}"
        if only_warn or "deletionTimestamp" in metadata:
            held = any(rule.finalizer in (metadata.get("finalizers") or ()) for rule in rules)
            return "warned", f"{used}; it stays terminating until that ends" if held else used
        way_out = UNPROTECTED if all(rule.skips for rule in objecting) else ALLOW_DELETE
        return "denied", f"{used}. To delete it anyway, annotate it with {way_out}=true"

    async def _use(self, rule: Rule, obj: Json) -> _Holders:
        if not rule.covers(obj):
            return _Holders([], 0)
        running = self._running.get(rule.name)
        if running is None:
            raise _Unknown(f"rule {rule.name} is not running")
        key, view = key_of(obj), running.view
        if (selected := view.selects_namespace(key)) is None:
            raise _Unknown(f"rule {rule.name} has not seen its namespace yet")
        if not selected:
            return _Holders([], 0)
        protected = rule.finalizer in (obj["metadata"].get("finalizers") or ())
        sample, unlisted = [], 0
        if protected or view.wanted(key):
            sample = list(itertools.islice(view.holders(key), _MOST_CONFIRMED))
            unlisted = view.count_holders(key) - len(sample)
        # A script that deletes the referrers and then the object is faster than our watch.
        live = await asyncio.gather(*(_still_refers(running, holder, key) for holder in sample))
        if any(live):
            return _Holders(list(itertools.compress(sample, live)), unlisted)
        if unlisted:
            return _Holders((await find_holders(running.client, running.bound, [key]))[key], 0)
        if blind := view.blind_spots():
            raise _Unknown("; ".join(blind))
        return _Holders([], 0)

    async def _passes(self, request: Json, key: Key) -> bool:
        """Tell whether this is our own collection, or part of deleting a namespace."""
        client = self._client
        if client is None:
            return False
        guards = (request.get("options") or {}).get("preconditions") or {}
        # The guards tell a collection from a person who shares our credentials.
        guarded = guards.get("uid") and guards.get("resourceVersion")
        if guarded and request["userInfo"].get("username") == await self._who_we_are(client):
            return True
        return await is_deleted_namespace(client, key.namespace)

    async def _who_we_are(self, client: Client) -> str:
        if self._own_user is None:
            self._own_user = await own_user(client)
        return self._own_user


async def _still_refers(running: RunningRule, holder: ObjectReference, target: Key) -> bool:
    name = re.sub(r"([\\,=])", r"\\\1", holder.key.name)
    by_name = Selection(holder.key.namespace, fields=f"metadata.name={name}")  # needs only `list`
    referrers = [
        referrer for referrer in running.bound.referrers if referrer.resource == holder.resource
    ]
    async for obj in running.client.items(holder.resource, by_name):
        if any(target in referrer.uses(obj) for referrer in referrers):
            return True
    return False
