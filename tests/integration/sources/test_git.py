"""Polling and fetching with the real git, from real servers. No cluster takes part."""

import asyncio
import base64
import contextlib
import os
import random
import ssl

import msgspec
import pytest
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_ssh_private_key,
)

from holdfast_component_reconciler.api.remotes import GitSpec, PolledReference
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.settings import Artifacts, Rendering
from holdfast_component_reconciler.sources.git import connection
from holdfast_component_reconciler.sources.git.address import Address
from holdfast_component_reconciler.sources.git.connection import _first_reachable
from holdfast_component_reconciler.sources.sources import Sources
from holdfast_component_reconciler.wiring import new_workers
from holdfast_component_reconciler.workers.programs import Programs
from holdfast_component_reconciler.workspace import Workspace
from holdfast_sandbox.certificates import Authority
from holdfast_sandbox.git_server import Repository
from holdfast_sandbox.programs import find_program
from tests.support.git import Forge, Sshd, new_key

BASIC = "Basic " + base64.b64encode(b"me:open-sesame").decode()
LOGIN = {"username": "me", "password": "open-sesame\n"}


class Fetcher:
    def __init__(self, folder, **limits):
        workers = new_workers(Programs(Rendering(), lambda name: str(find_program(name))))
        self.sources = Sources(Artifacts(**limits), Workspace(str(folder)), workers)

    def open(self, url, secret=None, namespace="a", *, anew=True, **spec):
        async def read(*_):
            return {"data": {k: base64.b64encode(v.encode()).decode() for k, v in secret.items()}}

        spec |= {"url": url} | ({"secretRef": {"name": "login"}} if secret else {})
        remote = PolledReference.of(msgspec.convert(spec, GitSpec), namespace)
        return self.sources.open(remote, read, asyncio.get_running_loop().time() if anew else 0)

    async def files(self, source, resolved):
        async with self.sources.fetched(source, resolved) as root:
            assert not any(each.is_symlink() for each in root.rglob("*"))
            listed = (path for path in root.rglob("*") if path.parent.name != ".git")
            return {str(e.relative_to(root)): e.read_text() for e in listed if e.is_file()}

    async def get(self, *arguments, **spec):
        """The revision and the files."""
        resolved = await (source := self.open(*arguments, **spec)).resolve()
        return resolved.artifact.revision, await self.files(source, resolved)


@pytest.fixture
async def new_fetcher(tmp_path):
    made = []

    def make(**limits):
        made.append(Fetcher(tmp_path / "work", **limits))
        return made[-1]

    yield make
    for each in made:
        await each.sources.close()


@pytest.fixture
async def git(new_fetcher):
    return new_fetcher()


def with_history(repository):
    commits = [repository.commit({"v": str(at)}) for at in range(5)]
    repository.git("tag", "--annotate", "--message=one", "v1.2.0", commits[0])
    for name, at in (("1.10.0", 1), ("v2.0.0-rc.1", 4), ("v1.11", 4), ("same", 0)):
        repository.git("tag", name, commits[at])
    repository.git("branch", "same", commits[2])
    return [
        ({}, f"main@sha1:{commits[4]}", "4"),
        ({"branch": "same"}, f"same@sha1:{commits[2]}", "2"),
        ({"tag": "v1.2.0"}, f"v1.2.0@sha1:{commits[0]}", "0"),
        ({"semver": ">=1.0.0"}, f"1.10.0@sha1:{commits[1]}", "1"),
        ({"commit": commits[3].upper()}, f"sha1:{commits[3]}", "3"),
    ]


async def test_each_kind_of_ref_gives_its_commit_in_a_shallow_fetch(git, forge):
    repository = forge.repository()
    for spec, revision, value in with_history(repository):
        assert await git.get(repository.url, **spec) == (revision, {"v": value})
    fetches = [body for _, body, _ in forge.requests if b"command=fetch" in body]
    assert len(fetches) == 5 and all(b"deepen 1" in each for each in fetches)
    for spec, complaint in [
        ({"branch": "--upload-pack=x"}, "has no branch '--upload-pack=x'"),
        ({"tag": "main"}, "has no tag 'main'"),
        ({"semver": "3.x"}, "has no tag in the range '3.x'"),
        ({"commit": "abc1234"}, "must be a whole hash"),
        ({"commit": "1" * 40}, "has no commit 1111"),
        ({"tag": "a", "branch": "b"}, "has branch and tag; give only one"),
    ]:
        with pytest.raises(ComponentError, match=complaint):
            await git.get(repository.url, **spec)


async def test_a_repository_with_sha256_hashes_or_no_commit(git, forge):
    repository = forge.repository("new", "--object-format=sha256")
    with pytest.raises(ComponentError, match="is it empty"):
        await git.get(repository.url)
    commit = repository.commit({"a": "1"})
    assert await git.get(repository.url) == (f"main@sha256:{commit}", {"a": "1"})


async def test_500_components_cost_one_poll_and_one_fetch(git, forge):
    (repository := forge.repository()).commit({"a": "1"})
    forge.login = BASIC
    each = (git.get(repository.url, LOGIN, f"tenant{at}", anew=False) for at in range(500))
    assert [files for _, files in await asyncio.gather(*each)] == [{"a": "1"}] * 500
    assert (forge.polls, forge.count("fetch")) == (1, 1)


async def test_a_fetch_that_fails_is_repeated_only_on_request(git, forge):
    commit = (repository := forge.repository()).commit({"a": "1"})
    forge.refusals = {"/app": (503, {})}
    for _ in range(5):
        with pytest.raises(ComponentError, match="503"):
            await git.get(repository.url, commit=commit, anew=False)
    assert len(forge.requests) == 1
    forge.refusals = {}
    assert (await git.get(repository.url, commit=commit))[1] == {"a": "1"}


async def test_what_one_tenant_has_fetched_is_not_given_to_another(git, forge):
    commit = (repository := forge.repository()).commit({"a": "1"})
    forge.login = BASIC
    await git.get(repository.url, LOGIN)
    for secret in (None, LOGIN | {"password": "wrong-password"}):
        for spec in ({}, {"commit": commit}):
            with pytest.raises(ComponentError, match="needs credentials, or refuses those"):
                await git.get(repository.url, secret, "b", anew=False, **spec)
    forge.login = "Bearer a-token"
    assert (await git.get(repository.url, LOGIN | {"bearerToken": "a-token"}))[1] == {"a": "1"}
    with pytest.raises(ComponentError, match="has none of the keys username"):
        await git.get(repository.url, {"token": "a-token"})


async def test_a_server_that_refuses_is_named_and_no_redirect_gets_the_login(git, forge, web):
    forge.repository("app.git").commit({"a": "1"})
    refs = "/info/refs?service=git-upload-pack"
    elsewhere = {"Location": web.serve("/elsewhere") + refs}
    forge.refusals = {
        "/app": (301, {"Location": f"/app.git{refs}"}),
        "/busy": (429, {}),
        "/moved": (302, elsewhere),
        "/broken": (503, {}),
    }
    assert (await git.get(f"{forge.url}/app", LOGIN))[1] == {"a": "1"}
    for url, complaint in {
        f"{forge.url}/busy": "limits the rate",
        f"{forge.url}/moved": "it has moved to http://.*/elsewhere; give that",
        f"{forge.url}/broken": "503",
        f"{forge.url}/none": "no such repository",
        "http://127.0.0.1:1/app": "Failed to connect",
    }.items():
        with pytest.raises(ComponentError, match=f"^{url}: .*{complaint}"):
            await git.get(url, LOGIN)
    asked = len(forge.requests)
    with pytest.raises(ComponentError, match="limits the rate"):
        await git.get(f"{forge.url}/busy", LOGIN)
    assert (len(forge.requests), web.requests) == (asked, [])


async def test_https_with_a_ca_and_a_client_certificate(git, tmp_path):
    authority, tls = Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate, key = authority.issue(tmp_path / "tls")
    tls.load_cert_chain(certificate, key)
    trust = {"ca.crt": authority.pem.decode()}
    with contextlib.closing(Forge(tmp_path / "forge", tls)) as forge:
        (repository := forge.repository()).commit({"a": "1"})
        with pytest.raises(ComponentError, match="certificate"):
            await git.get(repository.url)
        assert (await git.get(repository.url, trust))[1] == {"a": "1"}
        own = {"tls.crt": certificate.read_text(), "tls.key": key.read_text()}
        tls.verify_mode = ssl.CERT_REQUIRED
        tls.load_verify_locations(cadata=authority.pem.decode())
        with pytest.raises(ComponentError):
            await git.get(repository.url, trust)
        assert (await git.get(repository.url, trust | own))[1] == {"a": "1"}


async def test_ssh_needs_a_known_host_and_a_key(git, tmp_path):
    key, public = new_key(tmp_path / "plain")
    locked, other = new_key(tmp_path / "locked", "open sesame")
    stranger, unknown = new_key(tmp_path / "stranger")
    repository, sshd = Repository(tmp_path / "app"), Sshd(tmp_path, [public, other])
    url = f"ssh://127.0.0.1:{sshd.port}{repository.folder}"
    secret = {"identity": key.strip().replace("\n", "\r\n"), "known_hosts": sshd.known_hosts}
    try:
        for spec, revision, value in with_history(repository):
            assert await git.get(url, secret, anew=False, **spec) == (revision, {"v": value})
        form = Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        as_by_flux = load_ssh_private_key(key.encode(), None).private_bytes(*form).decode()
        assert await git.open(url, secret | {"identity": as_by_flux}).resolve()
        with_phrase = secret | {"identity": locked, "password": "open sesame"}
        assert (await git.open(url, with_phrase).resolve()).artifact.revision.startswith("main@")
        for given, complaint in [
            ({"identity": key}, "whose Secret has known_hosts"),
            (secret | {"known_hosts": f"[127.0.0.1]:{sshd.port} {unknown}"}, "its host key is not"),
            (secret | {"identity": stranger}, "refuses those"),
        ]:
            with pytest.raises(ComponentError, match=complaint):
                await git.get(url, given)
    finally:
        sshd.process.kill()


@pytest.mark.parametrize(
    "url",
    [
        *("/etc", "file:///etc", "ext::sh -c id", "--upload-pack=id", "git://host/a", "fd::1"),
        *("ssh://-oProxyCommand=id/a", "ssh://-x@host/a", "me@host:-a", "ssh://host/a;id"),
        *("https://host/a\nb", "https://host\\@other/a", "https://host:0/a", "me@$(id):a"),
        *("https://me:hunter2@host/a", "ssh://me:hunter2@host/a"),
    ],
)
def test_a_url_can_be_no_program_option_file_or_login(url):
    with pytest.raises(ComponentError, match="a git URL") as refused:
        Address.parse(url)
    assert "hunter2" not in str(refused.value)


def test_a_submodules_relative_url_follows_its_parents():
    for parent, wanted in {
        "https://host/org/a.git/": "https://host/org/b",
        "git@host:org/a.git": "git@host:org/b",
        "ssh://[::1]:2222/org/a": "ssh://git@[::1]:2222/org/b",
    }.items():
        assert str(Address.parse(parent).of_submodule("../b")) == wanted


async def test_git_dials_only_the_address_that_was_checked(git, forge, monkeypatch):
    """The name has no address but the one that this test's resolver gives."""
    (repository := forge.repository()).commit({"a": "1"})
    url, found = repository.url.replace("127.0.0.1", "git.localhost.invalid"), ["127.0.0.1"]

    async def resolve(_):
        return found

    monkeypatch.setattr(connection, "addresses_of", resolve)
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    assert (await git.get(url))[1] == {"a": "1"}
    found[0] = "169.254.0.1"
    monkeypatch.setattr(asyncio, "create_subprocess_exec", None)  # so a broken guard dials nothing
    for given in ([url], ["ssh://git.invalid/a", {"identity": "a", "known_hosts": "b"}]):
        with pytest.raises(ComponentError, match="is a link-local address"):
            await git.get(*given)


async def test_the_environments_proxy_is_used(git, forge, web, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", web.serve("").replace("//", "//me:proxy-secret@"))
    monkeypatch.setenv("NO_PROXY", "other.example")
    with pytest.raises(ComponentError, match="no such repository"):
        await git.get("http://0.0.0.0:1/app")
    assert web.requests[0][1].startswith("http://0.0.0.0:1/app/info/refs")


async def test_ignored_files_and_links(git, forge):
    repository = forge.repository()
    names = "a.yaml", "logo.png", ".github/ci.yaml", "d/b.yaml", "d/e/b.yaml", "d/c.md", "c.md"
    attributes = {".gitattributes": "a.yaml export-ignore eol=crlf"}
    for name, target in {"link": "d/b.yaml", "out": "/etc/passwd", "up": "../x", "o": "o"}.items():
        (repository.folder / name).symlink_to(target)
    repository.git("add", ".")
    repository.commit(dict.fromkeys(names, "x\n") | attributes)
    every_file = dict.fromkeys((*names, "link"), "x\n") | attributes
    assert (await git.get(repository.url))[1] == every_file
    repository.commit({".sourceignore": "\ufeff*.md\r\n", "d/.sourceignore": "/b.yaml\n!c.md\n.*"})
    assert (await git.get(repository.url))[1].keys() == {*names, *attributes, ".sourceignore"} - {
        "d/b.yaml",
        "c.md",
    }


def add_submodules(repository, **modules):
    for path, (_, commit) in modules.items():
        repository.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    sections = (f'[submodule "{k}"]\npath = {k}\nurl = {url}\n' for k, (url, _) in modules.items())
    return repository.commit({".gitmodules": "".join(sections)})


async def test_submodules_are_fetched_when_asked_and_only_their_parents_server_gets_the_login(
    git, forge, tmp_path
):
    with contextlib.closing(Forge(tmp_path / "other")) as other:
        top, near, far = forge.repository("top"), forge.repository("near"), other.repository("far")
        pinned = far.commit({"f": "far"})
        far.commit({"f": "later"})
        near.commit({"n": "near"})
        add_submodules(top, near=("../near", add_submodules(near, far=(far.url, pinned))))
        top.commit({"t": "top"})
        forge.login = BASIC
        assert (await git.get(top.url, LOGIN))[1].keys() == {"t", ".gitmodules"}
        files = (await git.get(top.url, LOGIN, submodules=True))[1]
        del files[".gitmodules"], files["near/.gitmodules"]
        assert files == {"t": "top", "near/n": "near", "near/far/f": "far"}
        assert {login for *_, login in other.requests} == {None}
    add_submodules(top, near=(str(far.folder), pinned))
    with pytest.raises(ComponentError, match="the submodule 'near': a git URL must"):
        await git.get(top.url, LOGIN, submodules=True)


@pytest.mark.parametrize(
    ("limits", "files"),
    [
        ({"maxPackedSize": "64Ki"}, {"a": random.Random(0).randbytes(200_000)}),
        ({"maxUnpackedSize": "64Ki"}, {"a": bytes(200_000)}),
        ({"maxFiles": 3}, dict.fromkeys("abcd", "")),
        ({"downloadTimeout": "1ms"}, {"a": ""}),
    ],
    ids=["packed", "unpacked", "files", "time"],
)
async def test_the_limits_hold(new_fetcher, forge, limits, files):
    (repository := forge.repository()).commit(files)
    with pytest.raises(ComponentError, match=rf"\(artifacts\.{next(iter(limits))}\)"):
        await new_fetcher(**limits).get(repository.url)


async def test_a_user_in_the_url_goes_with_the_secrets_password_and_is_never_shown(git, forge):
    (repository := forge.repository()).commit({"a": "1"})
    forge.login = BASIC
    for user, secret in (("me", {"password": LOGIN["password"]}), ("other", LOGIN)):
        resolved = await git.open(repository.url.replace("//", f"//{user}@"), secret).resolve()
        assert resolved.artifact.url == repository.url


async def test_among_equal_versions_the_highest_build_is_taken(git, forge):
    repository = forge.repository()
    for build in ("1", "10", "2"):
        repository.git("tag", f"1.0.0+{build}", repository.commit({"v": build}))
    assert (await git.get(repository.url, semver="1.x"))[1] == {"v": "10"}


async def test_a_poll_lists_every_ref_only_to_learn_the_default_branch(git, forge):
    def whole_listings():
        listings = (body for _, body, _ in forge.requests if b"command=ls-refs" in body)
        return sum(b"ref-prefix" not in body for body in listings)

    (repository := forge.repository()).commit({"a": "1"})
    await git.open(repository.url, branch="main").resolve()
    assert whole_listings() == 0
    following = git.open(repository.url, anew=False, interval="1s")
    await following.resolve()
    commit = repository.commit({"a": "2"})
    async with asyncio.timeout(30):
        while (await following.resolve()).artifact.revision != f"main@sha1:{commit}":  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert whole_listings() == 1


async def test_ssh_gets_the_first_address_that_answers(forge):
    port = int(forge.url.rpartition(":")[2])
    assert await _first_reachable(["127.0.0.2", "127.0.0.1", "127.0.0.3"], port) == "127.0.0.1"
