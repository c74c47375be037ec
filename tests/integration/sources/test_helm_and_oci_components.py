"""The helm and oci sources in the real service."""

import yaml
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.api import CONFIG_MAP
from tests.support.artifacts import Page
from tests.support.charts import ChartServer, package, write_index
from tests.support.deployed import config_map
from tests.support.pulling import basic
from tests.support.registry import LOGIN, PASSWORD, USER, Front, Registry


def test_a_chart_follows_its_range_and_outlasts_an_outage(app, api, start, closing, tmp_path):
    package(tmp_path, "shop", "1.0.0")
    write_index(tmp_path)
    server = closing(ChartServer(tmp_path, login=basic(USER, PASSWORD)))
    app.secret("login", **LOGIN)
    source = {"repository": server.repository, "chart": "shop", "version": "1.x", "interval": "1s"}
    app.create(sourceRef={"helm": source | {"secretRef": {"name": "login"}}})
    start()
    app.wait("Ready", lastAppliedRevision="1.0.0")
    stale = Page(server.files["index.yaml"])

    for version in ("1.1.0", "2.0.0"):
        package(tmp_path, "shop", version)
    write_index(tmp_path)
    server.load(tmp_path)
    app.wait("Ready", lastAppliedRevision="1.1.0")

    server.pages["/charts/index.yaml"] = stale
    app.wait("Ready", "no longer offers 1.1.0", lastAppliedRevision="1.1.0")
    app.edit(suspend=True)
    app.wait("Pending/Suspended")
    app.edit(suspend=False)
    app.wait("Ready", "no longer offers 1.1.0", lastAppliedRevision="1.1.0")

    server.pages["/charts/index.yaml"] = Page(status=502)
    app.wait("Error", f"GET {server.repository}/index.yaml answered HTTP 502")
    api.delete(CONFIG_MAP, "shop")
    app.wait_value("shop", "1.1.0")
    server.pages.clear()
    app.wait("Ready", lastAppliedRevision="1.1.0")
    assert len(server.asked(".tgz")) == 2


def test_an_artifact_is_deployed_only_once_it_is_signed(app, start, closing, tmp_path):
    registry = closing(Registry(tmp_path))
    key = registry.import_key("key", ec.generate_private_key(ec.SECP256R1()))
    app.secret("login", **LOGIN)
    app.secret("keys", **{"cosign.pub": key.decode()})

    def push(value):
        return registry.push_flux("app", "latest", {"a.yaml": yaml.dump(config_map("a", value))})

    registry.sign("app", first := push("1"), "key", bundle=True)
    source = {"url": f"oci://{closing(Front(registry, 'token')).host}/app", "insecure": True}
    secrets = {"secretRef": {"name": "login"}, "verify": {"secretRef": {"name": "keys"}}}
    app.create(sourceRef={"oci": source | secrets})
    start()
    app.wait("Ready", lastAppliedRevision=f"latest@{first}")

    second = push("2")
    app.pass_once()
    app.wait("Error", f"app@{second} has no cosign signature")
    assert app.value("a") == "1"
    registry.sign("app", second, "key", bundle=False)
    app.pass_once()
    app.wait("Ready", lastAppliedRevision=f"latest@{second}")
    assert app.value("a") == "2"
