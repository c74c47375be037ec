"""Taking over the histories, plans and rollbacks that an earlier component-reconciler wrote."""

import pytest
import yaml

from holdfast_cli.catalog import crd_manifests
from holdfast_cli.local import renderer_variables
from tests.compatibility.deployed import CLAIM, bind, claim, deployed
from tests.support.api import CONFIG_MAP, SECRET
from tests.support.deployed import COMPONENT, Deployer, chart, config_map, deployment
from tests.support.waiting import eventually

APPROVE, ROLLBACK_TO = "holdfast.dev/approve", "holdfast.dev/rollback-to"
PASSWORD = """\
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {password: {{ randAlphaNum 20 | b64enc | quote }}}
"""


class Release:
    """A chart with a generated password, a claim, a Deployment and ConfigMaps.

    Revision N sets the ConfigMap `<name>` to N, and is the only one that has `<name>-N`.
    """

    def __init__(self, api, name, **spec):
        self.api, self.app, self.name = api, Deployer(api), name
        self.passwords = {}
        self.publish(1)
        self.app.create(name, **spec)
        if spec.get("approvalPolicy") == "Manual":
            self.wait_plan(1)
            self.annotate(APPROVE, 1)
        bind(api, name)
        self.app.report_ready(name)
        self.wait_running(1)

    def publish(self, number, *more, image="1"):
        name = self.name
        objects = config_map(name, str(number)), config_map(f"{name}-{number}")
        text = yaml.safe_dump_all([*objects, claim(name), deployment(name, image), *more])
        self.app.publish(name=name, files=chart({"all.yaml": text, "password.yaml": PASSWORD}))

    def upgrade(self, number):
        self.publish(number)
        self.wait_running(number)

    def annotate(self, annotation, number):
        self.api.annotate(COMPONENT, self.name, {annotation: number and str(number)})

    def wait_plan(self, number):
        def plan():
            return self.app.status(self.name).get("plan", {})

        eventually(lambda: plan().get("revision") == number, f"{self.name} plans {number}")
        return self.app.wait("Pending/AwaitingApproval", name=self.name)["plan"]

    def wait_running(self, number, state="Ready"):
        """Also checks that a revision has the same password whenever it runs."""
        self.app.wait_value(self.name, str(number))
        self.app.wait(state, name=self.name, lastAppliedRevision=f"generation:{number}")
        names = [each for each in self.api.names(CONFIG_MAP) if each.startswith(f"{self.name}-")]
        assert names == [f"{self.name}-{number}"]
        password = self.api.get(SECRET, self.name)["data"]["password"]
        assert self.passwords.setdefault(number, password) == password

    def standing(self):
        """What its status tells a user, after a whole pass."""
        status = self.app.pass_once(self.name)
        history = [(each["revision"], each.get("result")) for each in status["history"]]
        plan = {field: status.get("plan", {}).get(field) for field in ("revision", "digest")}
        return status["state"], status["conditions"][0]["reason"], status["revision"], history, plan


@pytest.mark.parametrize("commit", ["bab189d"])
def test_histories_plans_and_rollbacks_outlive_an_upgrade(plane, api, launch, proxy, earlier):
    def start(variables):
        env = renderer_variables() | variables
        return launch("component-reconciler", via=proxy.kubeconfig, env=env)

    old = start(earlier)
    plain = Release(api, "plain")
    plain.upgrade(2)
    plain.upgrade(3)

    waiting, approved = (Release(api, e, approvalPolicy="Manual") for e in ("waiting", "approved"))
    for release in (waiting, approved):
        release.publish(2)
        release.wait_plan(2)
    approved.annotate(APPROVE, 2)
    approved.wait_running(2)

    held = Release(api, "held")
    held.upgrade(2)
    held.publish(3, claim("spared"))
    bind(api, "spared")
    held.wait_running(3)
    held.annotate(ROLLBACK_TO, 2)
    held.wait_running(2, "Ready/RolledBack")

    failed = Release(api, "app", rollbackPolicy="OnFailure")
    failed.publish(2, image="broken")
    failed.app.wait_image("broken", "app")
    failed.app.time_out(2)
    failed.app.wait_image("1", "app")
    failed.app.report_ready("app")
    failed.wait_running(1, "Error/RolledBack")
    rejected = failed.app.status()["history"]

    # A requested pass would try the failed revision again, so that one is only watched.
    releases = plain, waiting, approved, held
    standings = [each.standing() for each in releases]
    assert [len(history) for *_, history, _ in standings] == [3, 1, 2, 3]
    assert old.stop() == 0
    before = deployed(api)

    plane.kubectl("apply", "--server-side", "--force-conflicts", "-f-", stdin=crd_manifests())
    proxy.requests.clear()
    start({})
    assert [each.standing() for each in releases] == standings
    assert deployed(api) == before
    assert [each.url for each in proxy.seen("^DELETE")] == []

    waiting.annotate(APPROVE, 2)
    waiting.wait_running(2)
    approved.publish(3)
    approved.wait_plan(3)  # the earlier approval does not count for it
    approved.annotate(ROLLBACK_TO, 1)
    approved.wait_running(1, "Ready/RolledBack")
    for number in (1, 2):
        plain.annotate(ROLLBACK_TO, number)
        plain.wait_running(number, "Ready/RolledBack")
    for release in (plain, held):
        release.annotate(ROLLBACK_TO, None)
        release.wait_running(3)
    assert failed.app.wait("Error/RolledBack")["history"] == rejected
    assert deployed(api)["Deployment", "app"] == before["Deployment", "app"]
    failed.upgrade(3)

    def claims(objects):
        return {
            name: obj["metadata"] for (kind, name), obj in objects.items() if kind == CLAIM.kind
        }

    now = claims(deployed(api))
    for name, metadata in claims(before).items():
        assert now[name]["uid"] == metadata["uid"] and "deletionTimestamp" not in now[name]
