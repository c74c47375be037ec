"""The tree: a root whose children come and go, hand objects to each other, and depend on one."""

import yaml

from tests.chaos.workload import storage
from tests.chaos.workload.actor import GOOD, Actor
from tests.support.api import CONFIG_MAP
from tests.support.deployed import COMPONENT, Deployer, config_map, deployment, manifest

#: Each is in exactly one child's folder in every commit.
CARGO = {f"cargo{at}": storage.claim if at == 0 else config_map for at in range(4)}
BASE, TOP = "base", "top"


class Tree(Actor):
    services, share = ("component-reconciler",), 0.025
    idle_pause = 0.3
    namespace, controllers = "tree", storage.CONTROLLERS

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._repository, self._source = self._sources.repository("tree")
        self.children, self._version = ["child-a", "child-b"], 0
        #: By cargo, the child that has it.
        self.holders = {name: self._random.choice(self.children) for name in CARGO}
        self._commit()
        Deployer(self.api).create("root", sourceRef=self._source, path="root")

    def weights(self):
        return {
            self._tend: 12,
            self._move: 3,
            self._rename_child: 1,
            self._release: 2,
            self._drift: 1,
        }

    def help_along(self):
        self._tend()

    def _tend(self):
        return self._report_rollouts() | bool(storage.provision(self.api))

    def _move(self):
        self.holders[self._random.choice(list(CARGO))] = self._random.choice(self.children)
        return self._commit()

    def _rename_child(self):
        old, new = self.children.pop(self._random.randrange(2)), f"child-{next(self._serial)}"
        self.children.append(new)
        self.holders = {name: new if by == old else by for name, by in self.holders.items()}
        self._repository.git("rm", "-r", old)
        return self._commit()

    def _release(self):
        self._version = next(self._serial)
        return self._commit()

    def _drift(self):
        return self._delete(CONFIG_MAP, self._random.choice([TOP, *self.children]))

    def _commit(self):
        def child(name, **spec):
            # Children that name the branch share no poll with the others.
            git = self._source["git"] | ({"branch": "main"} if name[-1] in "b13579" else {})
            return manifest(COMPONENT, name, spec={"sourceRef": {"git": git}, "path": name, **spec})

        folders = {
            "root": [
                *map(child, [BASE, *self.children]),
                child(TOP, dependencies=[{"name": BASE}]),
            ],
            BASE: [deployment(BASE, f"{GOOD}:{self._version}")],
            TOP: [config_map(TOP, str(self._version))],
        }
        for name in self.children:
            cargo = (CARGO[each](each) for each, by in self.holders.items() if by == name)
            folders[name] = [config_map(name), *cargo]
        files = {f"{name}/all.yaml": yaml.safe_dump_all(each) for name, each in folders.items()}
        self.latest = self._repository.commit(files)
        return self.latest
