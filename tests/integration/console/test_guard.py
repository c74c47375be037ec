"""Who the console lets in. Any page in the browser, and any local user, can reach its port."""

import re
import socket

import pytest
import urllib3

from holdfast_cli.console.server import ROUTES
from tests.support.browser import Entered, start_console
from tests.support.deployed import COMPONENT
from tests.support.waiting import eventually


@pytest.fixture
def enter(plane, api, launch):
    def run(*flags, kubeconfig=plane.kubeconfig):
        client = Entered(start_console(launch, kubeconfig, "-n", api.namespace, *flags).url)
        eventually(lambda: b"Doctor" in client.ask("GET", "/").data, "it has loaded")
        return client

    return run


def paths_of(api):
    named = {"namespace": api.namespace, "name": "app", "id": "0", "action": "suspend"}
    return [re.sub(r"{(\w+)[^}]*}", lambda found: named[found[1]], path) for path in ROUTES]


def test_every_path_takes_the_token_our_host_and_our_origin(api, app, proxy, enter):
    form = {"uid": app.create()["metadata"]["uid"]}
    client = enter(kubeconfig=proxy.kubeconfig)
    assert "HttpOnly" in client.cookie and "SameSite" in client.cookie
    for token in ("", "?token=", "?token=wrong"):
        assert urllib3.request("GET", f"{client.origin}/{token}").status == 401
    for path in (*paths_of(api), "/live", "/static/console.js"):
        for method, fields in (("GET", None), ("POST", form)):
            assert client.ask(method, path, fields, Cookie="").status == 401
            assert client.ask(method, path, fields, Host="rebound.example.com").status == 403
            assert client.ask(method, path, fields, Origin="http://127.0.0.1:1").status == 403
            assert client.ask(method, path, fields, Sec_Fetch_Site="same-site").status == 403
        assert client.ask("POST", path, form, Origin="").status == 403
        answer = client.ask("GET", f"{path}?uid={form['uid']}")
        policy = answer.headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in policy and "unsafe" not in policy and answer.status < 500
    assert [each.url for each in proxy.writes() if "reviews" not in each.url] == []
    assert client.ask("POST", f"/components/{api.namespace}/app/suspend", form).status == 303
    assert api.get(COMPONENT, "app")["spec"]["suspend"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", int(client.origin.rpartition(":")[2])))


def test_a_form_counts_only_for_its_object_and_not_in_a_read_only_console(api, app, enter):
    form, path = (
        {"uid": app.create()["metadata"]["uid"]},
        f"/components/{api.namespace}/app/suspend",
    )
    assert enter("--read-only").ask("POST", path, form).status == 403
    api.delete(COMPONENT, "app"), app.create()
    assert b"made again" in enter().ask("POST", path, form).data
    assert "suspend" not in api.get(COMPONENT, "app")["spec"]
