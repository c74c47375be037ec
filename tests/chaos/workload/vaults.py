"""The vaults: charts with claims, a password and hooks, which lose their state and come back."""

import contextlib
import functools

import yaml

from tests.chaos.workload import storage
from tests.chaos.workload.actor import Actor
from tests.chaos.workload.shops import REVISION_TYPE
from tests.support import data
from tests.support.api import CONFIG_MAP, SECRET, Refused
from tests.support.deployed import COMPONENT, Deployer, chart, config_map, manifest

VAULTS = "vault0", "vault1"
DELETE_DATA, INCOMPLETE = "holdfast.dev/delete-data", "incomplete"
_VALUES = "values-prod.yaml"
_SAVED_STATUS = "holdfast.dev/saved-status"


def _files(vault, version, spare_claim):
    install = {"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "hook-succeeded"}
    objects = [
        config_map(vault, version),
        manifest(SECRET, vault, data={"password": "{{ randAlphaNum 16 | b64enc }}"}),
        *(storage.claim(f"{vault}-{each}") for each in ("main", spare_claim)),
        config_map(f"{vault}-install", options=install),
        config_map(f"{vault}-farewell", options={"helm.sh/hook": "pre-delete"}),
    ]
    extra = yaml.safe_dump(config_map(f"{vault}-extra"))
    templates = {
        "all.yaml": yaml.safe_dump_all(objects, width=200),
        "extra.yaml": f"{{{{ if .Values.extra }}}}\n{extra}{{{{ end }}}}",
    }
    files = chart(templates, **{_VALUES: "extra: true"})
    return {f"{vault}/{path}": text for path, text in files.items()}


class Vaults(Actor):
    services, share = ("component-reconciler",), 0.03
    idle_pause = 0.3
    namespace, controllers = "vaults", storage.CONTROLLERS

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._repository, self._source = self._sources.repository("vaults")
        self._deployer, self._spare = Deployer(self.api), dict.fromkeys(VAULTS, "spare0")
        #: The newest version of each.
        self.latest = {}
        #: The steps that are left of a disaster and its restore, which an outage may interrupt.
        self._steps = []
        for vault in VAULTS:
            self._publish(vault, whole=True)
            self._create(vault)

    def weights(self):
        if self._steps:
            return {self._go_on: 1}
        return {
            self._provision: 10,
            self._publish: 4,
            self._confirm: 6,
            self._lose_revision: 2,
            self._restore: 3,
            self._remove: 1,
            self._create: 6,
        }

    def let_go(self):
        while self._steps:
            self._go_on()
        for vault in VAULTS:
            self._publish(vault, whole=True)

    def help_along(self):
        self._provision()
        for vault in VAULTS:
            self._create(vault)

    def _vault(self):
        return self._random.choice(VAULTS)

    def _provision(self):
        return storage.provision(self.api)

    def _create(self, vault=None):
        if self.api.get(COMPONENT, vault := vault or self._vault()):
            return None
        return self._deployer.create(
            vault, sourceRef=self._source, path=vault, valuesFiles=[{"path": _VALUES}]
        )

    def _publish(self, vault=None, whole=False):
        vault, serial = vault or self._vault(), next(self._serial)
        if not whole and not self._settled(vault) and self._random.random() < 0.7:
            return None
        if not whole and self._random.random() < 0.3:
            self._spare[vault] = f"spare{serial}"
        flaw = INCOMPLETE * (not whole and self._random.random() < 0.15)
        self.latest[vault] = version = f"{flaw}v{serial}"
        files, extra = _files(vault, version, self._spare[vault]), f"{vault}/templates/extra.yaml"
        (path := self._repository.folder / extra).unlink(missing_ok=True)
        if flaw and serial % 2:
            del files[values := f"{vault}/{_VALUES}"]
            self._repository.git("rm", "--ignore-unmatch", values)
        elif flaw:
            del files[extra]
            path.symlink_to("moved.yaml")
            self._repository.git("add", extra)
        return self._repository.commit(files)

    def _confirm(self):
        """Agrees to the deletion of one retained claim, as `holdfast prune` does."""
        status = (self.api.get(COMPONENT, vault := self._vault()) or {}).get("status", {})
        retained = [e["name"] for e in status.get("inventory", ()) if e.get("status") == "Retained"]
        if not retained or not (uid := self.api.uid(data.CLAIM, self._random.choice(retained))):
            return None
        return self.api.annotate(COMPONENT, vault, {DELETE_DATA: f"{status['revision']}:{uid}"})

    def _store(self, vault):
        listed = self.api.list(SECRET, f"fieldSelector=type={REVISION_TYPE}")
        return [each for each in listed if each["metadata"]["name"].split(".")[1] == vault]

    def _settled(self, vault):
        """Its Component, if that is Ready and has saved its status. So it suffers one loss only."""
        obj = self.api.get(COMPONENT, vault)
        if not obj or obj.get("status", {}).get("state") != "Ready":
            return None
        mine = (each["metadata"] for each in self._store(vault))
        saved = any(_SAVED_STATUS in each["annotations"] for each in mine)
        return saved and "deletionTimestamp" not in obj["metadata"] and obj

    def _remove(self):
        return self._settled(vault := self._vault()) and self._delete(COMPONENT, vault)

    def _lose_revision(self):
        if not self._settled(vault := self._vault()):
            return None
        self._steps = [self._wiping(SECRET, each) for each in self._store(vault)]
        if self._random.random() < 0.3:
            self._steps.append(functools.partial(self._delete, COMPONENT, vault))
        return self._go_on()

    def _restore(self):
        """Everything but the claims is lost, and comes back with new UIDs and without a status."""
        if not (component := self._settled(vault := self._vault())):
            return None
        names = (SECRET, vault), (CONFIG_MAP, vault), (CONFIG_MAP, f"{vault}-extra")
        objects = [(kind, obj) for kind, name in names if (obj := self.api.get(kind, name))]
        stored = [(SECRET, each) for each in self._store(vault)]
        has_store = self._random.random() < 0.6
        backup = [*objects, *stored * has_store, (COMPONENT, component)]
        self._deeds.wiped_uids.add(component["metadata"]["uid"])
        self._steps = [self._wiping(*e) for e in ((COMPONENT, component), *objects, *stored)]
        self._steps += [functools.partial(data.restore, self.api, [each]) for each in backup]
        return self._go_on()

    def _wiping(self, kind, obj):
        """A step that removes the object past its finalizers, so that no controller can react."""
        name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
        self._deeds.deleted_uids.add(uid)

        def wipe():
            while self.api.uid(kind, name) == uid:
                with contextlib.suppress(Refused):
                    version = self.api.set_finalizers(kind, name, [])["metadata"]["resourceVersion"]
                    guard = {"preconditions": {"resourceVersion": version}}
                    self.api.request("DELETE", self.api.path(kind, name), guard)

        return wipe

    def _go_on(self):
        while self._steps:
            try:
                self._steps[0]()
            except Refused as refusal:
                if refusal.status != 409:  # it exists: the reply was lost, or a service was quicker
                    raise
            del self._steps[0]
        return True
