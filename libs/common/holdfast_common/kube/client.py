"""The Kubernetes verbs on plain dicts, with deadlines and retries."""

import dataclasses
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass

import tenacity

from holdfast_common.kube import codec
from holdfast_common.kube.errors import KubeError, NotFound, error_from_status
from holdfast_common.kube.objects import Entry, Json, Key, Resource, is_path_segment, key_of
from holdfast_common.kube.transport import Pool, Request, Transport

PAGE_SIZE = 500
OPENED = "OPENED"
_LONGEST_RETRY_WAIT = 30.0  # a longer Retry-After is left to the caller's own backoff
_JITTERED_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=2)


def _allow() -> None:
    pass


@dataclass(frozen=True)
class Selection:
    """Which objects a list or watch returns, and how much of each."""

    namespace: str | None = None
    labels: str = ""
    fields: str = ""
    metadata_only: bool = False
    #: For kinds whose objects are so large that a usual page would take much memory.
    page_size: int | None = None

    def query(self) -> dict[str, str]:
        query = {"labelSelector": self.labels, "fieldSelector": self.fields}
        return {name: value for name, value in query.items() if value}


EVERYTHING = Selection()


@dataclass(frozen=True)
class Client:
    """A client of one API server. It is immutable, and its variants share the transport."""

    transport: Transport
    timeout: float = 30.0
    attempts: int = 4
    #: Runs right before each attempt of a write, and raises to stop it.
    write_guard: Callable[[], None] = _allow
    pool: Pool = Pool.REQUESTS
    watch_pool: Pool = Pool.WATCHES
    #: The user as whom every request is made; empty for our own.
    impersonated: str = ""
    #: The most bytes to read of an answer. It is set for a server that a user has chosen.
    largest_answer: float = math.inf

    def guarded(self, check: Callable[[], None]) -> "Client":
        """Return a client that also runs `check` before each attempt of a write."""

        def both() -> None:
            self.write_guard()
            check()

        return dataclasses.replace(self, write_guard=both)

    def impersonating(self, user: str) -> "Client":
        return dataclasses.replace(self, impersonated=user)

    def without_retries(self) -> "Client":
        return dataclasses.replace(self, attempts=1)

    async def get_path(self, path: str, shape: object = None) -> Json:
        return await self.send(Request("GET", path, shape=shape))

    async def get(self, resource: Resource, key: Key, *, metadata_only: bool = False) -> Json:
        # References are user input, so a name that no object can have must never become a URL.
        if not is_path_segment(key.name) or (
            resource.namespaced and not is_path_segment(key.namespace)
        ):
            raise NotFound(404, f"no {resource.kind} can be named {str(key)!r}")
        return await self.send(
            Request("GET", resource.object_path(key), headers=_accept(metadata_only))
        )

    async def find(
        self, resource: Resource, key: Key, *, metadata_only: bool = False
    ) -> Json | None:
        try:
            return await self.get(resource, key, metadata_only=metadata_only)
        except NotFound:
            return None

    async def pages(
        self, resource: Resource, selection: Selection = EVERYTHING
    ) -> AsyncIterator[Json]:
        """Yield one consistent snapshot, straight from storage, a page at a time."""
        path = resource.collection_path(selection.namespace)
        headers = _accept(selection.metadata_only, "List")
        query = {**selection.query(), "limit": str(selection.page_size or PAGE_SIZE)}
        while True:
            page = await self.send(Request("GET", path, query, headers), lossy=True)
            # Taken for an empty list, such an answer would mean that there are no referrers.
            if "items" not in page:
                raise KubeError(f"GET {path}: the answer is not a list")
            page["items"] = page["items"] or []
            yield page
            if not (cursor := page["metadata"].get("continue")):
                return
            query = {**query, "continue": cursor}

    async def items(
        self, resource: Resource, selection: Selection = EVERYTHING
    ) -> AsyncIterator[Json]:
        async for page in self.pages(resource, selection):
            for item in page["items"]:
                yield item

    async def current_version(self, resource: Resource, namespace: str | None = None) -> str:
        """Return the resourceVersion from which a watch would show all that happens from now on."""
        path, headers = resource.collection_path(namespace), _accept(True, "List")
        page = await self.send(Request("GET", path, {"limit": "1"}, headers), lossy=True)
        return str(page["metadata"].get("resourceVersion", ""))

    async def watch(
        self, resource: Resource, selection: Selection, resource_version: str, seconds: int
    ) -> AsyncGenerator[tuple[str, Json], None]:
        """Yield OPENED, then events and bookmarks. Raises NoReply if it outlives `seconds`."""
        query = {
            **selection.query(),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": resource_version,
            "timeoutSeconds": str(seconds),
        }
        path = resource.collection_path(selection.namespace)
        request = Request("GET", path, query, _accept(selection.metadata_only))
        request = self._as_user(request)
        deadline = seconds + min(seconds, 5)
        async with self.transport.exchange(request, self.watch_pool, deadline, _allow) as response:
            yield OPENED, {}
            async for line in codec.lines(response.content.iter_any(), self.largest_answer):
                event = codec.decode(line, lossy=True)
                if event["type"] == "ERROR":
                    raise error_from_status(event["object"])
                yield event["type"], event["object"]

    async def create(
        self, resource: Resource, obj: Json, *, field_manager: str = "", dry_run: bool = False
    ) -> Json:
        path = resource.collection_path(obj["metadata"].get("namespace"))
        return await self.send(
            Request("POST", path, _write_options(field_manager, dry_run), body=obj)
        )

    async def replace(
        self, resource: Resource, obj: Json, *, field_manager: str = "", dry_run: bool = False
    ) -> Json:
        query = _write_options(field_manager, dry_run)
        return await self.send(Request("PUT", resource.object_path(key_of(obj)), query, body=obj))

    async def replace_status(
        self, resource: Resource, entry: Entry[object], status: Json, managed: Json | None = None
    ) -> Json:
        """Write a custom resource's whole status, unless the object has changed since `entry`.

        Pass its `managed_metadata`. The API server keeps what the request lacks of that, but
        forgets who has set it, so that no server-side apply could remove it any more.
        """
        metadata = {
            **(managed or {}),
            **entry.key._asdict(),
            "resourceVersion": entry.resource_version,
            "finalizers": entry.finalizers,
        }
        header = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        path = f"{resource.object_path(entry.key)}/status"
        return await self.send(Request("PUT", path, body={**header, "status": status}))

    async def merge_patch(
        self,
        resource: Resource,
        key: Key,
        patch: Json,
        *,
        subresource: str = "",
        metadata_only: bool = False,
        field_manager: str = "",
    ) -> Json:
        path = resource.object_path(key) + (f"/{subresource}" if subresource else "")
        headers = {"Content-Type": "application/merge-patch+json", **_accept(metadata_only)}
        return await self.send(
            Request("PATCH", path, _write_options(field_manager), headers, patch)
        )

    async def apply(
        self, resource: Resource, obj: Json, *, field_manager: str, dry_run: bool = False
    ) -> Json:
        """Apply the object server-side, taking over conflicting fields."""
        query = {**_write_options(field_manager, dry_run), "force": "true"}
        headers = {"Content-Type": "application/apply-patch+yaml"}
        path = resource.object_path(key_of(obj))
        return await self.send(Request("PATCH", path, query, headers, obj))

    async def delete(
        self, resource: Resource, key: Key, *, uid: str, resource_version: str | None
    ) -> Json:
        """Delete exactly the object that was read. Returns it while it lingers, else a Status.

        With a `resource_version` of None, it may have changed since.
        """
        options = {
            "preconditions": {"uid": uid, "resourceVersion": resource_version},
            "propagationPolicy": "Background",
        }
        return await self.send(Request("DELETE", resource.object_path(key), body=options))

    async def send(self, request: Request, *, lossy: bool = False) -> Json:
        check = _allow if request.method == "GET" else self.write_guard
        request = self._as_user(request)
        failed: list[KubeError] = []

        async def attempt() -> Json:
            if failed:
                raise failed.pop()
            async with self.transport.exchange(request, self.pool, self.timeout, check) as response:
                raw = await codec.whole(response.content.iter_any(), self.largest_answer)
                return codec.decode(raw, lossy=lossy, shape=request.shape)

        # tenacity would add a fifth to the CPU of a request, so it takes over only after a failure.
        try:
            return await attempt()
        except KubeError as error:
            failed.append(error)

        def worth_retrying(error: BaseException) -> bool:
            return (
                isinstance(error, KubeError)
                and error.transient
                and error.retry_after <= _LONGEST_RETRY_WAIT
                and not (error.maybe_applied and request.method == "POST")
            )

        return await tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(worth_retrying),
            stop=tenacity.stop_after_attempt(self.attempts),
            wait=_wait,
            reraise=True,
        )(attempt)

    def _as_user(self, request: Request) -> Request:
        if not self.impersonated:
            return request
        headers = {**request.headers, "Impersonate-User": self.impersonated}
        return dataclasses.replace(request, headers=headers)


def _write_options(field_manager: str, dry_run: bool = False) -> dict[str, str]:
    options = {"fieldManager": field_manager, "dryRun": "All" if dry_run else ""}
    return {name: value for name, value in options.items() if value}


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return _JITTERED_BACKOFF(state) + (error.retry_after if isinstance(error, KubeError) else 0)


def _accept(metadata_only: bool, suffix: str = "") -> dict[str, str]:
    if not metadata_only:
        return {}
    partial = f"application/json;as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1"
    return {"Accept": f"{partial},application/json"}
