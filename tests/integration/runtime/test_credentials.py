"""Each way of authenticating, against the real API server."""

import base64
import json
import os
import sys
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from holdfast_common.kube.credentials import (
    InClusterCredentials,
    find_credentials,
    find_credentials_as_kubectl,
)
from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.exec_plugin import run_plugin
from holdfast_common.kube.transport import Request
from holdfast_sandbox.certificates import Authority
from tests.support.api import SERVICE_ACCOUNT


async def whoami(client):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    answer = await client.send(Request("POST", path, body={"kind": "SelfSubjectReview"}))
    return answer["status"]["userInfo"]["username"].rpartition(":")[2]


@pytest.fixture
def kubeconfig(plane, tmp_path):
    def with_user(**user):
        document = yaml.safe_load(plane.kubeconfig.read_text())
        document["users"][0]["user"] = user
        (tmp_path / "kubeconfig").write_text(yaml.safe_dump(document))
        return tmp_path / "kubeconfig"

    return with_user


@pytest.fixture
def plugin(tmp_path):
    """An exec plugin beside the kubeconfig that prints status.json, and notes each run."""
    script = tmp_path / "plugin"
    script.write_text(
        f'#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> {tmp_path}/runs\ncat {tmp_path}/status.json\n'
    )
    script.chmod(0o755)

    def answer(**status):
        (tmp_path / "status.json").write_text(json.dumps({"status": status}))
        version = "client.authentication.k8s.io/v1"
        return {"command": "./plugin", "apiVersion": version, "provideClusterInfo": True}

    return answer


async def test_in_cluster_credentials_follow_a_rotated_token_and_ca(
    plane, api, connect, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:1")
    api.create(SERVICE_ACCOUNT, "pod")
    (tmp_path / "namespace").write_text(api.namespace)
    (tmp_path / "token").write_text("expired")
    (tmp_path / "ca.crt").write_bytes(Authority().pem)
    credentials = InClusterCredentials(tmp_path)
    await credentials.current()

    (tmp_path / "token").write_text(api.token_of("pod"))
    (tmp_path / "ca.crt").write_bytes(plane.authority.pem)
    assert await whoami(connect(credentials)) == "pod"
    assert credentials.namespace == api.namespace


async def test_a_token_file_is_reread_after_a_401(plane, connect, kubeconfig, tmp_path):
    (tmp_path / "token").write_text("expired\n")
    credentials = find_credentials(str(kubeconfig(tokenFile="token")))
    await credentials.current()
    (tmp_path / "token").write_text(plane.token + "\n")
    assert await whoami(connect(credentials)) == "admin"


async def test_client_certificates_and_impersonation(plane, connect, kubeconfig, tmp_path):
    certificate, key = plane.authority.issue(tmp_path, "carol")
    as_files = {"client-certificate": "tls.crt", "client-key": "tls.key"}
    assert await whoami(connect(kubeconfig(**as_files))) == "carol"
    as_data = {
        "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
        "client-key-data": base64.b64encode(key.read_bytes()).decode(),
    }
    assert await whoami(connect(kubeconfig(**as_data))) == "carol"
    assert await whoami(connect(kubeconfig(token=plane.token, **{"as": "dave"}))) == "dave"


async def test_a_plugin_runs_again_only_once_its_credential_expires(
    plane, connect, kubeconfig, plugin, tmp_path
):
    past = (datetime.now(UTC) - timedelta(seconds=1)).isoformat()
    client = connect(kubeconfig(exec=plugin(token=plane.token, expirationTimestamp=past)))
    assert await whoami(client) == "admin"

    certificate, key = plane.authority.issue(tmp_path, "carol")
    plugin(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    assert [await whoami(client) for _ in range(3)] == ["carol"] * 3
    runs = (tmp_path / "runs").read_text().splitlines()
    assert len(runs) == 2
    assert json.loads(runs[0])["spec"]["cluster"]["server"] == plane.url


async def test_a_refused_plugin_token_is_replaced(plane, connect, kubeconfig, plugin):
    credentials = find_credentials(str(kubeconfig(exec=plugin(token="revoked"))))
    await credentials.current()
    plugin(token=plane.token)
    assert await whoami(connect(credentials)) == "admin"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import time; time.sleep(600)", "gave no answer in 2s"),
        ("raise SystemExit('log in first')", "exited with 1: log in first"),
        ("print('s3cret')", "printed no valid ExecCredential$"),
    ],
)
async def test_a_broken_plugin_is_named(tmp_path, code, message):
    with pytest.raises(CredentialsError, match=message):
        await run_plugin({"command": sys.executable, "args": ["-c", code]}, {}, tmp_path, timeout=2)


async def test_the_first_file_wins_and_switching_context_moves_nothing(
    plane, connect, tmp_path, monkeypatch
):
    first = yaml.safe_load(plane.kubeconfig.read_text())
    first["contexts"][0]["context"]["namespace"] = "team"
    second = {
        "current-context": "other",
        "contexts": [{"name": "other", "context": {"cluster": "other"}}],
        "clusters": [{"name": "other", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    for name, document in (("a", first), ("b", second)):
        (tmp_path / name).write_text(yaml.safe_dump(document))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / n) for n in ("none", "a", "b")))
    credentials = find_credentials()
    assert credentials.namespace == "team"
    assert find_credentials(context="other").namespace == "default"

    credentials.report_refused(await credentials.current())
    (tmp_path / "a").write_text(yaml.safe_dump({**first, "current-context": "other"}))
    assert await whoami(connect(credentials)) == "admin"


def test_a_broken_kubeconfig_is_named_without_quoting_it(tmp_path):
    (tmp_path / "k").write_text("users:\n- token: s3cret: [\n")
    with pytest.raises(CredentialsError, match=r"k:2: not valid YAML$"):
        find_credentials(str(tmp_path / "k"))


async def test_an_oidc_auth_provider_gives_its_token(api, kubeconfig, connect):
    api.create(SERVICE_ACCOUNT, "person")
    provider = {"name": "oidc", "config": {"id-token": api.token_of("person")}}
    assert await whoami(connect(kubeconfig(**{"auth-provider": provider}))) == "person"
    with pytest.raises(CredentialsError, match="only oidc and gcp"):
        await whoami(connect(kubeconfig(**{"auth-provider": {"name": "other"}})))


def test_in_a_pod_the_command_takes_kubectls_cluster_and_namespace(tmp_path, monkeypatch):
    (tmp_path / "namespace").write_text("runners")
    monkeypatch.setattr("holdfast_common.kube.credentials.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    assert find_credentials_as_kubectl(None, None, attended=False).namespace == "runners"
    config = {
        "current-context": "prod",
        "contexts": [{"name": "prod", "context": {"cluster": "prod", "namespace": "shop"}}],
        "clusters": [{"name": "prod", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    (tmp_path / ".kube").mkdir()
    (file := tmp_path / ".kube" / "config").write_text(json.dumps(config))
    for given in (None, str(file)):
        assert find_credentials_as_kubectl(given, None, attended=False).namespace == "shop"


async def test_a_plugin_is_skipped_for_a_user_with_a_token(plane, connect, kubeconfig):
    user = {"token": plane.token, "exec": {"command": "/bin/false"}}
    assert await connect(kubeconfig(**user)).get_path("/api")


async def test_a_plugin_gets_the_content_of_the_ca_file(tmp_path):
    (tmp_path / "ca.crt").write_text("authority")
    cluster = 'json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]["cluster"]'
    answer = f'{{"status": {{"token": {cluster}["certificate-authority-data"]}}}}'
    code = f"import json, os; print(json.dumps({answer}))"
    plugin = {"command": sys.executable, "args": ["-c", code], "provideClusterInfo": True}
    issued = await run_plugin(plugin, {"certificate-authority": tmp_path / "ca.crt"}, tmp_path)
    assert base64.b64decode(issued.token) == b"authority"
