"""Each action of the console, through a real browser."""

import re

from selenium.webdriver import Keys

from tests.integration.notifier.test_messages import BAD
from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET
from tests.support.data import bind, claim
from tests.support.deployed import COMPONENT, config_map, deployment
from tests.support.sets import STAGES, waves_of
from tests.support.waiting import eventually


def confirm(browser, link, *texts):
    """Follow a link to its confirmation, which must say these things, and press its button."""
    browser.click(link)
    browser.wait_text("The same in a terminal", *texts)
    browser.find("#decision button:not([type])").click()


def test_reconcile_suspend_resume_roll_back_and_release(api, app, start, console, browser):
    app.deploy(config_map("a", "one"))
    start(), console()
    app.wait("Ready")
    app.update(config_map("a", "two"), config_map("b"))
    browser.click("app")
    browser.wait_text("ConfigMap a", "ConfigMap b", "generation:2")

    confirm(browser, "Reconcile", f"holdfast reconcile app -n {api.namespace}")
    eventually(lambda: app.status().get("lastHandledReconcileAt"), "it is reconciled")
    confirm(browser, "Suspend", "Nothing is deployed", "holdfast suspend app")
    browser.wait_text("Suspended", selector="h1")
    confirm(browser, "Resume", "holdfast resume app")
    browser.wait_text("Ready", selector="h1")

    browser.click("History")
    browser.wait_text("admin suspended it", "admin resumed it")
    browser.click("Show the diff")
    browser.wait_text("-  v: one", "+  v: two", "Create: 1")
    browser.click("History")
    browser.find("#revision-1 a").click()
    browser.wait_text("-  v: two", "+  v: one", "Delete: 1", "--to 1")
    assert app.value("a") == "two"
    browser.click("Roll back to revision 1")
    app.wait_value("a", "one")
    browser.wait_text("Held", selector="h1")
    confirm(browser, "Reconcile", "It stays held")
    confirm(browser, "Release", "--release")
    app.wait_value("a", "two")


def test_a_rollback_that_would_now_delete_is_refused(api, app, start, console, browser):
    app.deploy(config_map("a"), deletePolicy="Orphan")
    start(), console()
    app.wait("Ready")
    app.update(config_map("a"), config_map("b"))
    browser.open(f"components/{api.namespace}/app/rollback?to=1")
    browser.wait_text("Leave in place")
    app.edit(deletePolicy="Delete")
    browser.wait_text("This has changed since you opened it")
    browser.click("Roll back to revision 1")
    browser.wait_text("Nothing was changed", "To app")
    assert "annotations" not in api.get(COMPONENT, "app")["metadata"]


def test_only_the_plan_that_was_shown_is_approved(api, app, start, console, browser):
    app.deploy(config_map("a"), config_map("z"), claim(), wait=False)
    start(), console()
    app.wait("Ready")
    bind(api)
    app.edit(approvalPolicy="Manual")
    app.publish(config_map("a", "shown"))
    browser.click("Read the plan")
    text = browser.wait_text("+  v: shown", selector="#changes")
    assert re.findall(r"(?:Claim|ConfigMap) t-\w+/(\w+)", text) == ["data", "z", "a"]
    browser.wait_text("It deletes the data of 1 object", selector="#decision")

    app.publish(config_map("a", "newer"), claim())
    browser.wait_text("This has changed since you opened it")
    assert "newer" not in browser.text("#changes")
    browser.click("Approve revision")
    browser.wait_text("Nothing was changed", "so nothing is approved")
    assert app.value("a") == "1"
    browser.click("Look at it again")
    browser.wait_text("+  v: newer")
    browser.click("Approve revision")
    app.wait_value("a", "newer")
    assert app.status()["actions"][0]["user"] == "admin"


def test_a_halted_set_and_its_removals(api, app, fleet, start, console, browser):
    good = fleet.commit("good")
    fleet.create([*STAGES, "spare"], waves=waves_of(*STAGES))
    start(), console()
    fleet.wait("Ready")
    fleet.set_stages(*STAGES)
    browser.open(f"sets/{api.namespace}/shop")
    confirm(browser, "Review 1 removal", "Delete shop-spare?", "holdfast prune set/shop")
    api.wait_gone(COMPONENT, "shop-spare")
    api.wait_event("shop", "MembersRemovedBy", "admin")
    confirm(browser, "Suspend", "holdfast suspend set/shop")
    fleet.wait("Suspended")
    confirm(browser, "Resume")

    fleet.commit("bad", BAD)
    browser.wait_text("Halted", "Not reached", selector="#waves")
    assert good[:8] in browser.text("#member-shop-prod")
    browser.click("shop-dev")
    browser.wait_text("Member of", "immutable")


def test_what_holds_an_object_and_what_is_unused(api, launch, new_rule, console, browser):
    for name in ("db", "idle"):
        api.create(SECRET, name)
    spec = deployment("web")["spec"]
    spec["template"]["spec"]["imagePullSecrets"] = [{"name": "db"}]
    api.create(DEPLOYMENT, "web", spec)
    launch("registry-protection")
    new_rule(preset="secrets").wait(count=1)
    console()
    browser.open("protection")
    browser.wait_text(api.namespace, "Held until unused", selector="#rules")
    browser.find("#why [name=object]").send_keys("secret/db", Keys.ENTER)
    browser.wait_text(f"Deployment {api.namespace}/web", selector="#graph")
    browser.wait_text(f"deployments.apps/web -n {api.namespace} --kubeconfig=")
    browser.open("protection")
    browser.click("List the unused")
    assert "db" not in browser.wait_text("idle", selector="#list").split()


def test_a_deleted_object_is_restored_after_its_plan(api, bin_, console, browser):
    bin_.start()
    console(f"--bin-namespace={bin_.home.namespace}")
    api.create(CONFIG_MAP, "flags", data={"dark": "on"})
    browser.open("deleted")
    browser.wait_text("Nothing has been deleted")
    api.delete(CONFIG_MAP, "flags")
    browser.wait_text(f"{api.namespace}/flags", "6d left")
    confirm(browser, "Restore", "Restore 1 object?", "holdfast restore configmaps/flags")
    browser.wait_text("Restored 1 object")
    assert api.get(CONFIG_MAP, "flags")["data"] == {"dark": "on"}
    browser.open("deleted")
    browser.click("Restore")
    browser.wait_text("This has been restored already", "Already back")
    api.delete(CONFIG_MAP, "flags")
    browser.wait_text("This has changed since you opened it")
