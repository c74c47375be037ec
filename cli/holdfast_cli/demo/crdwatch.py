"""crdwatch's chapter."""

from holdfast_cli.demo.props import plain_deployment
from holdfast_cli.demo.stage import Stage
from holdfast_common.kube.objects import Json
from holdfast_crdwatch.facade import RESTART_ON, SEEN

_GROUP = "gateway.example.com"


def tell(stage: Stage) -> None:
    stage.chapter("crdwatch: follow a CRD's install and upgrade", "gateway")

    def expect_status(wanted: str) -> None:
        def status() -> str:
            found = stage.get("apiwatch/router").get("status") or {}
            version = found.get("resolved", {}).get("routes", "unavailable")
            features = ", ".join(found.get("activeFeatures", ())) or "none"
            return f"routes {version}, features: {features}" if found else ""

        stage.expect("apiwatch/router", status, lambda seen: seen == wanted)

    stage.step("A controller can use HTTPRoutes, if they exist. An APIWatch says so.")
    stage.apply(_api_watch(), _deployment())
    expect_status("routes unavailable, features: none")
    stage.expect(
        "deploy/router follows",
        lambda: stage.get("deploy/router")["metadata"]["annotations"].get(SEEN, "")[:26],
        bool,
    )

    stage.step("The CRD is installed. The controller looks only at start, so it is rolled, once.")
    stage.apply(_crd({"v1beta1": {}}))
    expect_status(f"routes {_GROUP}/v1beta1, features: none")
    stage.expect_event("router", "Restarted")

    stage.step("An upgrade brings v1, with a new field. The feature that needs it comes on.")
    stage.apply(_crd({"v1beta1": {}, "v1": {"cors": {"type": "boolean"}}}))
    expect_status(f"routes {_GROUP}/v1, features: cors")

    stage.step("Holdfast's own services each keep an APIWatch, and reload in place.")
    stage.run("get", "apiwatches", "--all-namespaces")
    stage.expect(
        "APIWatches of the services",
        lambda: str(stage.kubectl("get", "apiwatches", "-A", "-o=name").count("/holdfast-")),
        lambda seen: int(seen) == len(stage.cluster.services),
    )


def _api_watch() -> Json:
    versions = [f"{_GROUP}/v1", f"{_GROUP}/v1beta1"]
    return {
        "apiVersion": "holdfast.dev/v1alpha1",
        "kind": "APIWatch",
        "metadata": {"name": "router"},
        "spec": {
            "watchedResources": {
                "routes": {"resources": "httproutes", "apiVersions": versions, "optional": True}
            },
            "features": {"cors": {"requiresFields": ["routes.spec.cors"]}},
        },
    }


def _deployment() -> Json:
    deployment = plain_deployment("router", "router:1")
    deployment["metadata"]["annotations"] = {RESTART_ON: "router"}
    return deployment


def _crd(versions: dict[str, Json]) -> Json:
    def schema(fields: Json) -> Json:
        spec = {"type": "object", "properties": {"host": {"type": "string"}, **fields}}
        return {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}

    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"httproutes.{_GROUP}"},
        "spec": {
            "group": _GROUP,
            "scope": "Namespaced",
            "names": {"kind": "HTTPRoute", "plural": "httproutes"},
            "versions": [
                {
                    "name": name,
                    "served": True,
                    "storage": name == "v1beta1",
                    "schema": schema(fields),
                }
                for name, fields in versions.items()
            ],
        },
    }
