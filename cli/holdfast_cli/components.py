"""Finding and changing the deployed Component that a subcommand names."""

import argparse
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_common import Key
from holdfast_common.kube.objects import Json, Resource, key_of
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.facade import REQUESTED_AT
from holdfast_inspect.older_crd import is_older_crd
from holdfast_inspect.services import RECONCILER
from holdfast_inspect.session import Session

_MANAGER = "holdfast"


@dataclass(frozen=True)
class Components:
    """The deployed Components of the session's namespace."""

    session: Session
    resource: Resource

    @classmethod
    async def of(cls, session: Session) -> "Components":
        resolution = await resolve(session.discovery, session.configs[RECONCILER].watched, {})
        if not (resource := resolution.resources.get("components")):
            why = resolution.locations["components"].explanation
            raise CommandError(f"the cluster has no Components ({why}); is Holdfast installed?")
        return cls(session, resource)

    @property
    def namespace(self) -> str:
        return self.session.default_namespace

    async def get(self, name: str) -> Json:
        key = Key(self.namespace, bare_name(name))
        if not (found := await self.session.client.find(self.resource, key)):
            raise CommandError(f"there is no Component {key}")
        return found

    async def again(self, obj: Json) -> Json:
        """Read the Component again. Raises if it was deleted, even if another has its name."""
        live = await self.session.client.find(self.resource, key_of(obj))
        if not live or live["metadata"]["uid"] != obj["metadata"]["uid"]:
            raise CommandError(f"Component {key_of(obj)} was deleted")
        require_alive(live)
        return live

    async def change(
        self, obj: Json, *, annotations: Json | None = None, spec: Json | None = None
    ) -> Json:
        """Patch the Component's annotations and spec. A value of None removes its field."""
        require_alive(obj)
        metadata = {"uid": obj["metadata"]["uid"], "annotations": annotations or {}}
        patch = {"metadata": metadata, "spec": spec or {}}
        return await self.session.client.merge_patch(
            self.resource, key_of(obj), patch, field_manager=_MANAGER
        )

    async def have_older_crd(self) -> bool:
        return await is_older_crd(self.session, self.resource)


def run_on_component(
    arguments: argparse.Namespace, work: Callable[[Components, Json], Awaitable[None]]
) -> int:
    async def run(session: Session) -> int:
        components = await Components.of(session)
        await work(components, await components.get(arguments.name))
        return 0

    return run_connected(arguments, run)


def bare_name(name: str) -> str:
    """Strip the kind that `kubectl get -o name` puts before a name."""
    return re.sub(r"(?i)^(components?(\.[\w.]+)?|hfc)/", "", name)


def new_request() -> Json:
    """Make the annotation that asks for a reconcile. The status repeats it once that ends."""
    return {REQUESTED_AT: datetime.now(UTC).isoformat()}


def require_alive(obj: Json) -> None:
    if "deletionTimestamp" in obj["metadata"]:
        raise CommandError(f"Component {key_of(obj)} is being deleted")


def require_active(session: Session, obj: Json) -> None:
    """Refuse a Component that is being deleted or is suspended.

    A request to a suspended Component would take effect at some later time, unwatched.
    """
    require_alive(obj)
    if obj["spec"].get("suspend"):
        resume = session.command("resume", key_of(obj))
        raise CommandError(f"Component {key_of(obj)} is suspended; first run: {resume}")
