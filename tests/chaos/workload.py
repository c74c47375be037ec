"""Seeded users, and other controllers, at work on a few names at a time."""

import contextlib
import itertools
import time

import urllib3
import yaml

from holdfast_cli.catalog import crd_manifests
from tests.chaos.fleet import MOVING, VERSIONS
from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, Kind, Refused
from tests.support.deployed import BLUEPRINT, COMPONENT, Deployer, P, config_map, deployment
from tests.support.solar import GROUP, Solar

FOREIGN = "example.com/"
APPS = 6
_NAMES_AT_ONCE, _OPERATIONS_PER_NAME = 3, 60
#: Always served, so that the workload goes on whatever the services can see.
_OWN_VERSION = "v0"
_DEPLOYING = COMPONENT, BLUEPRINT, CONFIG_MAP


def crds():
    found = list(yaml.safe_load_all(crd_manifests()))
    for spec in (each["spec"] for each in found):
        if spec["names"]["plural"] in MOVING.values():
            (usual,) = spec["versions"]
            more = _OWN_VERSION, VERSIONS[0]
            spec["versions"] += [{**usual, "name": each, "storage": False} for each in more]
    return yaml.safe_dump_all(found)


def is_sticky(app):
    return int(app.removeprefix("app")) % 3 != 0


def is_foreign(dependent):
    metadata = dependent["metadata"]
    return "foreign" in metadata["name"] + metadata["labels"][f"{P}/owner-id"]


class Workload:
    def __init__(self, api, random):
        self.done = 0
        #: What it has asked for, whether or not it got an answer.
        self.deleted_uids, self.removed_finalizers = set(), set()
        self.api, self.app, self.solar = api, Deployer(api), Solar(api)
        own = f"{GROUP}/{_OWN_VERSION}"
        self.solar.version = Kind(own, "componentversions", "ComponentVersion")
        self.solar.target = Kind(own, "targets", "Target")
        self._random, self._serial = random, itertools.count(1)
        self._parents = set()
        self._weights = {
            self._change_catalog: 50,
            self._change_registries: 50,
            self._toggle_finalizer: 16,
            self._toggle_apps_finalizer: 3,
            self._publish: 10,
            self._report_ready: 4,
            self._change_app: 3,
            self._meddle: 5,
            self._change_crd: 0.7,
        }

    def step(self):
        """Counts only an operation that the API server carried out."""
        (operation,) = self._random.choices(list(self._weights), self._weights.values())
        try:
            self.done += bool(operation())
        except Refused:
            pass
        except urllib3.exceptions.HTTPError:
            time.sleep(0.2)

    def let_go(self):
        """Give up whatever would rightly keep the services from finishing."""
        solar = self.solar
        for plural in MOVING.values():
            self._serve(plural, self._random.choice([VERSIONS, VERSIONS[:1], VERSIONS[1:]]))
        for kind in (solar.component, solar.registry, solar.binding, *_DEPLOYING):
            for name in self.api.names(kind):
                while self._has_foreign_finalizer(kind, name):
                    with contextlib.suppress(Refused):
                        self._toggle_finalizer(kind, name)

    def report_all_ready(self):
        for name in self.api.names(DEPLOYMENT):
            with contextlib.suppress(Refused):
                self._report_ready(name)

    def replace_lost_blueprints(self):
        """One may rightly go in the instant in which a new Component takes it up."""
        for each in self.api.list(COMPONENT):
            name, began = each["metadata"]["name"], "lastAttemptedRevision" in each["status"]
            if began and not self.api.get(BLUEPRINT, name):
                self._publish(name)

    def _name(self):
        """Names fall out of use, so that a wrong state is left for the checker to find."""
        return f"n{self.done // _OPERATIONS_PER_NAME + self._random.randrange(_NAMES_AT_ONCE)}"

    def _app(self):
        return f"app{self._random.randrange(APPS)}"

    def _delete(self, kind, name):
        if obj := self.api.get(kind, name):
            self.deleted_uids.add(uid := obj["metadata"]["uid"])
            return self.api.request(
                "DELETE", self.api.path(kind, name), {"preconditions": {"uid": uid}}
            )
        return None

    def _change_catalog(self):
        solar = self.solar
        return self._change(solar.component, solar.add_component, solar.version, "componentRef")

    def _change_registries(self):
        solar = self.solar
        choices = (solar.binding, "registryRef"), (solar.target, "renderRegistryRef")
        return self._change(solar.registry, solar.add_registry, *self._random.choice(choices))

    def _change(self, parent_kind, add_parent, kind, field):
        parent, other, dice = self._name(), self._name(), self._random.random()
        name = f"{parent}-{self._random.randrange(2)}"
        if not self.api.get(parent_kind, parent):
            # Making a collected parent again would hide that the service has not restored it.
            if kind is self.solar.version and parent in self._parents:
                if any(each["spec"][field]["name"] == parent for each in self.api.list(kind)):
                    return None
            elif kind is self.solar.version:
                self._parents.add(parent)
            return add_parent(parent)
        if dice < 0.03:
            return self._delete(parent_kind, parent)
        if not self.api.get(kind, name):
            # Seldom, so that parents often lose their last referrer.
            return dice < 0.35 and self.api.create(kind, name, {field: {"name": parent}})
        if dice < 0.2:
            return self.api.patch(kind, name, {"spec": {field: {"name": other}}})
        deleted = self._delete(kind, name)
        if dice < 0.5:  # a successor in the instant in which the parent looks unused
            time.sleep(self._random.uniform(0, 0.1))
            self.api.create(
                kind, f"{parent}-{self._random.randrange(2)}", {field: {"name": parent}}
            )
        return deleted

    def _has_foreign_finalizer(self, kind, name):
        return any(each.startswith(FOREIGN) for each in self.api.finalizers(kind, name) or ())

    def _toggle_finalizer(self, kind=None, name=None):
        if kind is None:
            solar = self.solar
            kind = self._random.choice([solar.component, solar.registry, solar.binding])
            name = self._name() + (f"-{self._random.randrange(2)}" if kind is solar.binding else "")
        if not (obj := self.api.get(kind, name)):
            return None
        now = obj["metadata"].get("finalizers", [])
        foreign = {each for each in now if each.startswith(FOREIGN)}
        self.removed_finalizers |= foreign
        wanted = (
            [e for e in now if e not in foreign]
            if foreign
            else [*now, f"{FOREIGN}{next(self._serial)}"]
        )
        metadata = {"resourceVersion": obj["metadata"]["resourceVersion"], "finalizers": wanted}
        return self.api.patch(kind, name, {"metadata": metadata})

    def _toggle_apps_finalizer(self):
        return self._toggle_finalizer(self._random.choice(_DEPLOYING), self._app())

    def _publish(self, app=None):
        app, serial = app or self._app(), next(self._serial)
        extra = [config_map(f"{app}-r{serial}")] if self._random.random() < 0.7 else []
        return self.app.publish(
            deployment(app, f"r{serial}"), config_map(app, f"r{serial}"), *extra, name=app
        )

    def _report_ready(self, name=None):
        if found := self.api.get(DEPLOYMENT, name := name or self._app()):
            self.app.report_ready(name, found)
        return found

    def _change_app(self):
        app, dice = self._app(), self._random.random()
        if not self.api.get(COMPONENT, app):
            self.app.secret(app, values="{}")
            # Shorter than the time to settle: a pin rightly holds a broken revision until then.
            timeout = self._random.choice(["5s", "20s"])
            return self.app.create(
                app, sticky=is_sticky(app), timeout=timeout, valuesFrom=[{"name": app}]
            )
        if dice < 0.2:
            self._delete(BLUEPRINT, app)
        if dice < 0.3:
            return dice < 0.05 or self._delete(COMPONENT, app)
        if dice < 0.6:
            return self.app.secret(app, values=f"a: {next(self._serial)}")
        return self.app.edit(app, values={"a": next(self._serial)})

    def _meddle(self):
        """Drift, an object with copied labels, or a dependent that another owner takes."""
        app, dice = self._app(), self._random.random()
        mine = [
            each for each in self.api.list(CONFIG_MAP) if each["metadata"]["name"].startswith(app)
        ]
        if not mine:
            return None
        metadata = self._random.choice(mine)["metadata"]
        if dice < 0.2:
            copied = {each: metadata[each] for each in ("labels", "annotations")}
            return self.api.create(CONFIG_MAP, f"foreign{next(self._serial)}", metadata=copied)
        if dice < 0.4 and metadata["name"] != app:
            taken = {"metadata": {"labels": {f"{P}/owner-id": "foreign"}}}
            self.api.patch(CONFIG_MAP, metadata["name"], taken)
            return self.app.publish(deployment(app, "taken"), config_map(app, "taken"), name=app)
        if dice < 0.7:
            return self._delete(CONFIG_MAP, app)
        return self.api.patch(CONFIG_MAP, app, {"data": {"v": "edited"}})

    def _change_crd(self):
        choices = [VERSIONS, VERSIONS[:1], VERSIONS[1:]] * 2 + [()]
        return self._serve(self._random.choice(list(MOVING.values())), self._random.choice(choices))

    def _serve(self, plural, served):
        versions = self.api.get(CRD, f"{plural}.{GROUP}")["spec"]["versions"]
        for each in versions:
            each["served"] = each["name"] in (_OWN_VERSION, *served)
        return self.api.patch(CRD, f"{plural}.{GROUP}", {"spec": {"versions": versions}})
