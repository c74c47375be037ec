"""A repository with a root Component and children, which a real git server offers."""

import yaml

from tests.support.deployed import COMPONENT, manifest


class Estate:
    """Its folder `root` has the Components, and each child has a folder of its own name."""

    def __init__(self, forge, name="estate"):
        self.repository = forge.repository(name)
        self.folder, self.url = self.repository.folder, self.repository.url
        self.repository.git("remote", "add", "origin", self.url)

    def spec(self, path, **fields):
        return {"sourceRef": {"git": {"url": self.url, "interval": "1s"}}, "path": path, **fields}

    def child(self, name, options=None, **fields):
        return manifest(
            COMPONENT, name, options, spec=self.spec(fields.pop("path", name), **fields)
        )

    def write(self, **folders):
        for name, objects in folders.items():
            (self.folder / name).mkdir(exist_ok=True)
            (self.folder / name / "all.yaml").write_text(yaml.safe_dump_all(objects))

    def commit(self, **folders):
        """Returns the revision."""
        self.write(**folders)
        self.repository.git("add", "--all")
        return f"main@sha1:{self.repository.commit({})}"
