"""The chart's Pods, run from the image as its own user and as a uid that it does not know."""

import base64
import contextlib
import functools
import socket
import ssl
import subprocess

import pytest

from holdfast_cli.main import main
from holdfast_inspect.services import SERVICES
from holdfast_sandbox.control_plane import ControlPlane
from holdfast_sandbox.git_server import Repository
from holdfast_sandbox.programs import find_program
from tests.image.node import Node
from tests.support.admission import WEBHOOKS
from tests.support.api import CONFIG_MAP, NAMESPACE, SECRET, Api
from tests.support.chart import KEYS, NO_SERVICE_NETWORK, WITH_BIN, Helm
from tests.support.charts import ChartServer, package, private_tls, write_index
from tests.support.deployed import Deployer, config_map, files_of, manifest
from tests.support.git import Forge, Sshd, new_key
from tests.support.launcher import wait_exit
from tests.support.pulling import basic, run
from tests.support.registry import LOGIN, Front, Registry
from tests.support.waiting import eventually

WAITING = "--wait", "--timeout=150s"
CONTROLLERS = (
    "deployment",
    "replicaset",
    "garbagecollector",
    "root-ca-certificate-publisher-controller",
)


@pytest.fixture(scope="module", params=[65532, 1000660000])
def uid(request):
    return request.param


@pytest.fixture(scope="module")
def plane(uid):
    with ControlPlane(NO_SERVICE_NETWORK) as running:
        running.start_controller_manager(CONTROLLERS)
        yield running


@pytest.fixture(scope="module")
def helm(plane, tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm"), plane)


@pytest.fixture(scope="module", autouse=True)
def node(image, uid, plane, helm, tmp_path_factory):
    """The chart is installed, and its Pods have passed their own readiness probes."""
    own = Api(plane, "holdfast")
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    own.create(NAMESPACE, own.namespace, metadata={"labels": restricted})
    eventually(lambda: own.get(CONFIG_MAP, "kube-root-ca.crt"), "Pods can mount the cluster's CA")
    user = {} if uid == 65532 else {"podSecurityContext": {"runAsUser": uid}}
    values = {key: {"enabled": True, **user} for key in (*KEYS, *WITH_BIN)}
    values |= {"crds": {"solar": True}, "webhook": {"enabled": True}}
    with contextlib.closing(Node(own, image, tmp_path_factory.mktemp("pods"))) as node:
        node.during(lambda: helm.with_values("install", values, *WAITING))
        yield node


@pytest.fixture
def app(api):
    return Deployer(api)


@pytest.fixture
def deploy(app):
    """Deploys a source with this Secret, and gives the value in the ConfigMap `app`."""

    def from_source(kind, secret, **source):
        app.secret(
            "login", **{k: v.decode() if isinstance(v, bytes) else v for k, v in secret.items()}
        )
        app.create(sourceRef={kind: {**source, "secretRef": {"name": "login"}}})
        app.wait("Ready")
        return app.value("app")

    return from_source


def test_every_service_runs_confined_and_doctor_finds_no_fault(node, uid, plane):
    for service in SERVICES:
        container = node.container(service)
        assert container.passes("livenessProbe") and container.passes("readinessProbe")
        assert set(container.main_process.uids()) == {uid}
    assert main(["doctor", f"--kubeconfig={plane.kubeconfig}"]) == 0


def test_each_webhook_serves_the_certificate_that_is_registered(node, api):
    hooks = [hook for registration in api.list(WEBHOOKS) for hook in registration["webhooks"]]
    assert len(hooks) == 4
    for hook in hooks:
        service = hook["clientConfig"]["service"]["name"]
        container = node.container(service.removeprefix("holdfast-"))
        authority = base64.b64decode(hook["clientConfig"]["caBundle"]).decode()
        with (
            socket.create_connection((container.address, container.port("webhook"))) as plain,
            ssl.create_default_context(cadata=authority).wrap_socket(
                plain, server_hostname=f"{service}.holdfast.svc"
            ) as secured,
        ):
            assert secured.getpeercert()


def test_a_blueprint_with_a_kustomization_and_an_encrypted_file(app, tmp_path):
    key = subprocess.check_output([find_program("age-keygen")], text=True)
    recipient = key.partition("public key: ")[2].split()[0]
    plain = files_of(manifest(SECRET, "db", stringData={"password": "hunter22"}))["all.yaml"]
    (tmp_path / "db.yaml").write_text(plain)
    files = {
        **files_of(config_map("app")),
        "db.yaml": run("sops", "encrypt", f"--age={recipient}", "db.yaml", home=tmp_path),
        "kustomization.yaml": "{namePrefix: my-, resources: [all.yaml, db.yaml]}",
    }
    app.secret("keys", **{"a.agekey": key})
    app.deploy(files=files, decryption={"secretRef": {"name": "keys"}})
    app.wait("Ready")
    assert app.value("my-app") == "1"
    assert base64.b64decode(app.api.get(SECRET, "my-db")["data"]["password"]) == b"hunter22"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_git_with_a_login(deploy, closing, tmp_path, scheme):
    tls, trust = private_tls(tmp_path) if scheme == "https" else (None, {})
    forge = closing(Forge(tmp_path / "forge", tls))
    forge.login = basic("me", "a-token")
    (repository := forge.repository()).commit(files_of(config_map("app", scheme)))
    login = {"username": "me", "password": "a-token"}
    assert deploy("git", login | trust, url=repository.url) == scheme


@pytest.mark.parametrize("passphrase", ["", "open sesame"])
def test_git_over_ssh(deploy, tmp_path, request, passphrase):
    key, public = new_key(tmp_path / "key", passphrase)
    repository, sshd = Repository(tmp_path / "app"), Sshd(tmp_path, [public])
    request.addfinalizer(sshd.process.kill)
    repository.commit(files_of(config_map("app", "ssh")))
    secret = {"identity": key, "known_hosts": sshd.known_hosts, "password": passphrase}
    assert deploy("git", secret, url=f"ssh://127.0.0.1:{sshd.port}{repository.folder}") == "ssh"


def test_a_helm_repository(deploy, closing, tmp_path):
    package(tmp_path, "app", "1.2.3")
    write_index(tmp_path)
    tls, trust = private_tls(tmp_path)
    server = closing(ChartServer(tmp_path, tls=tls))
    assert deploy("helm", trust, repository=server.repository, chart="app") == "1.2.3"


def test_an_oci_registry(deploy, closing, tmp_path):
    registry, (tls, trust) = closing(Registry(tmp_path)), private_tls(tmp_path)
    registry.push_flux("app", "1.0.0", files_of(config_map("app", "oci")))
    front = closing(Front(registry, "token", tls=tls))
    assert deploy("oci", LOGIN | trust, url=f"oci://{front.host}/app", tag="1.0.0") == "oci"


def test_an_upgrade_replaces_every_pod_and_the_old_ones_end_cleanly(node, helm, app):
    app.deploy(config_map("app"))
    app.wait("Ready")
    old = dict(node.running)
    flags = "--reset-then-reuse-values", *WAITING
    node.during(functools.partial(helm.with_values, "upgrade", {"image": {"tag": "next"}}, *flags))
    eventually(lambda: node.sync() or old.keys().isdisjoint(node.running), "the old Pods are gone")
    assert [wait_exit(container.process) for container in old.values()] == [0] * len(SERVICES)
    app.update(config_map("app", "2"))
    assert app.value("app") == "2"
