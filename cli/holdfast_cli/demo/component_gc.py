"""component-gc's chapter."""

from holdfast_cli.demo.props import solar
from holdfast_cli.demo.stage import Stage
from holdfast_common.kube.objects import Json
from holdfast_component_gc.facade import FINALIZER

_PROTECTED = f"present, held by {FINALIZER}"


def tell(stage: Stage) -> None:
    stage.chapter("component-gc: protect a Component, then collect it", "catalog")

    stage.step("Three Components enter the catalog. Two of them get versions, and are protected.")
    stage.apply(
        *map(_component, ("shop", "billing", "draft")),
        *(_version(*version) for version in (("shop", "1.0"), ("shop", "1.1"), ("billing", "2.0"))),
    )
    stage.expect_life("comp/shop", _PROTECTED)
    stage.expect_life("comp/billing", _PROTECTED)

    stage.step("Someone deletes billing while it is in use. The deletion waits, and says why.")
    stage.run("delete", "comp/billing", "--wait=false")
    stage.expect_event("billing", "DeletionBlocked", "billing-2.0")
    stage.expect_life("comp/billing", f"terminating, held by {FINALIZER}")

    stage.step("One of shop's two versions goes, and so does billing's only one.")
    stage.run("delete", "cv/shop-1.0", "cv/billing-2.0")
    stage.expect_life("comp/billing", "gone")
    stage.expect_life("comp/shop", _PROTECTED)

    stage.step("shop's last version goes. Nobody deletes shop: it is collected.")
    stage.run("delete", "cv/shop-1.1")
    stage.expect_life("comp/shop", "gone")
    stage.expect_event("shop", "Collected")
    stage.expect_metric("component-gc", "holdfast_collected_total", 1)

    stage.step("draft never had a version, so it is left alone.")
    stage.expect_life("comp/draft", "present, no finalizer")


def _component(name: str) -> Json:
    return solar("Component", name, scheme="https", registry="registry.example", repository=name)


def _version(component: str, tag: str) -> Json:
    return solar(
        "ComponentVersion", f"{component}-{tag}", componentRef={"name": component}, tag=tag
    )
