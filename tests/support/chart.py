"""The real helm on the chart, and its Deployments as local processes."""

import base64
import json
import re
import subprocess
from pathlib import Path

import yaml

from holdfast_cli.local import renderer_variables
from holdfast_sandbox.programs import find_program
from holdfast_sandbox.services import FREE_PORTS, installed
from tests.support.admission import WEBHOOKS
from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "holdfast"
KEYS = {
    "componentGc": "component-gc",
    "registryProtection": "registry-protection",
    "crdwatch": "crdwatch",
    "componentReconciler": "component-reconciler",
    "notifier": "notifier",
}
WITH_BIN = {"recycleBin": {"enabled": True}}
REPOSITORY = "registry.example.com/holdfast"
#: Flags with which the API server looks for a webhook's endpoints, and dials no cluster IP.
NO_SERVICE_NETWORK = ("--enable-aggregator-routing",)


class HelmFailed(Exception):
    pass


class Helm:
    def __init__(self, folder, plane=None):
        self._env = {"HOME": str(folder), "KUBECONFIG": str(plane.kubeconfig) if plane else "none"}

    def __call__(self, *arguments, stdin="", namespace="holdfast"):
        command = [find_program("helm"), *arguments, f"--namespace={namespace}"]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=self._env)
        if done.returncode:
            raise HelmFailed(done.stderr)
        return done.stdout

    def with_values(self, verb, values, *flags, release="holdfast", chart=CHART):
        """`values` get an image, unless they say something of it."""
        values = {"image": {"repository": REPOSITORY}} | values
        return self(verb, release, chart, "--values=-", *flags, stdin=json.dumps(values))

    def template(self, values, **options):
        """The objects by `Kind/name`."""
        objects = list(
            filter(None, yaml.safe_load_all(self.with_values("template", values, **options)))
        )
        named = {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}
        assert len(named) == len(objects)
        return named


def run_deployment(api, launch, name, folder):
    """Does the kubelet's part: the Pod's own command, environment, volumes and token."""
    pod = api.get(DEPLOYMENT, name)["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}
    root = folder / name

    def moved(text):
        text = re.sub(r"dnsName: .*\.svc", "dnsName: localhost", text)
        return text.replace("/etc/holdfast", f"{root}/etc/holdfast")

    for volume in pod["volumes"]:
        (place := Path(f"{root}{mounts[volume['name']]}")).mkdir(parents=True, exist_ok=True)
        if "configMap" in volume:
            for key, text in api.get(CONFIG_MAP, volume["configMap"]["name"])["data"].items():
                (place / key).write_text(moved(text))
        elif "secret" in volume:
            for key, data in api.get(SECRET, volume["secret"]["secretName"])["data"].items():
                (place / key).write_bytes(base64.b64decode(data))
    token = api.token_of(pod["serviceAccountName"])
    env = {
        "KUBECONFIG": str(api.plane.write_kubeconfig(root / "kubeconfig", token=token)),
        "TMPDIR": str(root / "tmp"),
        "HOLDFAST_HOST": "127.0.0.1",
        "HOLDFAST_PORT": "0",
        **({"HOLDFAST_RECEIVER_BIND_ADDRESS": "127.0.0.1:0"} if "notifier" in name else {}),
        **(renderer_variables() if "work" in mounts else {}),
        **{each["name"]: each["value"] for each in container.get("env", ())},
    }
    program, *rest = [*container["command"], *container["args"]]
    return launch.run([installed(program), *map(moved, rest), *FREE_PORTS], env)


def route_webhook(api, name, process):
    """No network routes a Service here, so the API server calls the process on loopback."""

    def trusted():
        (hook,) = api.get(WEBHOOKS, name)["webhooks"]
        return "caBundle" in hook["clientConfig"] and hook

    hook = eventually(trusted, "the service has registered its certificate")
    path = hook["clientConfig"].pop("service")["path"]
    hook["clientConfig"]["url"] = f"https://localhost:{process.port('webhook')}{path}"
    api.patch(WEBHOOKS, name, {"webhooks": [hook]})


def known_to_helm(*flags):
    """Helm 3 applies only on the client, and has no flags about that."""
    version = subprocess.check_output([find_program("helm"), "version", "--short"], text=True)
    too_new = ("--server-side", "--force-conflicts") if version.startswith("v3.") else ()
    return [each for each in flags if not each.startswith(too_new)]
