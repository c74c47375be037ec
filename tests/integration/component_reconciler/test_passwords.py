"""A generated password stays for as long as the data that it opens."""

import pytest

from tests.integration.component_reconciler.test_data import child
from tests.support.api import SECRET
from tests.support.data import (
    CLAIM,
    PASSWORD,
    bind,
    bound_claim,
    claim,
    password,
    stateful_set,
)
from tests.support.deployed import JOB, chart, config_map, files_of, manifest
from tests.support.hooks import hook
from tests.support.waiting import eventually
from tests.support.workloads import wait_all_ready

A = config_map("a")
SHARED = """
{{ $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {password: "{{ $password }}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: client}
data: {v: "postgres://app:{{ $password }}@db/app"}
"""
CERTIFICATE = """
apiVersion: v1
kind: Secret
metadata: {name: tls}
data: {password: {{ (genCA "ca" 1).Cert | b64enc }}}
"""


def with_password(*objects, template=PASSWORD):
    return chart({"db.yaml": template, **files_of(*objects)})


@pytest.mark.parametrize(("spec", "kept"), [({}, True), ({"dataPolicy": "Delete"}, False)])
def test_an_upgrade_keeps_the_password_of_data_and_renews_certificates(api, app, start, spec, kept):
    start()
    template = f"{SHARED}---{CERTIFICATE}"
    app.deploy(files=with_password(claim(), A, template=template), **spec)
    bind(api)
    app.wait("Ready")
    before = password(api), password(api, "tls")
    app.update(files=with_password(claim(), config_map("a", "2"), template=template))
    assert (password(api) == before[0], password(api, "tls") == before[1]) == (kept, False)
    assert app.value("client") == f"postgres://app:{password(api)}@db/app"


def test_an_object_that_is_made_anew_gets_the_password_that_was_kept(api, app, start):
    start()
    files = with_password(claim(), A, template=SHARED)
    app.deploy(files=files)
    bind(api)
    app.wait("Ready")
    url = app.value("client")
    app.update(A)
    app.update(files=files)
    assert app.value("client") == url
    app.remove()
    app.create()
    app.wait("Ready")
    assert app.value("client") == url and password(api) in url


def test_a_password_stays_for_the_claims_of_a_nested_component(api, app, start):
    start()
    app.publish(stateful_set(), name="child")
    app.deploy(files=with_password(child("child")))
    bound_claim(api, "data-db-0")
    eventually(lambda: len(api.names(SECRET)) > 2, "the child has a revision")
    wait_all_ready(app)
    first = password(api)
    app.remove()
    assert password(api) == first


def test_a_password_that_was_filled_in_stays_with_its_claim(api, app, start):
    start()
    placeholder = manifest(SECRET, "db", data={"password": ""})
    app.deploy(placeholder, claim(), A)
    bind(api)
    app.wait("Ready")
    api.patch(SECRET, "db", {"stringData": {"password": "mine"}}, manager="kubectl-patch")
    app.update(A)
    app.update(placeholder, claim(), A)
    app.remove()
    assert password(api) == "mine"


def test_no_consent_deletes_the_password_of_a_claim_that_stays(api, app, start, holdfast):
    start()
    app.deploy(files=with_password(claim("data", {"helm.sh/resource-policy": "keep"}), A))
    bind(api)
    app.wait("Ready")
    first = password(api)
    assert holdfast("delete", "app", "--data", "--yes")[0] == 0
    assert api.names(CLAIM) == ["data"] and password(api) == first


def test_an_install_hook_runs_until_it_has_succeeded_on_that_data(api, app, start):
    def install_anew():
        app.create()
        bind(api)
        eventually(lambda: api.get(JOB, "init"), "the install hook runs")

    start()
    app.publish(files=with_password(claim(), hook("init", "post-install")))
    install_anew()
    app.remove()
    install_anew()
    wait_all_ready(app)
    app.remove()
    api.delete(CLAIM, "data")
    install_anew()
