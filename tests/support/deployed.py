"""Deployed Components, their Blueprints, and manifests to put in them."""

import base64
import hashlib
from datetime import datetime, timedelta

import yaml

from holdfast_cli.demo.props import plain_deployment
from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, NAMESPACE, SECRET, Kind
from tests.support.crds import crd_spec
from tests.support.waiting import eventually

P = "component-operator.cs.sap.com"
COMPONENT = Kind("core.cs.sap.com/v1alpha1", "components", "Component")
BLUEPRINT = Kind("core.cs.sap.com/v1alpha1", "blueprints", "Blueprint")
BLUEPRINT_VERSION = Kind("core.cs.sap.com/v1alpha1", "blueprintversions", "BlueprintVersion")
JOB = Kind("batch/v1", "jobs", "Job")
POD = Kind("v1", "pods", "Pod")


def manifest(kind, name, options=None, **fields):
    """`options` are annotations; one without a slash gets upstream's prefix."""
    annotations = {k if "/" in k else f"{P}/{k}": str(v) for k, v in (options or {}).items()}
    metadata = {"name": name, "annotations": annotations, **fields.pop("metadata", {})}
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}


def config_map(name, value="1", options=None, **fields):
    return manifest(CONFIG_MAP, name, options, data={"v": value}, **fields)


def deployment(name, image="1", options=None):
    """No controller runs, so it is unready until the test reports otherwise."""
    return manifest(DEPLOYMENT, name, options, spec=plain_deployment(name, image)["spec"])


def job(name, image="1", options=None, **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": f"job:{image}"}]}
    return manifest(JOB, name, options, spec={"backoffLimit": 0, "template": {"spec": pod}, **spec})


def crd_of(kind):
    return manifest(CRD, kind.crd_name, spec=crd_spec(kind))


def files_of(*objects):
    return {"all.yaml": yaml.safe_dump_all(objects)}


def chart(templates, **files):
    return {
        "Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}",
        **{f"templates/{name}": text for name, text in templates.items()},
        **files,
    }


class Deployer:
    def __init__(self, api):
        self.api = api

    def publish(self, *objects, name="app", files=None):
        """Returns the Blueprint's revision."""
        files = files_of(*objects) if files is None else files
        if old := self.api.get(BLUEPRINT, name):
            files = dict.fromkeys(old["spec"]["files"]) | files
            stored = self.api.patch(BLUEPRINT, name, {"spec": {"files": files}})
        else:
            stored = self.api.create(BLUEPRINT, name, {"files": files})
        return f"generation:{stored['metadata']['generation']}"

    def create(self, name="app", metadata=None, **spec):
        spec = {"sourceRef": {"blueprint": {"name": name}}, **spec}
        return self.api.create(COMPONENT, name, spec, metadata)

    def deploy(self, *objects, name="app", files=None, **spec):
        self.publish(*objects, name=name, files=files)
        return self.create(name, **spec)

    def update(self, *objects, name="app", files=None):
        """Publish, and wait until that is Ready."""
        revision = self.publish(*objects, name=name, files=files)
        return self.wait("Ready", name=name, lastAppliedRevision=revision)

    def edit(self, name="app", **spec):
        return self.api.patch(COMPONENT, name, {"spec": spec})

    def secret(self, name, **texts):
        if self.api.get(SECRET, name):
            return self.api.patch(SECRET, name, {"stringData": texts})
        return self.api.create(SECRET, name, stringData=texts)

    def status(self, name="app"):
        return self.api.get(COMPONENT, name).get("status", {})

    def wait(self, state, mentioning="", name="app", **fields):
        """`state` may be `State/Reason`. Returns the status of the current generation."""
        seen = {}

        def reached():
            obj = self.api.get(COMPONENT, name)
            seen["status"] = status = obj.get("status", {})
            ready = status.get("conditions", [{}])[0]
            return (
                status.get("observedGeneration") == obj["metadata"]["generation"]
                and state in (status.get("state"), f"{status.get('state')}/{ready.get('reason')}")
                and mentioning in ready["message"]
                and fields.items() <= status.items()
                and status
            )

        return eventually(reached, [name, state, mentioning, fields, seen])

    def pass_once(self, name="app"):
        """Ask for a whole pass, and return the status after it."""
        request = self.api.get(COMPONENT, name)["metadata"]["resourceVersion"]
        self.api.annotate(COMPONENT, name, {"reconcile.fluxcd.io/requestedAt": request})
        eventually(lambda: self.status(name).get("lastHandledReconcileAt") == request, "a pass")
        return self.status(name)

    def turn_clock_forward(self, **span):
        """The countdown lives in the status alone, so backdating that makes time pass.

        It requests no reconcile, which would be a retry if the timeout were noticed first.
        """
        since = datetime.fromisoformat(self.status()["processingSince"]) - timedelta(**span)
        stamp = f"{since:%Y-%m-%dT%H:%M:%SZ}"
        obj = self.api.patch(COMPONENT, "app", {"status": {"processingSince": stamp}}, "status")
        nudge = obj["metadata"]["resourceVersion"]
        self.api.annotate(COMPONENT, "app", {"holdfast.dev/approve": nudge})
        return stamp

    def time_out(self, revision):
        self.wait("Processing/Processing", "waiting for", revision=revision)
        stamp = self.turn_clock_forward(hours=2)

        def noticed():
            status = self.status()
            return status["state"] != "Processing" or status.get("processingSince") != stamp

        eventually(noticed, "the timeout is noticed")

    def owner(self, name="app"):
        """The owner annotation and label, by upstream's recipe."""
        owner = f"{self.api.uid(NAMESPACE, 'kube-system')}/{self.api.namespace}/{name}"
        return owner, base64.b32encode(hashlib.sha256(owner.encode()).digest()).decode().lower()[
            :52
        ]

    def store(self, name="app"):
        """The names of the Secrets that hold the Component's revision and inventory."""
        listed = self.api.list(SECRET, "fieldSelector=type%3Dholdfast.dev/revision")
        return sorted(
            each["metadata"]["name"]
            for each in listed
            if each["metadata"]["annotations"]["holdfast.dev/component"] == name
        )

    def lose_store(self, name="app"):
        for each in self.store(name):
            self.api.set_finalizers(SECRET, each, [])
            self.api.delete(SECRET, each)

    def remove(self, name="app"):
        self.api.delete(COMPONENT, name)
        self.api.wait_gone(COMPONENT, name)

    def value(self, name):
        return (found := self.api.get(CONFIG_MAP, name)) and found.get("data", {}).get("v")

    def wait_value(self, name, value):
        eventually(lambda: self.value(name) == value, f"ConfigMap {name} holds {value}")

    def image(self, name="web"):
        found = self.api.get(DEPLOYMENT, name)
        return found and found["spec"]["template"]["spec"]["containers"][0]["image"]

    def set_image(self, image, name="web"):
        path = "/spec/template/spec/containers/0/image"
        patch = [{"op": "replace", "path": path, "value": image}]
        self.api.request(
            "PATCH", self.api.path(DEPLOYMENT, name), patch, "application/json-patch+json"
        )

    def wait_image(self, image, name="web"):
        eventually(lambda: self.image(name) == image, f"Deployment {name} runs {image}")

    def report_ready(self, name="web", found=None):
        """Stands in for the Deployment controller and the kubelet."""
        found = found or eventually(
            lambda: self.api.get(DEPLOYMENT, name), f"Deployment {name} exists"
        )
        counts = "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"
        status = {
            "observedGeneration": found["metadata"]["generation"],
            **dict.fromkeys(counts, found["spec"]["replicas"]),
            "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
            ],
        }
        self.api.patch(DEPLOYMENT, name, {"status": status}, "status")
