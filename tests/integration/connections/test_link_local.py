"""The guard, under a resolver of our own. No socket can connect to anything but 127.0.0.1 here."""

import contextlib
import socket

import pytest

from holdfast_common import Key, KubeError
from holdfast_component_reconciler.api.spec import HttpRepository
from holdfast_component_reconciler.cluster.targets import Targets
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.settings import Artifacts, KubeConfigs
from holdfast_component_reconciler.sources.web import Web
from holdfast_component_reconciler.workspace import Workspace
from tests.support.artifacts import WebServer

REFUSED = "is a link-local address; artifacts.allowLinkLocal would permit it"
NEAR = "169.254.7.7"
SPELLINGS = [NEAR, f"[::ffff:{NEAR}]", "[fe80::7]", "near.invalid", "near6.invalid"]
ALIASES = "k0: &k0 1\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12))


class Network:
    def __init__(self, monkeypatch):
        self.names = {"near.invalid": NEAR, "near6.invalid": f"::ffff:{NEAR}"}
        #: What would have been dialled, but for this class.
        self.stopped = []
        connect, resolve = socket.socket.connect, socket.getaddrinfo

        def only_loopback(sock, address):
            if address[0] != "127.0.0.1":
                self.stopped.append(address[0])
                raise ConnectionRefusedError("stopped by the test")
            return connect(sock, address)

        def only_our_names(host, port, family=0, type=0, proto=0, flags=0):
            host = self.names.get(host, host)
            return resolve(host, port, family, type, proto, socket.AI_NUMERICHOST)

        monkeypatch.setattr(socket.socket, "connect", only_loopback)
        monkeypatch.setattr(socket.socket, "connect_ex", only_loopback)
        monkeypatch.setattr(socket, "getaddrinfo", only_our_names)


@pytest.fixture(autouse=True)
def network(plane, monkeypatch):
    return Network(monkeypatch)


@pytest.fixture
def web():
    with contextlib.closing(WebServer()) as server:
        yield server


async def head(url, **settings):
    client = Web(Artifacts(**settings))
    try:
        return await client.artifact_at(HttpRepository(url=url))
    finally:
        await client.close()


@pytest.fixture
async def remote(plane, connect):
    """The client that a Component with this kubeconfig gets."""
    async with contextlib.AsyncExitStack() as cleanup:
        workspace = cleanup.enter_context(contextlib.closing(Workspace()))

        async def open_client(file, allow_link_local=False, **allowed):
            targets = Targets(
                connect(plane.kubeconfig, attempts=1),
                workspace,
                default_account="",
                allowed=KubeConfigs(**allowed),
                allow_link_local=allow_link_local,
                rate_limiter=lambda: None,
            )
            cleanup.push_async_callback(targets.close)
            return (await targets.remote(file.read_bytes(), Key("a", "b"))).client

        yield open_client


@pytest.mark.parametrize("proxied", [None, "http", "socks5"])
async def test_neither_a_url_nor_its_redirect_gets_by(network, web, forward, monkeypatch, proxied):
    if proxied:
        monkeypatch.setenv("HTTP_PROXY", forward.url(proxied))
    for host in [*SPELLINGS, "0xa9fe0707", *(["2851997447", f"{NEAR}."] if proxied else [])]:
        target = f"http://{host}:1/"
        for url in (target, web.serve("/away", status=302, headers={"Location": target})):
            with pytest.raises(ComponentError, match=REFUSED):
                await head(url)
    assert network.stopped == forward.asked == []


async def test_the_setting_lifts_the_guard(network, remote, kubeconfig):
    with pytest.raises(ComponentError, match="stopped by the test"):
        await head("http://near.invalid:1/", allow_link_local=True)
    client = await remote(kubeconfig(host="near.invalid"), allow_link_local=True)
    with pytest.raises(KubeError, match="stopped by the test"):
        await client.get_path("/version")
    assert network.stopped == [NEAR, NEAR]


async def test_the_administrators_proxy_may_be_link_local(network, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "near.invalid:1")
    with pytest.raises(
        ComponentError, match=r"proxy http://near\.invalid:1 .* stopped by the test"
    ):
        await head("http://source.invalid/")


async def test_a_name_that_only_the_proxy_knows_is_left_to_it(web, forward, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", forward.url())
    url = web.serve("/a", headers={"ETag": "1"}).replace("127.0.0.1", "source.invalid")
    assert (await head(url)).digest == "1"


@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
async def test_a_kubeconfigs_server_does_not_get_by(network, remote, kubeconfig, forward, scheme):
    for host in SPELLINGS:
        client = await remote(kubeconfig(host=host, proxy_url=scheme and forward.url(scheme)))
        with pytest.raises(KubeError, match=REFUSED):
            await client.get_path("/version")
    assert network.stopped == forward.asked == []


@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
async def test_a_name_that_changes_its_address_is_checked_again(
    network, remote, kubeconfig, forward, scheme
):
    network.names["moving.invalid"] = "127.0.0.1"
    proxy = scheme and forward.url(scheme, host="moving.invalid")
    client = await remote(kubeconfig(proxy_url=proxy, host=None if proxy else "moving.invalid"))
    assert (await client.get_path("/version"))["major"] == "1"
    network.names["moving.invalid"] = NEAR
    await client.transport.close()  # so the next request has to resolve and dial
    with pytest.raises(KubeError, match=REFUSED):
        await client.get_path("/version")
    assert network.stopped == []


async def test_a_kubeconfigs_oidc_provider_does_not_get_by(network, remote, kubeconfig):
    settings = {"idp-issuer-url": "https://near.invalid:1", "client-id": "a", "refresh-token": "b"}
    file = kubeconfig({"auth-provider": {"name": "oidc", "config": settings}})
    with pytest.raises(ComponentError, match="auth-provider is refused"):
        await remote(file)
    with pytest.raises(ComponentError, match=REFUSED):
        await remote(file, allow_exec=True)
    assert network.stopped == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 65 + "]" * 65, "nested deeper than the limit of 64"),
        ("a: [" + "1," * 300_000 + "]", "more than the limit of 20000 values"),
        (ALIASES, "more than the limit"),
        ("a: 1" + ":1" * 300_000, "more than the limit"),
        ("a: &a [*a]", "more than the limit"),
        ("a: !!int s3cret", "not valid YAML$"),
    ],
    ids=["deep", "long", "aliases", "base 60", "loop", "tag"],
)
async def test_a_kubeconfig_that_would_cost_too_much_is_refused(remote, tmp_path, text, message):
    (tmp_path / "costly").write_text(text)
    with pytest.raises(ComponentError, match=message):
        await remote(tmp_path / "costly")


@pytest.mark.parametrize("scheme", [None, "http", "socks5"])
async def test_a_name_that_cannot_be_sent_is_an_ordinary_error(remote, kubeconfig, forward, scheme):
    for fields in [
        {"server": f"https://{'a' * 300}:1"},
        {"host": "[::1"},
        {"server": "https://"},
        {"tls_server_name": ".a"},
        {"tls_server_name": "a\0"},
        {"proxy_url": f"{scheme or 'http'}://a%3Ab:c@127.0.0.1:{forward.port}"},
        {"proxy_url": f"{scheme or 'http'}://ü:ü@127.0.0.1:{forward.port}"},
        {"proxy_url": f"{scheme or 'http'}://{'a' * 300}"},
    ]:
        file = kubeconfig(**{"proxy_url": scheme and forward.url(scheme), **fields})
        with pytest.raises((ComponentError, KubeError)):
            await (await remote(file)).get_path("/version")
