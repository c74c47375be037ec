"""Charts from a repository that `helm repo index` has made."""

import asyncio
import gzip
import json
import shutil
import threading

import msgspec
import pytest
import yaml

from holdfast_component_reconciler.api.remotes import HelmSpec, LocalReference, Verification
from tests.support.artifacts import Page, sha256
from tests.support.charts import ChartServer, package, private_tls, version_in, write_index
from tests.support.pulling import Server, basic, run

pytestmark = pytest.mark.asyncio(loop_scope="module")

LOGIN = {"username": "reader", "password": "s3cret\n"}
HEADER = basic("reader", "s3cret")
INDEX = "/charts/index.yaml"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("helm")
    for version in ("1.2.0", "1.10.0+b.1", "2.0.0", "3.0.0-rc.1"):
        package(home, "shop", version)
    package(home, "cache", "v0.1.0")
    write_index(home)
    return home


@pytest.fixture
def serve(home, closing):
    return lambda **options: closing(ChartServer(home, **options))


def shop(server, version="", **fields):
    return HelmSpec(repository=server.repository, chart="shop", version=version, **fields)


@pytest.mark.parametrize("version", ["", "1.x", "<1.10", "1.10.0", ">=2.0.0-0"])
async def test_it_takes_the_chart_that_helm_takes(serve, puller, home, version):
    server = serve()
    where = "shop", f"--repo={server.repository}", f"--version={version}"
    wanted = yaml.safe_load(run("helm", "show", "chart", *where, home=home))["version"]
    artifact = await puller.resolve(shop(server, version))
    assert artifact.revision == wanted == version_in(await puller.files(shop(server, version)))
    assert artifact.digest == sha256(server.files[f"shop-{wanted}.tgz"])


async def test_500_components_cost_one_poll_and_one_fetch_for_each_chart(serve, puller):
    server = serve(gzipped=True)
    specs = [shop(server, f">=1.0.{each % 50} <2") for each in range(400)]
    specs += [HelmSpec(repository=server.repository + "/", chart="cache")] * 100
    found = await asyncio.gather(*map(puller.files, specs))
    assert set(map(version_in, found)) == {"1.10.0+b.1", "v0.1.0"}
    assert (len(server.asked("index")), len(server.asked(".tgz"))) == (1, 2)


@pytest.mark.parametrize(
    ("validator", "status"), [("ETag", 304), ("Last-Modified", 304), (None, 200)]
)
async def test_an_index_is_read_again_only_if_it_has_changed(
    serve, puller, workers, monkeypatch, validator, status
):
    server = serve(validator=validator)
    first = await puller.resolve(shop(server))
    with monkeypatch.context() as patch:
        patch.setattr(workers, "run", None)
        assert await puller.resolve(shop(server), anew=True) == first
    server.edit("shop", "2.0.0", created="2020-01-01T00:00:00Z", urls=["moved.tgz"])
    assert (await puller.resolve(shop(server), anew=True)).url == f"{server.repository}/moved.tgz"
    assert [each.status for each in server.requests] == [200, status, 200]


async def test_a_chart_must_have_its_digest_and_gets_one_if_the_index_has_none(serve, puller):
    server = serve()
    server.edit("shop", "2.0.0", digest="0" * 64)
    server.edit("shop", "1.2.0", digest=None)
    server.edit("shop", "3.0.0-rc.1", digest="md5:1234")
    assert f"not sha256:{'0' * 64}" in str(await puller.error(shop(server)))
    assert "no SHA-256" in str(await puller.error(shop(server, "3.0.0-rc.1")))
    artifact = await puller.resolve(shop(server, "1.2.0"))
    assert artifact.digest == sha256(server.files["shop-1.2.0.tgz"])
    assert version_in(await puller.files(shop(server, "1.2.0"))) == "1.2.0"


@pytest.mark.parametrize(
    ("secret", "header"),
    [
        (LOGIN, HEADER),
        (LOGIN | {"bearerToken": "t0ken"}, "Bearer t0ken"),
    ],
)
async def test_one_tenant_gets_nothing_through_anothers_login(serve, puller, secret, header):
    server = serve(login=header)
    allowed = shop(server, secret_ref=puller.secret(secret))
    assert version_in(await puller.files(allowed)) == "2.0.0"
    artifact = await puller.resolve(allowed)
    wrong = shop(server, secret_ref=puller.secret(LOGIN | {"password": "guess"}))
    for claimed in (None, artifact):
        assert "401: it refuses the credentials" in str(await puller.error(wrong, claimed))
        assert "401: it wants credentials" in str(await puller.error(shop(server), claimed))


async def test_credentials_stay_with_the_repository(serve, puller):
    server, other = serve(login=HEADER), serve()
    server.edit("shop", "2.0.0", urls=[f"{other.repository}/shop-2.0.0.tgz?signature=a%2Fb"])
    for asked, old, new in ((server, "1.2.0", other), (other, "3.0.0-rc.1", server)):
        path = f"/charts/shop-{old}.tgz"
        asked.pages[path] = Page(headers={"Location": new.url + path}, status=302)
    server.pages["/charts/away"] = Page(
        headers={"Location": f"{other.repository}/shop-3.0.0-rc.1.tgz"}, status=302
    )
    server.edit("shop", "3.0.0-rc.1", urls=["away"])
    secret = puller.secret(LOGIN)
    for version in ("2.0.0", "1.2.0"):
        assert version_in(await puller.files(shop(server, version, secret_ref=secret))) == version
    assert "401" in str(await puller.error(shop(server, "3.0.0-rc.1", secret_ref=secret)))
    assert other.logins() == {None}
    assert other.asked("?signature=a%2Fb")
    assert "signature" not in (await puller.resolve(shop(server, secret_ref=secret))).url


async def test_the_repositorys_query_reaches_its_files_and_no_message(serve, puller):
    server = serve()
    del server.files["shop-1.2.0.tgz"]
    spec = HelmSpec(repository=f"{server.repository}?sig=s3%2Bcret", chart="shop")
    assert version_in(await puller.files(spec)) == "2.0.0"
    error = await puller.error(msgspec.structs.replace(spec, version="1.2.0"))
    assert str(error) == f"GET {server.repository}/shop-1.2.0.tgz answered HTTP 404"
    assert "sig" not in (await puller.resolve(spec)).url
    assert len(server.asked("?sig=s3%2Bcret")) == len(server.requests) == 3


async def test_a_pin_outlives_its_entry_but_cannot_steer_the_credentials(serve, new_puller):
    server, other, puller = serve(login=HEADER), serve(), new_puller()
    pinned = await puller.resolve(shop(server, "1.10.0", secret_ref=puller.secret(LOGIN)))
    server.edit("shop", "1.10.0+b.1", urls=[])
    restarted = new_puller()
    spec = shop(server, secret_ref=restarted.secret(LOGIN))
    assert version_in(await restarted.files(spec, pinned)) == "1.10.0+b.1"
    server.requests.clear()
    for url in ("/private/a.tgz", "/charts/%2e%2e/private/a.tgz", "/charts/..;/private/a.tgz"):
        await restarted.error(spec, msgspec.structs.replace(pinned, url=server.url + url))
    await restarted.error(spec, msgspec.structs.replace(pinned, url=f"{other.repository}/a.tgz"))
    assert server.logins() == other.logins() == {None}


async def test_certificates_come_from_the_secret(serve, puller, tmp_path, monkeypatch):
    monkeypatch.setattr("holdfast_component_reconciler.sources.outbounds._MOST_KEPT", 1)
    context, secret = private_tls(tmp_path, mutual=True)
    server, other = serve(tls=context), serve(tls=context)
    server.edit("shop", "1.2.0", urls=[f"{other.repository}/shop-1.2.0.tgz"])
    assert "certificate verify failed" in str(await puller.error(shop(server)))
    older = {
        "caFile": secret["ca.crt"],
        "certFile": secret["tls.crt"],
        "keyFile": secret["tls.key"],
    }
    for keys in (secret, older):
        assert (
            version_in(await puller.files(shop(server, secret_ref=puller.secret(keys)))) == "2.0.0"
        )
    error = await puller.error(shop(server, "1.2.0", secret_ref=puller.secret(secret)))
    assert other.host in str(error) and not other.requests


@pytest.mark.parametrize(
    ("secret", "complaint"),
    [
        ({"user": "a", "token": "s3cret"}, "Secret team/s0: it has none of the keys username, "),
        ({"password": "s3cret"}, "both a username and a password"),
        ({"bearerToken": "s3cret\nHost: a"}, "has a space"),
        ({"tls.key": "s3cret"}, "both tls.crt and tls.key"),
        ({"tls.key": "s3cret", "tls.crt": "x"}, "cannot be used"),
        ({"ca.crt": "s3cret"}, "cannot be used"),
        ({".dockerconfigjson": "s3cret"}, "is not JSON"),
    ],
)
async def test_an_unusable_secret_is_explained(serve, puller, secret, complaint):
    server = serve()
    message = str(await puller.error(shop(server, secret_ref=puller.secret(secret))))
    assert complaint in message and "s3cret" not in message
    assert not server.requests


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"chart": "../shop"}, "has no chart '../shop'"),
        ({"version": "4.x"}, "no version in the range '4.x'; the highest is 3.0.0-rc.1"),
        ({"version": "latest"}, "'latest' is not a version range"),
        ({"insecure": True}, "insecure is only for an oci:// repository"),
        ({"verify": Verification(secret_ref=LocalReference("a"))}, "verify needs an oci://"),
        ({"repository": "file:///charts"}, "is not an http://, https:// or oci:// URL"),
        ({"repository": "http://127.0.0.1:99999"}, "is not an http://"),
        ({"repository": "http://a:s3cret@127.0.0.1"}, "cannot have a user"),
        ({"repository": "http://a:s3/cret@127.0.0.1"}, "cannot have a user"),
    ],
)
async def test_a_wrong_spec_is_explained(serve, puller, fields, complaint):
    message = str(await puller.error(msgspec.structs.replace(shop(serve()), **fields)))
    assert complaint in message and "s3" not in message


@pytest.mark.parametrize(
    ("status", "asked", "wait"),
    [(429, "120", 120), (429, "86400", 900), (429, "soon", 30), (503, "7", 7)],
)
async def test_a_server_that_asks_for_a_pause_gets_it(serve, puller, status, asked, wait):
    server = serve()
    server.pages[INDEX] = Page(headers={"Retry-After": asked}, status=status)
    error = await puller.error(shop(server))
    assert f"index.yaml answered HTTP {status}" in str(error) and error.retry_after == wait
    with pytest.raises(type(error), match=f"asked again after {wait}s"):
        await puller.resolve(shop(server), anew=True)
    assert len(server.requests) == 1


async def test_a_server_that_is_down_or_silent_is_named(serve, new_puller):
    (gone := Server()).close()
    puller, silent = new_puller(downloadTimeout="50ms"), serve()
    silent.pages[INDEX] = Page(gate=(gate := threading.Event()))
    assert "index.yaml did not end within 0.05s" in str(await puller.error(shop(silent)))
    gate.set()
    error = await new_puller().error(HelmSpec(repository=gone.url, chart="shop"))
    assert f"GET {gone.url}/index.yaml cannot connect" in str(error)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"<html>Sign in</html>", "it has no apiVersion"),
        (b"apiVersion: v1\nentries: [a\n", "neither YAML nor JSON"),
        (b"#" * 20_000, "larger than 10 KiB (artifacts.maxPackedSize)"),
        (gzip.compress(b"#" * 200_000), "larger than 100 KiB (artifacts.maxUnpackedSize)"),
        (gzip.compress(b"{" + b" " * 200_000), "larger than 100 KiB (artifacts.maxUnpackedSize)"),
        (gzip.compress(b"apiVersion: v1")[:-9], "compression is damaged"),
    ],
    ids=range(6),
)
async def test_an_unreadable_index_is_explained(serve, new_puller, body, complaint):
    server, puller = serve(), new_puller(maxPackedSize="10Ki", maxUnpackedSize="100Ki")
    server.files["index.yaml"] = body
    assert complaint in str(await puller.error(shop(server)))


async def test_a_work_folder_that_cannot_be_written_is_named(serve, puller, tmp_path):
    shutil.rmtree(tmp_path)
    tmp_path.touch()
    assert "cannot store the index; see workDir" in str(await puller.error(shop(serve())))


async def test_an_index_may_be_json(serve, puller, home):
    server = serve()
    (home / "json").mkdir()
    (home / "json/shop-2.0.0.tgz").write_bytes(server.files["shop-2.0.0.tgz"])
    run("helm", "repo", "index", "json", "--json", home=home)
    server.files["index.yaml"] = (home / "json/index.yaml").read_bytes()
    assert json.loads(server.files["index.yaml"])
    assert version_in(await puller.files(shop(server))) == "2.0.0"


async def test_a_stale_digest_blames_the_index_and_can_be_overruled(serve, puller):
    server = serve()
    server.edit("shop", "2.0.0", digest="0" * 64)
    real = sha256(server.files["shop-2.0.0.tgz"])
    told = str(await puller.error(shop(server)))
    assert "which the repository's index gives" in told and told.endswith(f"helm.digest: {real}")
    assert version_in(await puller.files(shop(server, digest=real))) == "2.0.0"
    assert "helm.digest names" in str(await puller.error(shop(server, "1.2.0", digest=real)))


async def test_credentials_are_passed_on_only_when_asked(serve, puller):
    server, other = serve(login=HEADER), serve(login=HEADER)
    server.edit("shop", "2.0.0", urls=[f"{other.repository}/shop-2.0.0.tgz"])
    secret = puller.secret(LOGIN)
    assert "401" in str(await puller.error(shop(server, secret_ref=secret)))
    assert await puller.files(shop(server, secret_ref=secret, pass_credentials=True))
