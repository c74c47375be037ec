"""component-reconciler's chapter."""

import yaml

from holdfast_cli.demo.props import plain_deployment
from holdfast_cli.demo.stage import Stage
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.facade import API_VERSION

_COMPONENT = "components.core.cs.sap.com/shop"


def tell(stage: Stage) -> None:
    stage.chapter("component-reconciler: sticky revisions, a timeout, and drift", "store")

    stage.step("Deploy shop:1 from a Blueprint, with a sticky Component.")
    spec = {"sourceRef": {"blueprint": {"name": "shop"}}, "sticky": True, "timeout": "5m"}
    stage.apply(_blueprint("shop:1"), _object("Component", spec))
    _expect_state(stage, "Processing", "Processing", "Deployment store/shop")
    _expect_image(stage, "shop:1")

    stage.step("Publish shop:2 and shop:3 meanwhile. The rollout stays on shop:1.")
    stage.apply(_blueprint("shop:2"))
    stage.apply(_blueprint("shop:3"))
    stage.holdfast("why", _COMPONENT, mentioning="waiting at the source: generation:3")
    _expect_image(stage, "shop:1")

    stage.step("No Pod runs here, so the demo stands in for the kubelet: it reports shop:1 ready.")
    _report_ready(stage)
    _expect_image(stage, "shop:3")
    stage.expect(
        "shop:2 was skipped",
        lambda: f"the Deployment is at generation {_generation(stage)}",
        lambda seen: seen.endswith(" 2"),
    )

    stage.step("Allow only 2 seconds. shop:3 is not ready by then, and the Component says why.")
    stage.run("patch", _COMPONENT, "--type=merge", '--patch={"spec":{"timeout":"2s"}}')
    _expect_state(stage, "Error", "Timeout", "Deployment store/shop")

    stage.step("Reconciling goes on. Once the demo reports shop:3 ready, the Component recovers.")
    _report_ready(stage)
    _expect_state(stage, "Ready", "Ready", "generation:3")

    stage.step("Edit the Deployment by hand. The edit is undone.")
    stage.run("set", "image", "deployment/shop", "shop=shop:hotfix")
    stage.expect_event("shop", "DriftCorrected", "image")
    _expect_image(stage, "shop:3")


def _object(kind: str, spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "shop"}, "spec": spec}


def _blueprint(image: str) -> Json:
    return _object(
        "Blueprint", {"files": {"shop.yaml": yaml.safe_dump(plain_deployment("shop", image))}}
    )


def _expect_state(stage: Stage, state: str, reason: str, mentioning: str) -> None:
    def observe() -> str:
        status = stage.get(_COMPONENT)["status"]
        ready = status.get("conditions", [{}])[0]
        return f"{status.get('state')} ({ready.get('reason')}): {ready.get('message')}"

    stage.expect(
        "Component",
        observe,
        lambda seen: seen.startswith(f"{state} ({reason})") and mentioning in seen,
    )


def _expect_image(stage: Stage, image: str) -> None:
    def observe() -> str:
        found = stage.get("deployment/shop")
        return str(found["spec"]["template"]["spec"]["containers"][0]["image"]) if found else ""

    stage.expect("the Deployment's image", observe, lambda seen: seen == image)


def _generation(stage: Stage) -> int:
    return int(stage.get("deployment/shop")["metadata"]["generation"])


def _report_ready(stage: Stage) -> None:
    status = {
        "observedGeneration": _generation(stage),
        **dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1),
        "conditions": [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    }
    stage.report_status("deployment/shop", status)
