"""A git server that asks for a login and counts, and a real sshd."""

import os
import socket
import subprocess

from holdfast_sandbox.git_server import GitHandler, GitServer, Repository
from holdfast_sandbox.processes import Process, free_ports
from holdfast_sandbox.programs import find_program


class _Handler(GitHandler):
    def answer(self, body):
        server = self.server
        server.requests.append((self.path, body, self.headers.get("Authorization")))
        status, headers = server.refusals.get(self.path.partition("/info/")[0], (None, {}))
        if server.login and self.headers.get("Authorization") != server.login:
            status, headers = 401, {"WWW-Authenticate": 'Basic realm="git"'}
        if not status:
            return super().answer(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        return self.end_headers()


class Forge(GitServer):
    def __init__(self, folder, tls=None):
        #: The Authorization header that it wants.
        self.login = None
        #: By a repository's path, the status and headers to answer with.
        self.refusals = {}
        self.requests = []
        super().__init__(folder, _Handler, tls)

    def repository(self, name="app", *init_flags):
        made = Repository(self.folder / name, *init_flags)
        made.url = f"{self.url}/{name}"
        return made

    def count(self, command):
        """Of the requests `ls-refs` or `fetch`."""
        return sum(f"command={command}".encode() in body for _, body, _ in self.requests)

    @property
    def polls(self):
        """A fetch of a commit by its hash lists no branches."""
        listings = (body for _, body, _ in self.requests if b"command=ls-refs" in body)
        return sum(b"ref-prefix" not in body or b"refs/heads/\n" in body for body in listings)


def new_key(file, passphrase=""):
    """The private and the public key."""
    keygen = find_program("ssh").with_name("ssh-keygen")
    subprocess.run([keygen, "-q", "-t", "ed25519", "-a1", "-N", passphrase, "-f", file], check=True)
    return file.read_text(), file.with_suffix(".pub").read_text()


class Sshd:
    """Lets the user `git` in with these keys. As by default, it speaks git's first protocol."""

    def __init__(self, folder, public_keys):
        (self.port,) = free_ports(1)
        self.known_hosts = f"[127.0.0.1]:{self.port} {new_key(folder / 'host')[1]}"
        (folder / "authorized").write_text("".join(public_keys))
        # As root, sshd would need a user and a folder of its own on this machine.
        uid = os.getuid() or 1000
        unrooted = [] if os.getuid() else ["unshare", f"--map-user={uid}", f"--map-group={uid}"]
        (folder / "passwd").write_text(f"git:x:{uid}:{uid}::{folder}:/bin/sh\n")
        (folder / "group").write_text(f"git:x:{uid}:\n")
        variables = {
            "LD_PRELOAD": str(find_program("nss_wrapper.pl").parents[1] / "lib/libnss_wrapper.so"),
            "NSS_WRAPPER_PASSWD": str(folder / "passwd"),
            "NSS_WRAPPER_GROUP": str(folder / "group"),
            "PATH": os.defpath,
        }
        options = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "authorized",
            "SetEnv": f"PATH={find_program('git').parent}",
            "StrictModes": "no",
            "PidFile": "none",
            "PerSourcePenalties": "no",
        }
        flags = (f"-o{name}={value}" for name, value in options.items())
        command = [*unrooted, find_program("sshd"), "-De", "-f/dev/null", *flags]
        self.process = Process(command, folder / "sshd.log", variables)
        self.process.wait_for("listening", self._is_listening)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0 or None
