"""What a reader of the manual has: a sandbox, and the servers that the pages name."""

import contextlib
import os
import secrets
import sysconfig

import pytest
import yaml

from holdfast_cli.local import renderer_variables
from holdfast_inspect.services import RECONCILER, SERVICES
from holdfast_sandbox.kubelet import NODE as NODE_NAME
from holdfast_sandbox.programs import cache_folder, find_program
from holdfast_sandbox.provisioner import STORAGE_CLASS as STORAGE_CLASS_NAME
from holdfast_sandbox.workloads import start_workloads
from tests.support.api import (
    LEASE,
    NAMESPACE,
    NODE,
    PROTECTION_RULE,
    SERVICE_ACCOUNT,
    STORAGE_CLASS,
    Api,
)
from tests.support.chart import Helm
from tests.support.charts import ChartServer, package, private_tls, write_index
from tests.support.git import Forge
from tests.support.launcher import Launcher
from tests.support.manual import DOCS, Page
from tests.support.notifying import Inbox
from tests.support.pulling import basic
from tests.support.reader import Reader
from tests.support.registry import PASSWORD, Front, Registry
from tests.support.waiting import eventually


def config_map(name):
    return yaml.safe_dump({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("reader")


@pytest.fixture(scope="module")
def hosts(home):
    """For each of the pages' example hosts, the server on loopback that takes its place."""
    tls, trust = private_tls(home)
    (home / "ca.crt").write_bytes(trust["ca.crt"])
    (home / "token.txt").write_text("a-token")
    with contextlib.ExitStack() as stack:

        def serve(server):
            return stack.enter_context(contextlib.closing(server))

        forge = serve(Forge(home / "forge", tls))
        forge.login = basic("me", "a-token")
        forge.repository("team/shop.git").commit({"deploy/production/a.yaml": config_map("shop")})
        public = serve(Forge(home / "public", tls))
        public.repository("checkout.git").commit({"a.yaml": config_map("checkout")})
        fleet = public.repository("fleet.git")
        tree = Page(DOCS / "guides" / "cluster-from-git.md").blocks[0]
        fleet.commit(
            {
                tree.file: tree.text.replace("https://forge.example.com", public.url),
                "apps/billing/all.yaml": config_map("billing-app"),
            }
        )
        charts = {"podinfo": "6.0.3", "wiki": "1.4.2", "cart": "2.1.0", "tickets": "3.0.1"}
        for name, version in charts.items():
            package(home, name, version)
        write_index(home)
        registry = serve(Registry(home))
        registry.push_flux("team/search", "1.0.0", {"a.yaml": config_map("search")})
        yield {
            "git.example.com": forge.url.removeprefix("https://"),
            "forge.example.com": public.url.removeprefix("https://"),
            "proxy.example.com": "127.0.0.1",  # only in the spec of Pods that never run
            "chat.example.com": serve(Inbox()).url.removeprefix("http://"),
            "helm.example.com": serve(ChartServer(home, tls=tls)).host,
            "registry.example.com": serve(Front(registry, "token", tls=tls)).host,
        }


@pytest.fixture(scope="module")
def sandbox(plane, home, hosts):
    """A namespace with workloads and one instance of each service, for all pages together."""
    api = Api(plane, f"t-{secrets.token_hex(4)}")
    api.create(NAMESPACE, api.namespace)
    launch = Launcher(plane, api.namespace, home)
    own = {"workDir": str(home / "work"), "upstreamLease": {"namespace": api.namespace}}
    env = renderer_variables() | {"SSL_CERT_FILE": str(home / "ca.crt")}
    with contextlib.ExitStack() as stack:
        stack.callback(api.delete, LEASE)  # or later tests would find two recycle bins
        stack.callback(launch.close)
        for name in SERVICES:
            options = {"config": own, "env": env} if name == RECONCILER else {}
            launch(name, ready=False, **options)
        workloads = start_workloads(plane, api.namespace)
        stack.callback(api.delete, NODE, NODE_NAME)
        stack.callback(api.delete, STORAGE_CLASS, STORAGE_CLASS_NAME)
        for process in workloads:
            stack.callback(plane.stop, process)
        for process in launch.started:
            process.wait_until_ready()
        eventually(lambda: api.get(SERVICE_ACCOUNT, "default"), "Pods can be admitted")
        yield api


@pytest.fixture
def release(plane, sandbox, tmp_path):
    """The chart, installed without its CRDs. Its Pods stay Pending."""
    helm = Helm(tmp_path, plane)
    values = {"crds": {"componentOperator": False, "holdfast": False}}
    helm.with_values("install", values, "--create-namespace")
    yield
    helm("uninstall", "holdfast", "--cascade=foreground", "--wait")


@pytest.fixture
def reader(plane, sandbox, home, hosts, tmp_path, monkeypatch, capsys):
    kubeconfig = yaml.safe_load(plane.kubeconfig.read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = sandbox.namespace
    (home / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    programs = [find_program(name).parent for name in ("kubectl", "helm", "git")]
    variables = {
        "PATH": os.pathsep.join(map(str, (sysconfig.get_path("scripts"), *programs, os.defpath))),
        "HOLDFAST_CACHE_DIR": str(cache_folder()),
        "HOME": str(home),
        "KUBECONFIG": str(home / "kubeconfig"),
        "SSL_CERT_FILE": str(home / "ca.crt"),
        "GIT_SSL_CAINFO": str(home / "ca.crt"),
        "TOKEN": PASSWORD,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    for name in ("token.txt", "ca.crt"):
        (tmp_path / name).symlink_to(home / name)
    yield Reader(tmp_path, sandbox.namespace, hosts, capsys)
    for name in sandbox.names(PROTECTION_RULE):  # they would reach into later tests
        sandbox.delete(PROTECTION_RULE, name)
        sandbox.wait_gone(PROTECTION_RULE, name)
