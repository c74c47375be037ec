"""Serving the console: its routes, and the page for each kind of failure."""

import asyncio
import contextlib
import functools
import os
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from holdfast_cli.console.guard import Guard, add_headers
from holdfast_cli.console.live import Live
from holdfast_cli.console.pages import component, deleted, history, overview, protection, sets
from holdfast_cli.console.visit import Console, Visit
from holdfast_cli.errors import CommandError, Missing
from holdfast_cli.terminal import notice
from holdfast_common import ConfigError, KubeError, NotFound
from holdfast_common.kube.errors import CredentialsError, Forbidden
from holdfast_common.kube.reviews import own_user
from holdfast_component_reconciler.facade import ComponentError, Retriable
from holdfast_inspect.errors import InspectionError
from holdfast_inspect.session import Session

Page = Callable[[Visit], Awaitable[web.Response]]
_COMPONENT, _SET = "/components/{namespace}/{name}", "/sets/{namespace}/{name}"
_SIMPLE = "{action:reconcile|suspend|resume"
#: For each path: what shows it, and what its form does.
ROUTES: dict[str, tuple[Page, Page | None]] = {
    "/": (overview.show, None),
    _COMPONENT: (component.show, None),
    f"{_COMPONENT}/object": (component.show_object, None),
    f"{_COMPONENT}/log": (component.show_log, None),
    f"{_COMPONENT}/{_SIMPLE}|release}}": (component.confirm, component.act),
    f"{_COMPONENT}/plan": (history.show_plan, history.approve),
    f"{_COMPONENT}/history": (history.show, None),
    f"{_COMPONENT}/compare": (history.compare, None),
    f"{_COMPONENT}/rollback": (history.show_rollback, history.roll_back),
    _SET: (sets.show, None),
    f"{_SET}/{_SIMPLE}}}": (sets.confirm, sets.act),
    f"{_SET}/prune": (sets.show_removals, sets.prune),
    "/protection": (protection.show, None),
    "/protection/why": (protection.show_why, None),
    "/protection/unused": (protection.show_unused, None),
    "/deleted": (deleted.show, None),
    "/deleted/{id}": (deleted.show_plan, deleted.restore),
}
_EXPECTED = CommandError, InspectionError, ConfigError, KubeError, ComponentError, Retriable
_LARGEST_FORM = 1 << 20


class Options(NamedTuple):
    """The flags of `holdfast ui`."""

    port: int
    opens_browser: bool
    read_only: bool
    bin_namespace: str | None


async def _answer(console: Console, page: Page, request: web.Request) -> web.Response:
    visit, acts = Visit(console, request), request.method == "POST"
    if acts and console.read_only:
        why = "It was started with --read-only."
        return visit.show("failure", http_status=403, title="This console changes nothing", why=why)
    try:
        return await page(visit)
    except _EXPECTED as error:
        status, title = 409, "Nothing was changed" if acts else "This cannot be shown"
        if isinstance(error, Forbidden):
            status, title = 403, "You may not do this" if acts else "You may not see this"
        elif isinstance(error, Missing | NotFound):
            status, title = 404, "It is not there"
        elif isinstance(error, CredentialsError) or (
            isinstance(error, KubeError) and error.transient
        ):
            status, title = 502, "The cluster does not answer"
        return visit.show("failure", http_status=status, title=title, why=str(error))


async def _no_such_page(visit: Visit) -> web.Response:
    raise Missing("the console has no page at this address")


def application(console: Console, guard: Guard) -> web.Application:
    app = web.Application(middlewares=[guard.check], client_max_size=_LARGEST_FORM)
    live, base = Live(console), console.base
    app.router.add_get(f"{base}/live", live.handle)
    app.router.add_static(f"{base}/static", Path(__file__).parent / "static")
    for path, (show, act) in (*ROUTES.items(), ("/{rest:.*}", (_no_such_page, None))):
        app.router.add_get(base + path, functools.partial(_answer, console, show))
        if act:
            app.router.add_post(base + path, functools.partial(_answer, console, act))
    app.on_response_prepare.append(add_headers)
    app.on_shutdown.append(live.close)
    return app


async def serve(session: Session, options: Options) -> None:
    """Print the console's URL, and serve it until this is cancelled."""
    guard = Guard()
    console = Console(
        session, guard.base, read_only=options.read_only, bin_namespace=options.bin_namespace
    )
    console.server = await session.client.transport.server()
    with contextlib.suppress(KubeError):
        console.user = await own_user(session.client)
    runner = web.AppRunner(application(console, guard), access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", options.port).start()
        except OSError as error:
            why = os.strerror(error.errno or 0)
            raise CommandError(f"cannot listen on port {options.port}: {why}") from None
        guard.port = runner.addresses[0][1]
        entrance = f"http://127.0.0.1:{guard.port}/?token="
        print(entrance + guard.token, flush=True)
        notice("whoever has this URL acts as you, until Ctrl-C stops the console")
        if options.opens_browser:  # a browser in the terminal would not return
            launch = entrance + guard.launch_token
            threading.Thread(target=webbrowser.open, args=[launch], daemon=True).start()
        await asyncio.gather(console.estate.run(), console.checkup.run())
    finally:
        await runner.cleanup()
