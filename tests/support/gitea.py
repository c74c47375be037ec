"""A real Gitea on loopback, with one user."""

import getpass
import subprocess

import urllib3

from holdfast_sandbox import http
from holdfast_sandbox.git_server import Repository
from holdfast_sandbox.processes import Process, free_ports
from holdfast_sandbox.programs import find_program

_SETTINGS = """
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[queue]
; The default queue on disk is polled, which delays a webhook by about 2.5 s.
TYPE = channel
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, folder):
        folder.mkdir()
        (port,) = free_ports(1)
        self.url, self._folder = f"http://127.0.0.1:{port}", folder
        (folder / "app.ini").write_text(_SETTINGS.format(user=getpass.getuser(), port=port))
        command = [find_program("gitea"), f"--config={folder / 'app.ini'}", f"--work-path={folder}"]
        env = {
            "HOME": str(folder),
            "USER": getpass.getuser(),
            "PATH": f"{find_program('git').parent}:/usr/bin:/bin",
        }
        self.process = Process([*command, "web"], folder / "log", env)
        self.process.wait_for("ready", lambda: http.get(port, "/api/healthz")[0] == 200)
        user = "--username=ada", "--password=a-long-password", "--email=ada@example.com"
        flags = "--must-change-password=false", "--access-token"
        made = subprocess.check_output(
            [*command, "admin", "user", "create", *user, *flags], env=env, text=True
        )
        self.token = made.partition("created... ")[2].split()[0]

    def close(self):
        self.process.kill()

    def ask(self, method, path, body=None):
        headers = {"Authorization": f"token {self.token}"}
        answer = urllib3.request(method, f"{self.url}/api/v1/{path}", json=body, headers=headers)
        assert answer.status < 300, answer.data
        return answer.json()

    def repository(self, name):
        """A clone whose `origin` is a new repository of the user."""
        self.ask("POST", "user/repos", {"name": name})
        clone = Repository(self._folder / f"clone-{name}")
        clone.url = f"{self.url}/ada/{name}.git"
        clone.git("remote", "add", "origin", clone.url.replace("//", f"//ada:{self.token}@"))
        return clone
