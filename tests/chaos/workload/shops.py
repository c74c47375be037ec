"""The shops: charts from git and a registry, with bad releases, approvals and rollbacks."""

import base64
import contextlib
import hashlib
import re
import zlib

from tests.chaos.workload.actor import EDITED, FAILING, GOOD, HANGING, Actor
from tests.chaos.workload.chart import KINDS, REFUSED, Release
from tests.chaos.workload.protection import UNPROTECTED
from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET, Refused
from tests.support.deployed import COMPONENT, POD, Deployer
from tests.support.rules import pod_spec

APPROVE, ROLLBACK_TO = "holdfast.dev/approve", "holdfast.dev/rollback-to"
PRUNE_IN_USE, REQUESTED_AT = "holdfast.dev/prune-in-use", "reconcile.fluxcd.io/requestedAt"
REVISION_TYPE = "holdfast.dev/revision"
#: Each with its source, and its spec beside the usual.
SHOPS = {
    "shop0": ("git", {}),
    "shop1": ("oci", {"sticky": True}),
    "shop2": ("git", {"approvalPolicy": "Manual"}),
    "shop3": ("oci", {"approvalPolicy": "Manual", "rollbackPolicy": "Never"}),
    "shop4": ("git", {"approvalPolicy": "Deletions", "sticky": True}),
    "shop5": ("oci", {"approvalPolicy": "Deletions", "historyLimit": 2}),
}
_ODDS_OF_KINDS = 12, 5, 2, 1, 1
_FAIL_LATE = FAILING, HANGING, REFUSED
_PODS = 8


class Shops(Actor):
    services, share = ("component-reconciler",), 0.16

    def __init__(self, *arguments):
        super().__init__(*arguments)
        #: The newest release of each.
        self.latest = {}
        self._deployer = Deployer(self.api)
        for shop in SHOPS:
            self._publish(shop, GOOD)
            self._create(shop)

    def weights(self):
        return {
            self._publish: 16,
            self._commit_elsewhere: 2,
            self._report: 40,
            self._approve: 50,
            self._roll_back: 2,
            self._release: 20,
            self._request: 6,
            self._change: 3,
            self._tamper: 8,
            self._drift: 5,
            self._change_pod: 24,
            self._allow_prune_in_use: 1,
            self._unprotect: 4,
        }

    def let_go(self):
        for shop in SHOPS:
            if self.latest[shop].kind != GOOD:
                self._publish(shop, GOOD)
            self._release(shop)

    def help_along(self):
        with contextlib.suppress(Refused):
            self._report()
            self._unprotect()
            for shop in SHOPS:
                self._approve(shop)
                # A good release, too, times out if nobody reports its Deployment ready.
                status = self._component(shop)[1]
                if status.get("rejected") and status.get("rollback") and not status.get("plan"):
                    self._annotate(shop, REQUESTED_AT, f"after {status.get('rollbacks', 0)}")

    def _shop(self):
        return self._random.choice(list(SHOPS))

    def _component(self, shop):
        """Its annotations and status."""
        obj = self.api.get(COMPONENT, shop) or {}
        return obj.get("metadata", {}).get("annotations", {}), obj.get("status", {})

    def _annotate(self, shop, name, value):
        return self.api.annotate(COMPONENT, shop, {name: value and str(value)})

    def _create(self, shop):
        source, own = SHOPS[shop]
        usual = {"rollbackPolicy": "OnFailure", "timeout": "4s", "values": {"a": 0}}
        return self._deployer.create(shop, **self._sources.spec(source, shop), **usual | own)

    def _publish(self, shop=None, kind=None):
        shop, serial = shop or self._shop(), next(self._serial)
        # Mostly, a bad release gets the time to fail and be rolled back.
        if not kind and self.latest[shop].kind in _FAIL_LATE and self._random.random() < 0.7:
            return None
        kind = kind or self._random.choices(KINDS, _ODDS_OF_KINDS)[0]
        renames = shop not in self.latest or self._random.random() < 0.6
        settings = f"{shop}-r{serial}" if renames else self.latest[shop].settings
        recreates = shop not in self.latest or self._random.random() < 0.3
        token = serial if recreates else self.latest[shop].token
        self.latest[shop] = release = Release(shop, serial, kind, settings, token)
        return self._sources.publish(SHOPS[shop][0], shop, release.files)

    def _commit_elsewhere(self):
        return self._sources.publish("git", "docs", {"README": str(next(self._serial))})

    def _report(self):
        return self._report_rollouts(SHOPS)

    def _approve(self, shop=None):
        """Now and then with the number of the plan before."""
        late = not shop and self._random.random() < 0.15
        annotations, status = self._component(shop := shop or self._shop())
        if (plan := status.get("plan")) and annotations.get(APPROVE) != str(plan["revision"]):
            return self._annotate(shop, APPROVE, plan["revision"] - late or None)
        return None

    def _roll_back(self):
        history = self._component(shop := self._shop())[1].get("history")
        return history and self._annotate(
            shop, ROLLBACK_TO, self._random.choice(history)["revision"]
        )

    def _release(self, shop=None):
        held = ROLLBACK_TO in self._component(shop := shop or self._shop())[0]
        return held and self._annotate(shop, ROLLBACK_TO, None)

    def _request(self):
        failed = "rejected" in self._component(shop := self._shop())[1]
        wanted = failed or self._random.random() < 0.1
        return wanted and self._annotate(shop, REQUESTED_AT, next(self._serial))

    def _allow_prune_in_use(self):
        number = self._component(shop := self._shop())[1].get("revision")
        return number and self._annotate(shop, PRUNE_IN_USE, number)

    def _change(self):
        dice = self._random.random()
        if missing := sorted(SHOPS.keys() - self.api.names(COMPONENT)):
            return self._create(missing[0])
        if dice < 0.1:
            return self._delete(COMPONENT, self._shop())
        if dice < 0.5:  # a new revision, but no new render
            return self._deployer.edit(self._shop(), timeout=f"{4000 + next(self._serial) % 999}ms")
        return self._deployer.edit(self._shop(), values={"a": next(self._serial)})

    def _tamper(self):
        """With any Component's store. Its data is immutable, so an edit of that is a new Secret."""
        dice, stored = (
            self._random.random(),
            self.api.list(SECRET, f"fieldSelector=type={REVISION_TYPE}"),
        )
        if not stored:
            return None
        secret = self._random.choice(stored)
        name, metadata = secret["metadata"]["name"], secret["metadata"]
        if dice < 0.15:
            return self.api.annotate(SECRET, name, {"example.com/note": str(next(self._serial))})
        if dice < 0.5:
            return self._delete(SECRET, name)
        content = zlib.decompress(base64.b64decode(secret["data"]["content"]))
        forged = zlib.compress(content.replace(b'"v":"', b'"v":"forged '))
        self._deeds.forged_digests.add(hashlib.sha256(forged).hexdigest())
        self._delete(SECRET, name)
        return self.api.create(
            SECRET,
            name,
            metadata={e: metadata[e] for e in ("labels", "annotations", "ownerReferences")},
            type=REVISION_TYPE,
            immutable=True,
            data={"content": base64.b64encode(forged).decode()},
        )

    def _drift(self):
        shop, dice = self._shop(), self._random.random()
        if dice < 0.4:
            return self.api.patch(SECRET, shop, {"stringData": {"password": EDITED}})
        return self._delete(SECRET if dice < 0.8 else DEPLOYMENT, shop)

    def _change_pod(self):
        """Someone else's Pod, which reads a shop's settings and may outlive their release."""
        if self.api.get(POD, name := f"foreign-reader{self._random.randrange(_PODS)}"):
            return self._random.random() < 0.3 and self._end_pod(name)
        names = [each for each in self.api.names(CONFIG_MAP) if re.match(r"shop\d-r", each)]
        return names and self.api.create(POD, name, pod_spec(config_map=self._random.choice(names)))

    def _unprotect(self):
        """Settings that have to be made anew wait for this, if a ProtectionRule holds them."""
        return [
            self.api.annotate(CONFIG_MAP, metadata["name"], {UNPROTECTED: "true"})
            for metadata in (each["metadata"] for each in self.api.list(CONFIG_MAP))
            if metadata["name"].startswith("shop") and "deletionTimestamp" in metadata
            if UNPROTECTED not in metadata["annotations"]
        ]
