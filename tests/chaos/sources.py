"""The git server and the registry that the shops come from. Each can be taken away."""

from tests.support.artifacts import tarball
from tests.support.git import Forge
from tests.support.registry import Front, Registry

_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"


class Door:
    """While it is shut, its server drops every connection. The port stays ours."""

    def __init__(self):
        self.shut_by = 0
        self.turned_away = 0

    def admits(self, *_):
        self.turned_away += (shut := self.shut_by > 0)
        return not shut


class _Forge(Forge):
    def __init__(self, folder, door):
        self.verify_request = door.admits
        super().__init__(folder)

    def handle_error(self, *_):
        """A killed replica's git hangs up."""


class _Front(Front):
    def __init__(self, registry, door):
        super().__init__(registry)
        self._server.verify_request = door.admits


class Sources:
    def __init__(self, folder, stack):
        """The servers end with the `stack`. Publishing goes on while they are away."""
        folder.mkdir()
        self.doors = {"git": Door(), "oci": Door()}
        stack.callback((forge := _Forge(folder, self.doors["git"])).close)
        stack.callback((registry := Registry(folder)).close)
        stack.callback((front := _Front(registry, self.doors["oci"])).close)
        # One for all, so that most commits change nothing that a given Component reads.
        self._repository = forge.repository()
        self._forge = forge
        self._registry, self._host = registry, front.host

    def repository(self, name):
        """A further one, and the sourceRef for it."""
        made = self._forge.repository(name)
        return made, {"git": {"url": made.url, "interval": "1s"}}

    def spec(self, source, name):
        if source == "git":
            git = {"url": self._repository.url, "interval": "1s"}
            return {"sourceRef": {"git": git}, "path": name}
        oci = {"url": f"oci://{self._host}/{name}", "insecure": True, "interval": "1s"}
        return {"sourceRef": {"oci": oci}}

    def publish(self, source, name, files):
        if source == "git":
            return self._repository.commit({f"{name}/{path}": e for path, e in files.items()})
        return self._registry.push_layers(name, "latest", (_LAYER, tarball(files)))
