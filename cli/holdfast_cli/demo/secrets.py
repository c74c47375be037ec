"""The chapter in which one ProtectionRule keeps a Secret for its Pods."""

from holdfast_cli.demo.props import plain_deployment
from holdfast_cli.demo.stage import Stage

_HELD = "held by protection.holdfast.dev/secrets"


def tell(stage: Stage) -> None:
    stage.chapter("registry-protection: keep a Secret while Pods use it", "billing")
    with stage.running_workloads():
        _tell(stage)


def _tell(stage: Stage) -> None:
    stage.step("One rule protects every Secret that is in use, from now on.")
    header = {"apiVersion": "holdfast.dev/v1alpha1", "kind": "ProtectionRule"}
    stage.apply({**header, "metadata": {"name": "secrets"}, "spec": {"preset": "secrets"}})
    stage.run("wait", "protectionrule/secrets", "--for=condition=Ready")

    stage.step("A Deployment reads the Secret db.")
    app = plain_deployment("invoices", "invoices:1")
    app["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "db"}}]
    stage.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}, app)
    stage.expect_life("secret/db", f"present, {_HELD}")
    stage.run("rollout", "status", "deployment/invoices", "--timeout=30s")
    stage.holdfast("impact", "secret/db", mentioning="Deployment billing/invoices")

    stage.step("Someone deletes db. It stays, and says for whom.")
    stage.run("delete", "secret/db", "--wait=false")
    stage.expect_event("db", "DeletionBlocked", "Deployment invoices")
    stage.expect_life("secret/db", f"terminating, {_HELD}")

    stage.step("The Deployment is deleted. db goes once its Pod has stopped.")
    stage.run("delete", "deployment/invoices")
    stage.expect_life("secret/db", "gone")
    stage.run("delete", "protectionrule/secrets")
