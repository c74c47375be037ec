"""One request for a page: its parameters, a session with the cluster, and rendering the answer."""

import dataclasses
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

import jinja2
from aiohttp import web

from holdfast_cli.components import Components
from holdfast_cli.console import words
from holdfast_cli.console.checkup import Checkup
from holdfast_cli.console.estate import Estate
from holdfast_cli.errors import CommandError, Missing
from holdfast_cli.terminal import printable
from holdfast_common import Key
from holdfast_common.kube.discovery import Discovery
from holdfast_common.kube.objects import Json, Resource, is_path_segment
from holdfast_common.kube.reviews import Right, lacking
from holdfast_inspect.installation import with_cluster_config
from holdfast_inspect.session import Session

PAGE_SIZE = 50
#: For how long the services' settings and the user's rights are taken to stay the same.
_REMEMBERED = 30.0
T = TypeVar("T")


def _inert(value: object) -> object:
    """Show control characters as escapes. Jinja escapes the markup afterwards."""
    return printable(value) if type(value) is str else "" if value is None else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("holdfast_cli.console"),
    autoescape=True,
    finalize=_inert,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["words"] = words


@dataclass(frozen=True)
class Paged(Generic[T]):
    """One page of a list."""

    items: Sequence[T]
    number: int
    total: int

    @property
    def pages(self) -> int:
        return max(math.ceil(self.total / PAGE_SIZE), 1)

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_SIZE


class Console:
    """What all requests share."""

    def __init__(
        self, session: Session, base: str, *, read_only: bool, bin_namespace: str | None
    ) -> None:
        self.base, self.read_only, self.bin_namespace = base, read_only, bin_namespace
        self.estate = Estate(session)
        self.checkup = Checkup(self.estate, self.installed)
        #: The user's name and the API server's address, for the top of each page.
        self.user = self.server = ""
        self._session = session
        self._installed: tuple[float, Session] | None = None
        self._rights: dict[Right, tuple[float, bool]] = {}

    def session(self) -> Session:
        """Return a session that has cached no answer yet."""
        fresh = Discovery(self._session.client)
        return dataclasses.replace(self._session, discovery=fresh, namespace=self.estate.namespace)

    async def installed(self) -> Session:
        """Return such a session with the installed services' settings."""
        if not self._installed or time.monotonic() > self._installed[0]:
            self._installed = (
                time.monotonic() + _REMEMBERED,
                await with_cluster_config(self.session()),
            )
        known = self._installed[1]
        return dataclasses.replace(self.session(), configs=known.configs, disabled=known.disabled)

    async def may(self, right: Right) -> bool:
        if time.monotonic() > self._rights.get(right, (-math.inf, False))[0]:
            allowed = not await lacking(self._session.client, [right])
            self._rights[right] = time.monotonic() + _REMEMBERED, allowed
        return self._rights[right][1]


@dataclass
class Visit:
    """A request, with what a page needs to answer it."""

    console: Console
    request: web.Request
    #: What the user should know beside the answer.
    warnings: list[str] = field(default_factory=list)

    @property
    def key(self) -> Key:
        key = Key(self.request.match_info["namespace"], self.request.match_info["name"])
        if not all(map(is_path_segment, key)):
            raise Missing("no object can have that name")
        return key

    def text(self, name: str) -> str:
        return self.request.query.get(name, "").strip()[:500]

    def number(self, name: str, default: int = 0) -> int:
        given = self.text(name)
        return int(given) if given.isdecimal() and len(given) < 10 else default

    def paged(self, items: Sequence[T]) -> Paged[T]:
        last = max(math.ceil(len(items) / PAGE_SIZE), 1)
        number = min(max(self.number("page", 1), 1), last)
        return Paged(items[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], number, len(items))

    async def form(self) -> dict[str, str]:
        return {name: str(value) for name, value in (await self.request.post()).items()}

    def session(self, namespace: str | None = None) -> Session:
        return self._own(self.console.session(), namespace)

    async def installed(self, namespace: str | None = None) -> Session:
        return self._own(await self.console.installed(), namespace)

    def _own(self, session: Session, namespace: str | None) -> Session:
        if namespace and not is_path_segment(namespace):
            raise Missing("no namespace can have that name")
        chosen = namespace or session.namespace
        return dataclasses.replace(session, namespace=chosen, warn=self.warnings.append)

    def components(self) -> Components:
        """Return the Components of the namespace in the path."""
        estate = self.console.estate
        if not estate.components:
            raise estate.obstacle or CommandError("the console is still starting; try again")
        return dataclasses.replace(estate.components, session=self.session(self.key.namespace))

    async def why_not(self, verb: str, resource: Resource) -> str:
        """Say why the user cannot act on the object in the path, or return "" if they can."""
        if self.console.read_only:
            return "This console is read-only."
        allowed = await self.console.may(Right(verb, resource, self.key.namespace))
        return "" if allowed else f"You may not {verb} {resource.plural} in {self.key.namespace}."

    def url(self, *steps: object, **query: object) -> str:
        path = "/".join(quote(str(step), safe="") for step in steps)
        given = urlencode({name: value for name, value in query.items() if value})
        return f"{self.console.base}/{path}" + f"?{given}" * bool(given)

    def here(self, **changes: object) -> str:
        """Return this page's URL with other parameters."""
        query = {**self.request.query, "done": "", **changes}
        return f"{self.request.rel_url.raw_path}?{urlencode({k: v for k, v in query.items() if v})}"

    def go_to(self, *steps: object, **query: object) -> web.Response:
        return web.Response(status=303, headers={"Location": self.url(*steps, **query)})

    def show(self, template: str, *, http_status: int = 200, **values: Any) -> web.Response:
        shared: Json = {"visit": self, "console": self.console, "url": self.url}
        text = _TEMPLATES.get_template(f"{template}.html").render(shared | values)
        return web.Response(
            status=http_status,
            body=text.encode(errors="replace"),
            content_type="text/html",
            charset="utf-8",
        )
