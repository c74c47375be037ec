"""Finding and changing the deployed Component, or the set, that a subcommand names."""

import argparse
import contextlib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError, Missing
from holdfast_common import Key
from holdfast_common.kube.errors import Forbidden, NotServed
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_common.kube.reviews import own_user
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.facade import REQUESTED_AT, acted_by
from holdfast_inspect.older_crd import is_older_crd
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session
from holdfast_inspect.sets import set_command

_MANAGER = "holdfast"


@dataclass(frozen=True)
class Components:
    """The deployed Components of the session's namespace, or its ComponentSets."""

    session: Session
    resource: Resource
    #: None if the cluster does not serve ComponentSets.
    set_resource: Resource | None = None

    @classmethod
    async def of(cls, session: Session) -> "Components":
        resolution = await resolve(session.discovery, session.configs[RECONCILER].watched, {})
        if not (resource := resolution.resources.get("components")):
            why = resolution.locations["components"].explanation
            raise CommandError(f"the cluster has no Components ({why}); is Holdfast installed?")
        return cls(session, resource, resolution.resources.get("componentsets"))

    @property
    def sets(self) -> "Components":
        if not self.set_resource:
            raise CommandError("the cluster has no ComponentSets; upgrade Holdfast and its CRDs")
        return Components(self.session, self.set_resource)

    @property
    def namespace(self) -> str:
        return self.session.default_namespace

    async def get(self, name: str) -> Json:
        if set_name(name) is not None:
            raise CommandError(f"this takes a Component, and {name} is a set; name a member", 2)
        key = Key(self.namespace, bare_name(name))
        if not (found := await self.session.client.find(self.resource, key)):
            raise Missing(f"there is no {self.resource.kind} {key}{await self._set_named(key)}")
        return found

    async def _set_named(self, key: Key) -> str:
        """Point to the set of that name, if there is one."""
        with contextlib.suppress(Forbidden):
            if self.set_resource and await self.session.client.find(self.set_resource, key):
                return f"; for the ComponentSet of that name, write set/{key.name}"
        return ""

    async def again(self, obj: Json) -> Json:
        """Read the Component again. Raises if it was deleted, even if another has its name."""
        live = await self.session.client.find(self.resource, key_of(obj))
        if not live or live["metadata"]["uid"] != obj["metadata"]["uid"]:
            raise CommandError(f"{obj['kind']} {key_of(obj)} was deleted")
        require_alive(live)
        return live

    async def change(
        self,
        obj: Json,
        *,
        annotations: Json | None = None,
        spec: Json | None = None,
        verb: str = "",
        revision: int = 0,
    ) -> Json:
        """Patch the Component's annotations and spec. A value of None removes its field.

        With a `verb`, its history names the user for that action on that `revision`.
        """
        require_alive(obj)
        annotations = (annotations or {}) | (await self.signature(verb, revision) if verb else {})
        metadata = {"uid": obj["metadata"]["uid"], "annotations": annotations}
        patch = {"metadata": metadata, "spec": spec or {}}
        return await self.session.client.merge_patch(
            self.resource, key_of(obj), patch, field_manager=_MANAGER
        )

    async def signature(self, verb: str, revision: int) -> Json:
        """Make the annotation that names the user, or none if the API server does not say who."""
        with contextlib.suppress(Forbidden, NotServed):
            return acted_by(verb, revision, await own_user(self.session.client), datetime.now(UTC))
        return {}

    async def have_older_crd(self) -> bool:
        return await is_older_crd(self.session, self.resource)


Work = Callable[[Components, Json], Awaitable[None]]


def run_on_component(arguments: argparse.Namespace, work: Work, on_set: Work | None = None) -> int:
    """Run `work` on the Component that the arguments name, or `on_set` if they name a set."""

    async def run(session: Session) -> int:
        components = await Components.of(session)
        if on_set and (name := set_name(arguments.name)) is not None:
            await on_set(components, await components.sets.get(name))
        else:
            await work(components, await components.get(arguments.name))
        return 0

    return run_connected(arguments, run)


def bare_name(name: str) -> str:
    """Strip the kind that `kubectl get -o name` puts before a name."""
    return re.sub(r"(?i)^(components?(\.[\w.]+)?|hfc)/", "", name)


def set_name(typed: str) -> str | None:
    """Return the name in `set/NAME`, or None if that is not how it is written."""
    found = re.fullmatch(r"(?i)(?:set|componentsets?(?:\.[\w.]+)?|hfs)/(.*)", typed)
    return found[1] if found else None


def new_request() -> Json:
    """Make the annotation that asks for a reconcile. The status repeats it once that ends."""
    return {REQUESTED_AT: datetime.now(UTC).isoformat()}


def require_alive(obj: Json) -> None:
    if "deletionTimestamp" in obj["metadata"]:
        raise CommandError(f"{obj['kind']} {key_of(obj)} is being deleted")


def require_active(session: Session, obj: Json) -> None:
    """Refuse a Component that is being deleted or is suspended.

    A request to a suspended Component would take effect at some later time, unwatched.
    """
    require_alive(obj)
    if obj["spec"].get("suspend"):
        key, is_set = key_of(obj), obj["kind"] == "ComponentSet"
        resume = set_command(session, "resume", key) if is_set else session.command("resume", key)
        raise CommandError(f"{obj['kind']} {key} is suspended; first run: {resume}")
