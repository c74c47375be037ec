"""The apps: Components on Blueprints, mostly sticky, whose dependents others meddle with."""

import contextlib

from tests.chaos.workload.actor import EDITED, Actor
from tests.support.api import CONFIG_MAP, DEPLOYMENT, Refused
from tests.support.deployed import BLUEPRINT, COMPONENT, Deployer, P, config_map, deployment

APPS = [f"app{each}" for each in range(6)]
STICKY = {name for at, name in enumerate(APPS) if at % 3}
_DEPLOYING = COMPONENT, BLUEPRINT, CONFIG_MAP


class Apps(Actor):
    services, share = ("component-reconciler",), 0.12

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._deployer = Deployer(self.api)

    def weights(self):
        return {
            self._toggle_any_finalizer: 3,
            self._publish: 10,
            self._report_ready: 4,
            self._change: 3,
            self._meddle: 5,
        }

    def let_go(self):
        self._drop_all_finalizers(*_DEPLOYING)
        # An earlier edit is soon overwritten by a new revision, which would hide a missing repair.
        for app in APPS:
            with contextlib.suppress(Refused):
                self.api.patch(CONFIG_MAP, app, {"data": {"v": EDITED}})

    def help_along(self):
        for app in APPS:
            status = (self.api.get(COMPONENT, app) or {}).get("status", {})
            # A Blueprint may rightly go in the instant in which a new Component takes it up.
            if "lastAttemptedRevision" in status and not self.api.get(BLUEPRINT, app):
                self._publish(app)
            with contextlib.suppress(Refused):
                self._report_ready(app)

    def _app(self):
        return self._random.choice(APPS)

    def _toggle_any_finalizer(self):
        return self._toggle_finalizer(self._random.choice(_DEPLOYING), self._app())

    def _publish(self, app=None):
        app, serial = app or self._app(), next(self._serial)
        extra = [config_map(f"{app}-r{serial}")] if self._random.random() < 0.7 else []
        return self._deployer.publish(
            deployment(app, f"r{serial}"), config_map(app, f"r{serial}"), *extra, name=app
        )

    def _report_ready(self, name=None):
        if found := self.api.get(DEPLOYMENT, name := name or self._app()):
            self._deployer.report_ready(name, found)
        return found

    def _change(self):
        app, dice, deployer = self._app(), self._random.random(), self._deployer
        if not self.api.get(COMPONENT, app):
            deployer.secret(app, values="{}")
            # Shorter than the time to settle: a pin rightly holds a broken revision until then.
            timeout = self._random.choice(["5s", "20s"])
            return deployer.create(
                app, sticky=app in STICKY, timeout=timeout, valuesFrom=[{"name": app}]
            )
        if dice < 0.2:
            self._delete(BLUEPRINT, app)
        if dice < 0.3:
            return dice < 0.05 or self._delete(COMPONENT, app)
        if dice < 0.6:
            return deployer.secret(app, values=f"a: {next(self._serial)}")
        return deployer.edit(app, values={"a": next(self._serial)})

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
            objects = deployment(app, "taken"), config_map(app, "taken")
            return self._deployer.publish(*objects, name=app)
        if dice < 0.7:
            return self._delete(CONFIG_MAP, app)
        return self.api.patch(CONFIG_MAP, app, {"data": {"v": EDITED}})
