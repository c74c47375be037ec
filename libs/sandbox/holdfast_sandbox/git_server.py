"""Git repositories in a folder, which the real `git http-backend` serves on loopback."""

import ssl
import subprocess
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from holdfast_sandbox.errors import SandboxError
from holdfast_sandbox.programs import find_program

_VARIABLES = {
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Holdfast" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "holdfast@example.com" for role in ("AUTHOR", "COMMITTER")},
}


class Repository:
    """A new git repository in a folder."""

    def __init__(self, folder: Path, *init_flags: str) -> None:
        self.folder = folder
        folder.mkdir(parents=True)
        self.git("init", "--initial-branch=main", "--template=", *init_flags)

    def git(self, *arguments: str) -> str:
        command = [str(find_program("git")), *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=_VARIABLES, capture_output=True, text=True
        )
        if done.returncode:
            raise SandboxError(f"git {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout.strip()

    def commit(self, files: Mapping[str, str | bytes], message: str = "A change") -> str:
        """Commit these files, added or replaced, and return the commit's hash."""
        for name, content in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        if files:
            self.git("--literal-pathspecs", "add", "--force", "--", *files)
        self.git("commit", "--allow-empty", f"--message={message}")
        return self.git("rev-parse", "HEAD")


class GitHandler(BaseHTTPRequestHandler):
    """Passes each request to `git http-backend`."""

    server: "GitServer"

    def do_GET(self) -> None:
        self.answer(b"")

    def do_POST(self) -> None:
        self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))

    def answer(self, body: bytes) -> None:
        path, _, query = self.path.partition("?")
        variables = {
            **_VARIABLES,
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        command = [str(find_program("git")), "http-backend"]
        output = subprocess.run(command, input=body, env=variables, capture_output=True).stdout
        status = output.split()[1] if output.startswith(b"Status:") else b"200"
        size = len(output.partition(b"\r\n\r\n")[2])
        self.wfile.write(b"HTTP/1.0 %s Done\r\nContent-Length: %d\r\n%s" % (status, size, output))

    def log_message(self, *_: object, **__: object) -> None:
        pass


class GitServer(ThreadingHTTPServer):
    """An HTTP server for the repositories in a folder. It serves from creation until `close`."""

    def __init__(
        self,
        folder: Path,
        handler: type[GitHandler] = GitHandler,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.folder = folder
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
