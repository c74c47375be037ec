"""Calling the helm and oci sources directly, and a server that a function answers for."""

import asyncio
import base64
import contextlib
import math
import os
import subprocess
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import pytest_asyncio

from holdfast_component_reconciler.api.artifact import ResolvedArtifact
from holdfast_component_reconciler.api.remotes import LocalReference, PolledReference
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.settings import Artifacts, Rendering
from holdfast_component_reconciler.sources.sources import Sources
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workers.programs import Programs
from holdfast_component_reconciler.workspace import Workspace
from holdfast_sandbox.programs import find_program
from tests.support.artifacts import Page


def run(program, *arguments, home, check=True):
    """With none of the user's settings or logins."""
    environment = {"HOME": str(home), "PATH": os.environ["PATH"], "COSIGN_PASSWORD": ""}
    command = [find_program(program), *map(str, arguments)]
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
    assert not (check and done.returncode), done.stderr
    return None if done.returncode else done.stdout


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    status: int = 0


class Server:
    """`answer` takes a Request and gives a Page. A path in `pages` does not get that far."""

    def __init__(self, answer=lambda _: Page(status=404), tls=None):
        self.requests, self.pages = [], {}
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                outer.requests.append(request := Request(self.command, self.path, self.headers))
                page = outer.pages.get(self.path) or answer(request)
                request.status = page.status
                if page.gate:
                    page.gate.wait(60)
                self.send_response(page.status)
                for name, value in {"Content-Length": len(page.body), **page.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(page.body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.handle_error = lambda *_: None
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def asked(self, part=""):
        return [each for each in self.requests if part in each.path]

    def logins(self):
        return {each.headers["Authorization"] for each in self.requests}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Puller:
    """The sources of one service, with a dict in place of the Secrets."""

    def __init__(self, workspace, workers, **limits):
        self.sources = Sources(Artifacts(**limits), workspace, workers)
        self._secrets = {}

    def secret(self, data):
        name = f"s{len(self._secrets)}"
        raw = {k: v.encode() if isinstance(v, str) else v for k, v in data.items()}
        self._secrets[name] = {"data": {k: base64.b64encode(v).decode() for k, v in raw.items()}}
        return LocalReference(name)

    def open(self, spec, *, anew=False):
        async def read(_, key):
            return self._secrets.get(key.name)

        not_before = asyncio.get_running_loop().time() if anew else -math.inf
        return self.sources.open(PolledReference.of(spec, "team"), read, not_before)

    async def resolve(self, spec, *, anew=False):
        return (await self.open(spec, anew=anew).resolve()).artifact

    async def files(self, spec, artifact=None, *, anew=False):
        source = self.open(spec, anew=anew)
        resolved = ResolvedArtifact(artifact) if artifact else await source.resolve()
        async with self.sources.fetched(source, resolved) as folder:
            found = (each for each in folder.rglob("*") if each.is_file())
            return {str(each.relative_to(folder)): each.read_text() for each in found}

    async def error(self, spec, artifact=None):
        with pytest.raises(ComponentError) as caught:
            await self.files(spec, artifact)
        return caught.value


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def workers():
    pool = Workers(Programs(Rendering(maxProcesses=1), lambda name: name))
    yield pool
    await pool.close()


@pytest_asyncio.fixture(loop_scope="module")
async def new_puller(workers, tmp_path):
    made = []
    with contextlib.closing(Workspace(str(tmp_path))) as workspace:

        def new(**limits):
            made.append(Puller(workspace, workers, **limits))
            return made[-1]

        yield new
        for each in made:
            await each.sources.web.close()


@pytest.fixture
def puller(new_puller):
    return new_puller()


@pytest.fixture
def closing():
    """Gives its argument back, and closes it after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda server: stack.enter_context(contextlib.closing(server))
