"""Artifacts and charts in a real registry."""

import asyncio
import base64
import gzip
import json

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.remotes import HelmSpec, OciSpec, Verification
from holdfast_component_reconciler.errors import ComponentError
from tests.support.artifacts import Page, sha256, tarball
from tests.support.charts import ChartServer, package, private_tls, version_in, write_index
from tests.support.pulling import Server, basic
from tests.support.registry import LOGIN, PASSWORD, USER, Front, Registry

pytestmark = pytest.mark.asyncio(loop_scope="module")

TAR = "application/vnd.oci.image.layer.v1.tar"
NEW_KEY = {
    "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    registry = Registry(home := tmp_path_factory.mktemp("registry"))
    try:
        registry.push_flux("team/app", "latest", {"a.yaml": "flux"})
        for tag in ("1.2.0", "v1.10.0", "1.11", "2.0.0_b.1", "3.0.0-rc.1", "main"):
            push(registry, "team/app", tag)
        for version in ("1.0.0", "1.1.0+b.1", "v1.2.0"):
            registry.push_chart(package(home, "shop", version))
        yield registry
    finally:
        registry.close()


@pytest.fixture
def front(registry, closing):
    return lambda *auth, **options: closing(Front(registry, *auth, **options))


@pytest.fixture(scope="module")
def key(registry):
    return registry.import_key("usual", NEW_KEY["p256"]())


def push(registry, name, tag="latest"):
    return registry.push_layers(name, tag, (f"{TAR}+gzip", tarball({"a.yaml": f"{name}:{tag}"})))


def app(server, name="team/app", **fields):
    return OciSpec(**{"url": f"oci://{server.host}/{name}", "insecure": True} | fields)


def shop(server, **fields):
    where = {"repository": f"oci://{server.host}/charts/", "chart": "shop", "insecure": True}
    return HelmSpec(**where | fields)


def trusting(puller, **keys):
    return Verification(secret_ref=puller.secret({f"{k}.pub": v for k, v in keys.items()}))


@pytest.mark.parametrize(
    ("choice", "tag"),
    [
        ({"tag": "main"}, "main"),
        ({"tag": "2.0.0+b.1"}, "2.0.0_b.1"),
        ({"semver": "1.x"}, "v1.10.0"),
        ({"semver": "*"}, "2.0.0_b.1"),
        ({"semver": ">=1.0.0-0"}, "3.0.0-rc.1"),
    ],
)
async def test_a_tag_is_chosen_among_all_pages(registry, front, puller, choice, tag):
    spec, digest = app(front(page=2), **choice), registry.digest("team/app", tag)
    assert await puller.resolve(spec) == Artifact(spec.url, digest, f"{tag}@{digest}")
    assert await puller.files(spec) == {"a.yaml": f"team/app:{tag}"}


async def test_what_flux_has_pushed_is_found_as_latest_and_by_its_digest(registry, puller):
    digest = registry.digest("team/app", "latest")
    assert (await puller.resolve(app(registry))).revision == f"latest@{digest}"
    assert (await puller.resolve(app(registry, digest=digest))).revision == digest
    assert await puller.files(app(registry, digest=digest)) == {"a.yaml": "flux"}


@pytest.mark.parametrize(
    ("version", "found"),
    [("", "1.1.0+b.1"), ("~1.0", "1.0.0"), ("1.1.0+b.1", "1.1.0+b.1"), ("v1.2.0", "v1.2.0")],
)
async def test_what_helm_has_pushed_is_found_by_its_version(registry, puller, version, found):
    spec = shop(registry, version=version)
    assert (await puller.resolve(spec)).revision == found == version_in(await puller.files(spec))


async def test_a_layer_may_be_a_plain_tar_and_need_not_be_the_first(registry, puller):
    packed = tarball({"a.yaml": "1"})
    for tag, layer in (("plain", gzip.decompress(packed)), ("mislabelled", packed)):
        registry.push_layers("tars", tag, ("text/plain", b"notes"), (TAR, layer))
        assert await puller.files(app(registry, "tars", tag=tag)) == {"a.yaml": "1"}
    registry.push_layers("tars", "text", ("text/plain", b"notes"))
    assert "not a whole tar" in str(await puller.error(app(registry, "tars", tag="text")))


async def test_what_cannot_be_deployed_is_explained(registry, puller):
    index = {"mediaType": "application/vnd.oci.image.index.v1+json", "manifests": []}
    registry.put("odd", "index", index)
    registry.push_layers("odd", "empty")
    not_a_chart = shop(registry, repository=f"oci://{registry.host}/team", chart="app")
    for spec, complaint in (
        (app(registry, "odd", tag="index"), "odd:index is an index of several manifests"),
        (app(registry, "odd", tag="empty"), "has no layer"),
        (app(registry, tag="none"), "team/app:none does not exist"),
        (app(registry, semver="9.x"), "no tag in the range '9.x'; the highest is 3.0.0-rc.1"),
        (app(registry, digest="sha256:../a"), "is not a digest"),
        (app(registry, insecure=False), "cannot connect"),
        (not_a_chart, "is not a Helm chart"),
        (shop(registry, chart="../team/app"), "is no name in a registry"),
    ):
        assert complaint in str(await puller.error(spec))


async def test_500_components_cost_one_poll_one_fetch_and_one_token(front, puller):
    server = front("token")
    specs = [
        app(server, semver=f">=1.0.{each % 50} <2", secret_ref=puller.secret(LOGIN))
        for each in range(500)
    ]
    assert all(await asyncio.gather(*map(puller.files, specs)))
    served = [each.path.split("/")[4] for each in server.requests if each.status == 200]
    assert served == ["tags", "manifests", "manifests", "blobs"]
    server.requests.clear()
    await puller.resolve(specs[0], anew=True)
    assert [each.method for each in server.requests] == ["GET", "HEAD"]
    assert len(server.token_service.requests) == 1


async def test_a_moved_tag_is_followed_and_a_pin_is_still_fetched(registry, new_puller):
    puller, spec = new_puller(), app(registry, "moving")
    push(registry, "moving")
    pinned = await puller.resolve(spec)
    moved = registry.push_layers("moving", "latest", (TAR, tarball({"b.yaml": "2"})))
    assert (await puller.resolve(spec, anew=True)).digest == moved
    elsewhere = msgspec.structs.replace(pinned, url="oci://127.0.0.1:1/other")
    assert await new_puller().files(spec, elsewhere) == {"a.yaml": "moving:latest"}


@pytest.mark.parametrize("auth", ["token", "basic"])
async def test_a_login_serves_only_those_who_have_it(registry, front, puller, auth):
    server = front(auth)
    pair = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    def pull_secret(host, entry):
        return puller.secret({".dockerconfigjson": json.dumps({"auths": {host: entry}})})

    for secret in (
        puller.secret(LOGIN),
        pull_secret(server.host, LOGIN),
        pull_secret(f"http://{server.host}/v2/", {"auth": pair}),
    ):
        allowed = app(server, secret_ref=secret)
        assert await puller.files(allowed) == {"a.yaml": "flux"}
    for secret, complaint in (
        (None, "there is no secretRef"),
        (puller.secret(LOGIN | {"password": "guess"}), "401: it refuses the credentials"),
        (puller.secret({"bearerToken": "guess"}), "401: it refuses the credentials"),
        (pull_secret("example.com", LOGIN), "the Secret has none for 127.0.0.1"),
    ):
        for claimed in (None, await puller.resolve(allowed)):
            assert complaint in str(await puller.error(app(server, secret_ref=secret), claimed))


async def test_a_token_is_renewed_when_it_ends_or_is_refused(front, puller):
    server = front("anonymous token")
    await puller.resolve(app(server))
    server.tokens.clear()
    server.token_life = 1e-9
    for _ in range(2):
        await puller.resolve(app(server), anew=True)
    assert len(server.token_service.requests) == 3
    given = puller.secret({"bearerToken": next(iter(server.tokens))})
    assert await puller.files(app(server, secret_ref=given))
    assert len(server.token_service.requests) == 3


async def test_no_login_follows_a_redirect(registry, front, puller, closing):
    storage = front()
    server = front("token", storage=storage)
    assert await puller.files(app(server, secret_ref=puller.secret(LOGIN))) == {"a.yaml": "flux"}
    assert storage.logins() == {None} and storage.asked("?signature=a%2Fb")

    real = front("anonymous token")
    alias = closing(Server(lambda r: Page(headers={"Location": real.url + r.path}, status=307)))
    assert await puller.files(app(alias, secret_ref=puller.secret(LOGIN))) == {"a.yaml": "flux"}
    assert real.token_service.logins() == {None} and basic(USER, PASSWORD) not in real.logins()


async def test_over_tls_the_password_goes_to_no_plain_realm(front, new_puller, closing, tmp_path):
    context, certificates = private_tls(tmp_path, mutual=True)
    server, plain = front("token", tls=context), closing(Server())

    def spec(puller):
        return shop(server, insecure=False, secret_ref=puller.secret(certificates | LOGIN))

    assert await (puller := new_puller()).files(spec(puller))
    for realm in (plain.url, "file:///token"):
        server.realm = realm
        assert "without TLS" in str(await (puller := new_puller()).error(spec(puller)))
    assert not plain.requests


async def test_an_index_may_point_into_a_registry(registry, front, puller, closing, tmp_path):
    context, certificates = private_tls(tmp_path)
    write_index(registry.home)
    charts, server = closing(ChartServer(registry.home)), front("anonymous token", tls=context)
    url = f"oci://{server.host}/charts/shop"
    charts.edit("shop", "1.0.0", urls=[f"{url}:1.0.0"])
    charts.edit("shop", "1.1.0+b.1", urls=[url], digest="")
    charts.edit("shop", "v1.2.0", urls=[f"{url}:1.0.0"])
    secret = puller.secret(certificates | LOGIN)

    def spec(version):
        another_host = charts.repository.replace("127.0.0.1", "localhost")
        return HelmSpec(repository=another_host, chart="shop", version=version, secret_ref=secret)

    for version in ("1.0.0", "1.1.0+b.1"):
        assert version_in(await puller.files(spec(version))) == version
    assert "has the digest" in str(await puller.error(spec("v1.2.0")))
    assert server.token_service.logins() == {None}


async def test_every_digest_is_checked(registry, front, new_puller):
    digest, other = (registry.digest("team/app", tag) for tag in ("main", "1.2.0"))
    layer = registry.manifest("team/app", "main")["layers"][0]["digest"]
    swapped = registry.call("GET", f"/v2/team/app/manifests/{other}")
    for path, page in (
        (f"manifests/{digest}", swapped),
        ("manifests/main", Page(swapped.body, {"Docker-Content-Digest": digest})),
        (f"blobs/{layer}", Page(tarball({"a.yaml": "forged"}))),
    ):
        server = front()
        server.pages[f"/v2/team/app/{path}"] = page
        error = await new_puller().error(app(server, tag="main"))
        assert f"{path} has the digest {sha256(page.body)}, not sha256:" in str(error)


async def test_a_registrys_answers_are_bounded(front, new_puller, monkeypatch):
    monkeypatch.setattr("holdfast_component_reconciler.sources.oci.registry._MOST_PAGES", 20)
    tags, manifest = "/v2/team/app/tags/list?n=1000", "/v2/team/app/manifests/v1.10.0"
    again = {"Link": f'<{tags}>; rel="next"'}
    for path, page, complaint in (
        (tags, Page(b'{"tags": null}', again), "more than 20 pages"),
        (tags, Page(b'{"tags": []}' + b" " * (3 << 20), again), "larger than 8 MiB"),
        (tags, Page(b"<html>"), "is not what a registry sends"),
        (manifest, Page(b" " * (5 << 20)), "larger than 4 MiB"),
        (manifest, Page(headers={"Retry-After": "60"}, status=429), "limits the rate of requests"),
    ):
        server = front()
        server.pages[path] = page
        assert complaint in str(await new_puller().error(app(server, semver="1.x")))
    assert "maxPackedSize" in str(await new_puller(maxPackedSize=50).error(app(front())))


@pytest.mark.parametrize("kind", NEW_KEY)
async def test_each_kind_of_key_is_verified_in_both_layouts(registry, puller, key, kind):
    public = registry.import_key(kind, NEW_KEY[kind]())
    for bundle in (True, False):
        name = f"signed/{kind}-{bundle:d}"
        registry.sign(name, push(registry, name), kind, bundle=bundle)
        spec = app(registry, name, verify=trusting(puller, old=key, new=public))
        assert await puller.files(spec) == {"a.yaml": f"{name}:latest"}
        distrusted = app(registry, name, verify=trusting(puller, old=key))
        for claimed in (None, await puller.resolve(spec)):
            assert "is not signed by any key" in str(await puller.error(distrusted, claimed))


async def test_a_chart_is_verified_once_a_poll_through_the_referrers_api(
    registry, front, puller, key
):
    server = front("anonymous token", referrers=True)
    spec = shop(server, version="1.0.0", verify=trusting(puller, a=key))
    unverified = shop(server, version="1.0.0")
    assert await puller.files(unverified)
    artifact = await puller.resolve(unverified)
    for claimed in (None, artifact):
        assert "has no cosign signature" in str(await puller.error(spec, claimed))
    registry.sign("charts/shop", artifact.digest, "usual", bundle=True)
    assert await puller.resolve(spec, anew=True) == artifact
    server.requests.clear()
    assert version_in(await puller.files(spec, anew=True)) == "1.0.0"
    assert len(server.asked("referrers")) == 1


@pytest.mark.parametrize("suffix", ["", ".sig"])
async def test_a_signature_does_not_carry_over_to_another_artifact(registry, puller, key, suffix):
    name = f"copied{suffix}"
    signed, other = push(registry, name, "signed"), push(registry, name)
    registry.sign(name, signed, "usual", bundle=not suffix)
    signatures = registry.manifest(name, signed.replace(":", "-") + suffix)
    registry.put(name, other.replace(":", "-") + suffix, signatures)
    verify = trusting(puller, a=key)
    assert await puller.files(app(registry, name, tag="signed", verify=verify))
    assert "not signed by any key" in str(await puller.error(app(registry, name, verify=verify)))


async def test_an_attestation_is_no_signature(registry, puller, key):
    (registry.home / "scan.json").write_text('{"passed": false}')
    attest = "attest", "--predicate=scan.json", "--type=https://example.com/scan"
    registry.sign("attested", push(registry, "attested"), "usual", bundle=True, command=attest)
    error = await puller.error(app(registry, "attested", verify=trusting(puller, a=key)))
    assert "not signed by any key" in str(error)


async def test_malformed_signatures_and_keys_verify_nothing(registry, puller, key):
    digest = push(registry, "junk")
    payload = json.dumps({"critical": {"image": {"docker-manifest-digest": digest}}}).encode()
    layers = [
        ("application/json", blob, {"dev.cosignproject.cosign/signature": signature})
        for blob in (b"[]", b"\xff", b'{"critical": {"image": 1}}', payload)
        for signature in ("AAAA", "A", "é", "A" * 88)
    ]
    registry.push_layers("junk", f"{digest.replace(':', '-')}.sig", *layers)
    edwards = registry.import_key("edwards", NEW_KEY["ed25519"]())
    for verify, complaint in (
        (trusting(puller, a=key, b=edwards), "not signed by any key"),
        (trusting(puller, a=key, b=b"words"), "b.pub in the Secret of verify is not an ECDSA"),
        (Verification(secret_ref=puller.secret({"cosign": key})), "no key whose name ends in .pub"),
    ):
        assert complaint in str(await puller.error(app(registry, "junk", verify=verify)))


async def test_a_signature_that_is_deleted_no_longer_counts(registry, front, puller, key):
    server, digest = front(), push(registry, "withdrawn")
    registry.sign("withdrawn", digest, "usual", bundle=False)
    spec = app(server, "withdrawn", verify=trusting(puller, a=key))
    assert await puller.files(spec)
    server.pages[f"/v2/withdrawn/manifests/{digest.replace(':', '-')}.sig"] = Page(status=404)
    with pytest.raises(ComponentError, match="has no cosign signature"):
        await puller.resolve(spec, anew=True)


async def test_a_full_page_of_tags_is_followed_up_without_a_link(registry, front, puller):
    server, path = front(), "/v2/paged/tags/list?n=1000"
    push(registry, "paged", "1.1.0")
    first = [*(f"0.0.{number}" for number in range(999)), "1.0.0"]
    server.pages[path] = Page(json.dumps({"tags": first}).encode())
    server.pages[f"{path}&last=1.0.0"] = Page(b'{"tags": ["1.1.0"]}')
    assert await puller.files(app(server, "paged", semver="1.x")) == {"a.yaml": "paged:1.1.0"}


async def test_the_token_is_asked_for_the_scope_of_the_challenge(front, puller):
    server = front("anonymous token")
    server.pages["/v2/short/manifests/main"] = Page(
        headers={"Location": "/v2/team/app/manifests/main"}, status=307
    )
    assert await puller.resolve(app(server, "short", tag="main"))


async def test_an_index_of_one_artifact_is_followed(registry, puller):
    digest = push(registry, "indexed", "inner")
    inner = {"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": digest, "size": 1}
    attestation = inner | {"annotations": {"vnd.docker.reference.type": "attestation-manifest"}}
    index = {"schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json"}
    registry.put("indexed", "latest", index | {"manifests": [attestation, inner]})
    assert await puller.files(app(registry, "indexed")) == {"a.yaml": "indexed:inner"}


async def test_a_charts_odd_tags_are_taken_by_their_text(registry, puller):
    registry.push_chart(package(registry.home, "shop", "4.2"), "odd")
    registry.push_chart(package(registry.home, "shop", "v1.2.0"), "odd")
    where = {"repository": f"oci://{registry.host}/odd"}
    assert (await puller.resolve(shop(registry, version="4.2", **where))).revision == "4.2"
    told = str(await puller.error(shop(registry, version="1.x", **where)))
    assert "there is v1.2.0, but a tag with a v has to be named exactly" in told


async def test_an_older_signature_among_the_referrers_counts(registry, front, puller, key):
    server, digest = front(), push(registry, "referred")
    registry.sign("referred", digest, "usual", bundle=False)
    tag = digest.replace(":", "-")
    signature = {"digest": registry.digest("referred", f"{tag}.sig")}
    server.pages[f"/v2/referred/manifests/{tag}.sig"] = Page(status=404)
    server.pages[f"/v2/referred/manifests/{tag}"] = Page(
        json.dumps({"manifests": [signature]}).encode()
    )
    server.pages[f"/v2/referred/referrers/{digest}"] = Page(
        b"<html></html>", {"Content-Type": "text/html"}
    )
    assert await puller.files(app(server, "referred", verify=trusting(puller, a=key)))
