"""A small estate with something in every state, for `holdfast sandbox --examples`."""

import contextlib
from collections.abc import Iterator

import yaml

from holdfast_cli.demo.props import plain_deployment
from holdfast_cli.demo.stage import Stage
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.facade import API_VERSION, SET_API_VERSION
from holdfast_sandbox.git_server import GitServer, Repository

_STAGES = "dev", "staging", "prod"


def _object(kind: str, name: str, api_version: str = "v1", **fields: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def _claim(name: str) -> Json:
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}}
    return _object("PersistentVolumeClaim", name, spec=size)


def _app(name: str, tag: str, **settings: str) -> list[Json]:
    deployment = plain_deployment(name, f"registry.example.com/{name}:{tag}")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    container["envFrom"] = [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]
    return [
        deployment,
        _object("ConfigMap", name, data={"LOG_LEVEL": "info", **settings}),
        _object("Secret", name, stringData={"API_KEY": "9f27c1d04be85a36"}),
        _object("Service", name, spec={"selector": {"app": name}, "ports": [{"port": 80}]}),
    ]


class _Examples:
    def __init__(self, stage: Stage, url: str) -> None:
        self._stage, self._url = stage, url
        self._repositories: dict[str, Repository] = {}

    def commit(self, name: str, subject: str, *objects: Json) -> None:
        if name not in self._repositories:
            self._repositories[name] = Repository(self._stage.cluster.plane.folder / "git" / name)
        self._repositories[name].commit({"all.yaml": yaml.safe_dump_all(objects)}, subject)

    def source(self, name: str) -> Json:
        return {"sourceRef": {"git": {"url": f"{self._url}/{name}", "interval": "2s"}}}

    def deploy(self, name: str, *objects: Json, **spec: object) -> None:
        self.commit(name, f"Add {name}", *objects)
        component = _object("Component", name, API_VERSION, spec=self.source(name) | spec)
        component["metadata"]["labels"] = {"team": self._stage.namespace}
        self._stage.apply(component)

    def wait(self, what: str, reason: str, mentioning: str = "") -> None:
        def observe() -> str:
            ready = (self._stage.get(what)["status"].get("conditions") or [{}])[0]
            return f"{ready.get('reason')}: {ready.get('message')}"

        self._stage.expect(
            what, observe, lambda seen: seen.startswith(reason) and mentioning in seen
        )

    def change(
        self, name: str, subject: str, objects: list[Json], reason: str, mentioning: str = ""
    ) -> None:
        self.commit(name, subject, *objects)
        commit = self._repositories[name].git("rev-parse", "HEAD")
        self.wait(f"hfc/{name}", reason, mentioning or commit)


@contextlib.contextmanager
def examples(stage: Stage) -> Iterator[None]:
    """Make the estate, and serve its repositories for as long as the block lasts."""
    with contextlib.closing(GitServer(stage.cluster.plane.folder / "git")) as server:
        made = _Examples(stage, server.url)
        rule = _object("ProtectionRule", "secrets", SET_API_VERSION, spec={"preset": "secrets"})
        stage.apply(rule)
        _shop(stage, made)
        _fleet(stage, made)
        _deletions(stage)
        yield


def _shop(stage: Stage, made: _Examples) -> None:
    stage.chapter("Components", "shop")
    cache, uploads = _object("ConfigMap", "payments-cache", data={"size": "64"}), _claim("uploads")
    made.deploy("catalog", *_app("catalog", "1.8.0"))
    made.deploy("storefront", *_app("storefront", "2.3.0"), dependencies=[{"name": "catalog"}])
    made.deploy("checkout", *_app("checkout", "4.1.0"), rollbackPolicy="OnFailure", timeout="6s")
    made.deploy("payments", *_app("payments", "7.0.2"), cache, approvalPolicy="Deletions")
    made.deploy("media", *_app("media", "1.2.0"), uploads)
    made.deploy("reviews", *_app("reviews", "3.0.0"))
    made.deploy("reports", *_app("reports", "0.9.1"))
    made.deploy("search", *_app("search", "failing"), timeout="5s")
    made.deploy("mailer", *_app("mailer", "never-ready"), timeout="24h")
    for name in ("catalog", "storefront", "checkout", "payments", "media", "reviews", "reports"):
        made.wait(f"hfc/{name}", "Ready")
    made.commit("checkout", "Move to the new payment API", *_app("checkout", "failing"))
    made.change(
        "storefront", "Show prices with tax", _app("storefront", "2.4.0", TAX="shown"), "Ready"
    )
    made.change(
        "payments",
        "Drop the local cache",
        _app("payments", "7.1.0", CACHE="shared"),
        "AwaitingApproval",
    )
    made.change("media", "Move uploads to object storage", _app("media", "2.0.0"), "Ready")
    made.change("reviews", "Rank reviews by votes", _app("reviews", "3.1.0"), "Ready")
    stage.holdfast("rollback", "reviews", mentioning="going back")
    stage.holdfast("suspend", "reports", mentioning="suspended")
    made.wait("hfc/checkout", "RolledBack")


def _fleet(stage: Stage, made: _Examples) -> None:
    stage.chapter("A set", "platform")
    member = made.source("gateway") | {"namespace": "gateway-${set.env}", "timeout": "6s"}

    def apply(*stages: str) -> None:
        spec = {
            "generators": [{"list": [{"env": name} for name in stages]}],
            "template": {"metadata": {"name": "gateway-${set.env}"}, "spec": member},
            "waves": [{"match": {"env": ["dev", "preview"]}}, {"match": {"env": "staging"}}],
        }
        stage.apply(_object("ComponentSet", "gateway", SET_API_VERSION, spec=spec))

    made.commit("gateway", "Add the gateway", *_app("gateway", "5.2.0"))
    apply(*_STAGES, "preview")
    made.wait("hfs/gateway", "Ready")
    apply(*_STAGES)
    made.commit("gateway", "Turn on HTTP/3", *_app("gateway", "failing"))
    made.wait("hfs/gateway", "Halted")


def _deletions(stage: Stage) -> None:
    stage.chapter("Deletions", "wiki")
    stage.apply(*_app("wiki", "1.0.0"), _claim("pages"))
    stage.expect("the claim", lambda: stage.life("pvc/pages"), lambda seen: "keep-volume" in seen)
    stage.run("delete", "namespace", "wiki", "--wait=false")
    stage.namespace = "shop"
    stage.apply(_object("Secret", "old-api-key"), _object("ConfigMap", "feature-flags"))
    stage.run("delete", "configmap", "feature-flags")
    stage.apply(
        _object("Secret", "smtp"), _with_secret(plain_deployment("relay", "relay:1"), "smtp")
    )
    stage.expect("the Secret", lambda: stage.life("secret/smtp"), lambda seen: "held by" in seen)
    stage.run("delete", "secret", "smtp", "--wait=false")


def _with_secret(deployment: Json, name: str) -> Json:
    deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"secretRef": {"name": name}}
    ]
    return deployment
