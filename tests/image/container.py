"""One Pod's container, run from the image's files with bubblewrap."""

import base64
import shlex
import signal

import psutil
import urllib3

from holdfast_sandbox.processes import Process
from tests.image.build import PRIVATE_MOUNTS
from tests.support.api import CONFIG_MAP, SECRET

_LISTENERS = {"metrics": "METRICS", "probes": "HEALTH_PROBE", "receiver": "RECEIVER"}


class Container:
    """Has its Pod's command, variables, user, volumes and read-only root.

    All share the machine's network, so each is told to listen on its own loopback `address`.
    """

    def __init__(self, api, image, pod, address, folder):
        self.pod, self.address = pod, address
        (self.spec,) = pod["spec"]["containers"]
        self._api, self._image, self._folder = api, image, folder
        folder.mkdir()
        preparations, mounts = self._mounts()
        confined = [
            *("bwrap", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--chdir", "/"),
            *("--ro-bind", str(image.root), "/", "--proc", "/proc", "--dev", "/dev", *mounts),
            *self._as_its_user(),
            *self.spec["command"],
            *self.spec["args"],
        ]
        script = "; ".join([*preparations, f"exec {shlex.join(confined)}"])
        self.process = Process([*PRIVATE_MOUNTS, "sh", "-ec", script], folder / "log", self._env())
        self.process.name = pod["metadata"]["name"]

    @property
    def main_process(self):
        (child,) = psutil.Process(self.process.pid).children()
        return child

    def port(self, name):
        return next(port["containerPort"] for port in self.spec["ports"] if port["name"] == name)

    def passes(self, probe):
        asked = self.spec[probe]["httpGet"]
        url = f"http://{self.address}:{self.port(asked['port'])}{asked['path']}"
        try:
            timeout = self.spec[probe]["timeoutSeconds"]
            return urllib3.request("GET", url, timeout=timeout, retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def terminate(self):
        self.main_process.send_signal(signal.SIGTERM)

    def _as_its_user(self):
        """With bubblewrap's own --uid, root's files would look like the service's."""
        context = self.pod["spec"]["securityContext"] | self.spec["securityContext"]
        assert context["readOnlyRootFilesystem"] and context["capabilities"] == {"drop": ["ALL"]}
        uid, gid = self._image.config["User"].split(":")
        if "runAsUser" in context:
            uid, gid = context["runAsUser"], context.get("runAsGroup", 0)
        assert int(uid), "runAsNonRoot would refuse this"
        return [
            *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--no-new-privs"),
            *("--bounding-set=-all", "--inh-caps=-all", "--pdeathsig=KILL"),
        ]

    def _env(self):
        return {
            **self._image.env,
            "HOME": "/",
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self._api.plane.port),
            "HOLDFAST_HOST": self.address,
            **{
                f"HOLDFAST_{setting}_BIND_ADDRESS": f"{self.address}:{port['containerPort']}"
                for port in self.spec["ports"]
                if (setting := _LISTENERS.get(port["name"]))
            },
            **{entry["name"]: entry["value"] for entry in self.spec.get("env", ())},
        }

    def _mounts(self):
        """Write the volumes. Returns the commands that prepare them, and bubblewrap's flags."""
        volumes = {volume["name"]: volume for volume in self.pod["spec"]["volumes"]}
        preparations, flags = [], []
        for mount in self.spec["volumeMounts"]:
            volume, source = volumes[mount["name"]], self._folder / mount["name"]
            source.mkdir()
            if "emptyDir" in volume:  # noexec, as on a hardened node
                preparations.append(f"mount -t tmpfs -o noexec tmpfs {shlex.quote(str(source))}")
            else:
                for name, content in self._files(volume).items():
                    (source / name).write_bytes(content)
            # The image's /var/run is a link, which from here would lead to the machine's /run.
            target = mount["mountPath"].replace("/var/run/", "/run/")
            (self._image.root / target.lstrip("/")).mkdir(parents=True, exist_ok=True)
            flags += ["--ro-bind" if mount.get("readOnly") else "--bind", str(source), target]
        return preparations, flags

    def _files(self, volume):
        match volume:
            case {"projected": {"sources": sources}}:
                return {k: v for source in sources for k, v in self._files(source).items()}
            case {"serviceAccountToken": {"path": path}}:
                return {path: self._api.token_of(self.pod["spec"]["serviceAccountName"]).encode()}
            case {"downwardAPI": {"items": [{"path": "namespace"}]}}:
                return {"namespace": self._api.namespace.encode()}
            case {"configMap": {"name": name} as source}:
                data = {k: v.encode() for k, v in self._api.get(CONFIG_MAP, name)["data"].items()}
            case {"secret": {"secretName": name} as source}:
                stored = self._api.get(SECRET, name)["data"]
                data = {key: base64.b64decode(value) for key, value in stored.items()}
            case _:
                raise AssertionError(f"no such volume is known: {volume}")
        return {item["path"]: data[item["key"]] for item in source.get("items", ())} or data
