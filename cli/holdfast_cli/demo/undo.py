"""The chapter in which a deleted namespace comes back, and is then guarded."""

from holdfast_cli.demo.props import plain_deployment
from holdfast_cli.demo.stage import Stage


def tell(stage: Stage) -> None:
    stage.chapter("recycle-bin: undo the deletion of a namespace", "shop")
    with stage.running_workloads():
        _tell(stage)


def _tell(stage: Stage) -> None:
    stage.step("A shop has a Deployment, a password, and a claim with its data.")
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    header = {"apiVersion": "v1", "metadata": {"name": "data"}}
    claim = header | {"kind": "PersistentVolumeClaim", "spec": size}
    secret = header | {"kind": "Secret", "stringData": {"password": "made once"}}
    stage.apply(claim, secret, plain_deployment("web", "web:1"))
    stage.expect("the claim", lambda: stage.life("pvc/data"), lambda seen: "keep-volume" in seen)
    volume = stage.get("pvc/data")["spec"]["volumeName"]

    stage.step("Someone deletes the namespace.")
    doomed = "delete", "namespace", "shop"
    stage.show(["kubectl", *doomed], stage.cluster.plane.kubectl(*doomed))
    stage.holdfast("deleted", mentioning="namespace/shop")

    stage.step("One command brings it back.")
    stage.holdfast("restore", "namespace/shop", "--yes", mentioning="is bound to its old volume")
    stage.expect("the volume", lambda: stage.get("pvc/data")["spec"]["volumeName"], volume.__eq__)

    stage.step("With one rule, it is not deleted in the first place.")
    rule = {"apiVersion": "holdfast.dev/v1alpha1", "kind": "ProtectionRule"}
    stage.apply(rule | {"metadata": {"name": "namespaces"}, "spec": {"preset": "namespaces"}})
    stage.run("wait", "protectionrule/namespaces", "--for=condition=Ready")
    stage.refused(*doomed, mentioning="PersistentVolumeClaim data")
    stage.run("delete", "protectionrule/namespaces")
