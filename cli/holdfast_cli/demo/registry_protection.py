"""registry-protection's chapter."""

from holdfast_cli.demo.props import solar
from holdfast_cli.demo.stage import Stage
from holdfast_registry_protection.facade import REGISTRY_FINALIZER


def tell(stage: Stage) -> None:
    stage.chapter("registry-protection: keep a Registry while it is used", "delivery")

    stage.step("A Target renders into the Registry main, and a RegistryBinding pulls from it.")
    stage.apply(
        solar("Registry", "main", hostname="main.example"),
        solar("Registry", "mirror", hostname="mirror.example"),
        solar("Target", "edge", renderRegistryRef={"name": "main"}),
        solar("RegistryBinding", "pull", targetRef={"name": "edge"}, registryRef={"name": "main"}),
    )
    stage.expect_life("reg/main", f"present, held by {REGISTRY_FINALIZER}")

    stage.step("Someone deletes main. It stays, and `holdfast why` tells what holds it.")
    stage.run("delete", "reg/main", "--wait=false")
    stage.expect_event("main", "DeletionBlocked", "Target edge")
    stage.holdfast("why", "reg/main", mentioning="RegistryBinding delivery/pull")

    stage.step("The binding goes, but the Target still needs main.")
    stage.run("delete", "rb/pull")
    stage.expect_life("reg/main", f"terminating, held by {REGISTRY_FINALIZER}")

    stage.step("The Target is re-pointed. The protection moves with it, and main is free to go.")
    stage.run(
        "patch", "tgt/edge", "--type=merge", '-p={"spec":{"renderRegistryRef":{"name":"mirror"}}}'
    )
    stage.expect_life("reg/mirror", f"present, held by {REGISTRY_FINALIZER}")
    stage.expect_life("reg/main", "gone")
