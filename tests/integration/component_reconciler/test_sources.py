import tarfile
import threading

import pytest
from blake3 import blake3

from tests.support.api import Kind, Refused
from tests.support.artifacts import sha256, tarball
from tests.support.crds import install_kind
from tests.support.deployed import BLUEPRINT, BLUEPRINT_VERSION, P, config_map, files_of
from tests.support.waiting import eventually

FLUX = {
    "fluxGitRepository": ("gitrepositories", "GitRepository"),
    "fluxOciRepository": ("ocirepositories", "OCIRepository"),
    "fluxBucket": ("buckets", "Bucket"),
    "fluxHelmChart": ("helmcharts", "HelmChart"),
}


def test_the_crd_takes_exactly_one_source_and_only_durations(app):
    both = {"blueprint": {"name": "a"}, "fluxBucket": {"name": "a"}}
    for spec in (
        {"sourceRef": {}},
        {"sourceRef": both},
        {"timeout": "soon"},
        {"updatePolicy": "x"},
    ):
        with pytest.raises(Refused, match="422"):
            app.create(**spec)
    assert app.create()["status"] == {"observedGeneration": -1}


def test_blueprint_versions_last_as_long_as_a_component_names_them(api, app, start):
    def wait_only(status):
        name = f"app--{status['lastAppliedDigest']}"
        eventually(lambda: api.names(BLUEPRINT_VERSION) == [name], f"only {name} is left")

    start()
    app.deploy(config_map("a"))
    wait_only(app.wait("Ready"))
    wait_only(app.update(config_map("a", "2")))
    api.wait_finalizers(BLUEPRINT, "app", [P])
    api.delete(BLUEPRINT, "app")
    api.wait_event("app", "DeletionBlocked", f"Component {api.namespace}/app")
    assert app.pass_once()["revision"] == 2
    app.remove()
    api.wait_gone(BLUEPRINT, "app")
    assert api.names(BLUEPRINT_VERSION) == []


def test_first_seen_is_skipped_unless_a_pin_needs_the_version_first(api, app, start, proxy):
    names = [f"app{each}" for each in range(4)]
    for name in names:
        app.deploy(config_map(name), name=name, sticky=name == "app1")
    start(via=proxy, config={"concurrency": 1})
    versions = [f"{e}--{app.wait('Ready', name=e)['lastAppliedDigest']}" for e in names]
    assert api.names(BLUEPRINT_VERSION) == versions
    steps = {name: [] for name in names}
    for each in proxy.seen("PUT .*/components/|POST .*/blueprintversions"):
        status = each.body.get("status")
        step = status["conditions"][0]["reason"] if status else "version"
        steps[each.body["metadata"]["name"][:4]].append(step)
    assert steps["app0"] == steps["app3"] == ["Processing", "version", "Ready"]
    assert steps["app1"] == ["FirstSeen", "version", "Processing", "Ready"]


def test_a_version_that_nobody_ever_names_is_cleaned_up(api, app, start):
    start()
    spec = {"blueprint": "app", "digest": "0", "revision": "1", "files": {}}
    api.create(BLUEPRINT_VERSION, "app--0", spec)
    api.wait_gone(BLUEPRINT_VERSION, "app--0")


def test_path_digest_and_revision(app, start):
    files = {"one/a.yaml": files_of(config_map("a"))["all.yaml"], "two/b.yaml": "not: [yaml"}
    start()
    app.deploy(files=files, path="./one/", revision="generation:2")
    app.wait("Pending/Retrying", "the source is at revision generation:1")
    app.edit(revision=None, digest="other")
    status = app.wait("Pending/Retrying", "spec.digest is other")
    assert app.value("a") is None
    app.edit(digest=status["sourceRef"]["artifact"]["digest"])
    app.wait("Ready")
    for path in ("three", "../one", "one/a.yaml"):
        app.edit(path=path)
        app.wait("Error", "spec.path")


def test_an_http_repository_is_polled_and_shared(app, start, web):
    def offer(value):
        web.serve(f"/{value}.tgz", tarball(files_of(config_map("{{ name }}", value))))
        headers = {"Location": f"/{value}.tgz", "X-Digest": f"d{value}", "X-Revision": f"r{value}"}
        return web.serve("/latest", headers=headers, status=302)

    source = {"url": offer("1"), "digestHeader": "X-Digest", "revisionHeader": "X-Revision"}
    start(config={"artifacts": {"pollInterval": "200ms"}})
    for name in "ab":
        app.create(name, sourceRef={"httpRepository": source})
    for value in "12":
        offer(value)
        for name in "ab":
            app.wait(
                "Ready", name=name, lastAppliedDigest=f"d{value}", lastAppliedRevision=f"r{value}"
            )
            assert app.value(name) == value
        assert web.count("GET", f"/{value}.tgz") == 1


def test_bad_downloads_are_refused_by_name(app, start, web):
    def archive(files, **page):
        packed = tarball(files)
        return {"body": packed, "headers": {"ETag": sha256(packed)}, **page}

    link = {"type": tarfile.SYMTYPE, "linkname": "../../outside"}
    pages = {
        "has the digest": archive({"a": ""}, headers={"ETag": sha256(b"other")}),
        "artifacts.maxPackedSize": {"body": b"x" * 5000, "headers": {"ETag": "a"}},
        "artifacts.maxUnpackedSize": archive({"a": "0" * 100_000}),
        "artifacts.maxFiles": archive({str(each): "" for each in range(6)}),
        "'../a' leaves its folder": archive({"../a": ""}),
        "link 'a' leaves its folder": archive({"a": link}),
        "not a whole gzipped tar": {"body": b"<html>", "headers": {"ETag": "a"}},
        "did not end within 2s": archive({"a": ""}, gate=threading.Event()),
        "without the header ETag": {},
        "HTTP 404": {"status": 404},
        "artifacts.maxRedirects": {"status": 302, "headers": {"Location": "?"}},
    }
    limits = {"maxPackedSize": "4Ki", "maxUnpackedSize": "64Ki", "maxFiles": 5}
    start(config={"artifacts": {**limits, "downloadTimeout": "2s"}})
    for at, page in enumerate(pages.values()):
        app.create(f"c{at}", sourceRef={"httpRepository": {"url": web.serve(f"/{at}", **page)}})
    for at, complaint in enumerate(pages):
        app.wait("Error", complaint, name=f"c{at}")


def publish_flux(api, web, kind, value, ready="True"):
    packed = tarball(files_of(config_map(kind.plural, value)))
    url = web.serve(f"/{kind.plural}/{value}.tgz", packed)
    status = {
        "artifact": {"url": url, "digest": sha256(packed), "revision": f"main@{value}"},
        "conditions": [
            {"type": "Ready", "status": ready, "observedGeneration": 1, "message": "no access"}
        ],
    }
    api.patch(kind, "source", {"status": status}, "status")


def test_flux_is_picked_up_when_it_is_installed(api, app, start, launch, web):
    # Under a group of this test's own, so that no other test's service sees Flux come and go.
    versions = [f"{api.namespace}.example.com/{each}" for each in ("v1", "v1beta2")]
    kinds = {
        field: Kind(versions[at % 2], *names) for at, (field, names) in enumerate(FLUX.items())
    }
    resources = {each.plural: {"apiVersions": versions} for each in kinds.values()}
    launch("crdwatch")
    start(config={"watchedResources": resources})
    for field, kind in kinds.items():
        app.create(kind.plural, sourceRef={field: {"name": "source"}})
        app.wait("Pending/Retrying", "is its CRD installed?", name=kind.plural)
    for kind in kinds.values():
        install_kind(api, kind)
        api.create(kind, "source")
        publish_flux(api, web, kind, "1", ready="False")
    for kind in kinds.values():
        app.wait("Pending/Retrying", "is not ready: no access", name=kind.plural)
        for value in "12":
            publish_flux(api, web, kind, value)
            app.wait("Ready", name=kind.plural, lastAppliedRevision=f"main@{value}")
            assert app.value(kind.plural) == value


def test_a_flux_source_is_polled_once_its_watch_is_refused(api, app, start, proxy, web):
    kind = Kind(f"{api.namespace}.example.com/v1", *FLUX["fluxBucket"])
    install_kind(api, kind)
    api.create(kind, "source")
    publish_flux(api, web, kind, "1")
    resources = {"buckets": {"apiVersions": [f"{api.namespace}.example.com/v1"]}}
    start(via=proxy, config={"pollInterval": "200ms", "watchedResources": resources})
    app.create(sourceRef={"fluxBucket": {"name": "source"}})
    app.wait("Ready", lastAppliedRevision="main@1")
    eventually(lambda: proxy.open_watches("buckets"), "they are watched")
    proxy.inject(r"GET .*/buckets\?", status=403)
    proxy.cut_watches("buckets")
    app.wait("Ready", "may not be watched, and are polled")
    publish_flux(api, web, kind, "2")
    app.wait_value("buckets", "2")


def test_a_blake3_digest_is_verified(app, start, web):
    packed = tarball(files_of(config_map("a")))
    start()
    for name, digested in (("right", packed), ("wrong", b"")):
        headers = {"ETag": f"blake3:{blake3(digested).hexdigest()}"}
        url = web.serve(f"/{name}.tgz", packed, headers=headers)
        app.create(name, sourceRef={"httpRepository": {"url": url}})
    app.wait("Ready", name="right")
    app.wait("Error", f"has the digest blake3:{blake3(packed).hexdigest()}", name="wrong")
