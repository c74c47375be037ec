"""Lost state is not a fresh start."""

import base64
import hashlib

import pytest

from tests.support.api import CONFIG_MAP, SECRET
from tests.support.data import PASSWORD, back_up, password, restore, wipe
from tests.support.deployed import COMPONENT, JOB, P, chart, config_map, files_of, manifest
from tests.support.hooks import hook
from tests.support.workloads import wait_all_ready

HOOKS = hook("install", "pre-install"), hook("migrate", "pre-install,pre-upgrade")


def version(value, **data):
    main = config_map("main", value)
    main["data"] |= data
    return chart({"db.yaml": PASSWORD, **files_of(main, *HOOKS)})


def as_from_another_cluster(backup, api):
    """Stamps the objects with the owner that the Component had where `kube-system` was another."""
    owner = f"old-cluster/{api.namespace}/app"
    label = base64.b32encode(hashlib.sha256(owner.encode()).digest()).decode().lower()[:52]
    for _, obj in backup:
        if f"{P}/owner-id" in obj["metadata"].get("labels", {}):
            obj["metadata"]["labels"][f"{P}/owner-id"] = label
            obj["metadata"]["annotations"][f"{P}/owner-id"] = owner
    return backup


@pytest.fixture
def disaster(api, app, start):
    """Starts the service. The function restores its namespace, less what `edit` takes out."""
    services = [start()]

    def strike(edit=lambda backup: backup):
        app.pass_once()
        backup = edit(back_up(api))
        services[-1].kill()
        wipe(api)
        services.append(start())
        restore(api, backup)

    return strike


def test_a_restore_keeps_passwords_and_history_and_runs_no_hook(api, app, disaster):
    app.deploy(files=version("1"))
    wait_all_ready(app)
    app.publish(files=version("2", dropped="later"))
    app.wait("Processing", revision=2)
    wait_all_ready(app)
    before = password(api)
    disaster()
    status = app.wait("Ready")
    assert (password(api), api.names(JOB), app.value("main")) == (before, [], "2")
    assert {1, 2} <= {entry["revision"] for entry in status["history"]}

    app.publish(files=version("3"))
    app.wait_value("main", "2")
    app.wait("Processing", "Job")
    assert api.names(JOB) == ["migrate"]
    wait_all_ready(app)
    assert api.get(CONFIG_MAP, "main")["data"] == {"v": "3"}
    app.remove()
    assert api.names(SECRET) == []


def test_a_restore_without_revisions_into_another_cluster_is_an_upgrade(api, app, disaster):
    def edit(backup):
        kept = [pair for pair in backup if pair[1].get("type") != "holdfast.dev/revision"]
        return as_from_another_cluster(kept, api)

    app.deploy(files=version("1"))
    wait_all_ready(app)
    before = password(api)
    disaster(edit)
    wait_all_ready(app)
    assert (password(api), api.names(JOB)) == (before, ["migrate"])


def test_a_restore_keeps_its_hold(api, app, disaster):
    app.deploy(config_map("main", "1"))
    app.wait("Ready")
    app.update(config_map("main", "2"))
    api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": "1"})
    app.wait("Ready/RolledBack")
    disaster()
    app.wait("Ready/RolledBack")
    assert app.value("main") == "1"
    api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": None})
    app.wait_value("main", "2")


@pytest.mark.parametrize("with_revisions", [False, True])
def test_a_restore_approves_nothing(api, app, disaster, with_revisions):
    def edit(backup):
        return [e for e in backup if with_revisions or e[1].get("type") != "holdfast.dev/revision"]

    app.deploy(config_map("main", "1"), approvalPolicy="Manual")
    app.wait("Pending/AwaitingApproval")
    api.annotate(COMPONENT, "app", {"holdfast.dev/approve": "1"})
    app.wait("Ready")
    disaster(edit)
    app.wait("Ready")
    app.publish(config_map("main", "2"))
    app.wait("Pending/AwaitingApproval")
    disaster(edit)
    plan = app.wait("Pending/AwaitingApproval")["plan"]
    assert app.value("main") == "1"
    api.annotate(COMPONENT, "app", {"holdfast.dev/approve": str(plan["revision"])})
    app.wait_value("main", "2")


def test_secrets_that_someone_has_planted_are_not_deployed(api, app, start):
    service = start()
    app.deploy(config_map("planted"))
    app.wait("Ready")
    app.pass_once()
    planted = [pair for pair in back_up(api) if pair[0] == SECRET]
    service.kill()
    wipe(api)
    restore(api, planted)
    start()
    app.deploy(files={"all.yaml": "{{ broken"})
    app.wait("Error")
    app.pass_once()
    assert api.names(CONFIG_MAP) == []


def test_a_lost_revision_and_a_new_artifact_keep_the_password(api, app, start):
    service = start()
    app.deploy(files={"db.yaml": PASSWORD})
    app.wait("Ready")
    before = password(api)
    service.kill()
    app.lose_store()
    revision = app.publish(files={"db.yaml": PASSWORD, "README.md": "news"})
    start()
    app.wait("Ready", lastAppliedRevision=revision)
    assert password(api) == before


def test_a_restored_parent_lets_the_restore_bring_its_held_child(api, app, start):
    service = start()
    app.publish(config_map("main", "1"), name="child")
    app.deploy(manifest(COMPONENT, "child", spec={"sourceRef": {"blueprint": {"name": "child"}}}))
    app.wait("Ready")
    app.update(config_map("main", "2"), name="child")
    api.annotate(COMPONENT, "child", {"holdfast.dev/rollback-to": "1"})
    app.wait("Ready/RolledBack", name="child")
    app.pass_once("child")
    app.wait("Ready")
    app.pass_once()
    backup = back_up(api)
    service.kill()
    wipe(api)
    start()
    late = [(k, obj) for k, obj in backup if (k, obj["metadata"]["name"]) == (COMPONENT, "child")]
    restore(api, [entry for entry in backup if entry not in late])
    app.wait("Processing", "a restore may still bring it back")
    restore(api, late)
    app.wait("Ready/RolledBack", name="child")
    assert app.value("main") == "1"
