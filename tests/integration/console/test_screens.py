"""What the console shows: lists, live changes, hostile text, Secrets, and missing rights."""

import base64
import html
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
from selenium.webdriver import Keys

from tests.integration.notifier.test_messages import BAD
from tests.support.api import CLUSTER_ROLE, NODE, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT
from tests.support.deployed import COMPONENT, POD, config_map, manifest
from tests.support.waiting import eventually

HOSTILE = """"'><img src=x onerror=window.hit=1><script>window.hit=1<script>{{7*7}}\u202e"""
PLANTED, OUTSIDE = "planted-7c1f90be2a", "outside-41d0c6a7"


def test_filters_pages_and_a_change_that_keeps_ones_place(api, app, start, console, browser):
    console()
    browser.wait_text("Nothing is deployed yet")
    app.deploy(config_map("a"))
    for at in range(60):
        app.create(f"c{at:02}", {"labels": {"team": "ab"[at % 2]}}, suspend=True)
    start()
    browser.wait_text("1 of 61 Ready", "1 to 50 of 61")
    browser.click("Next")
    browser.wait_text("c59", "51 to 61")

    browser.open("")
    browser.find("body").send_keys("/")
    browser.driver.switch_to.active_element.send_keys("c1")
    browser.find("#label").send_keys("team=b")
    browser.wait_text("5 found")
    assert browser.driver.current_url.endswith("?q=c1&label=team%3Db")
    browser.find("#label").send_keys(" in (", Keys.ENTER)
    browser.wait_text("That is no label selector")

    browser.open("")
    browser.run("document.querySelector('tr[id$=c40] a').focus()")
    place = "const e = document.activeElement; return [e.innerText, e.getBoundingClientRect().top]"
    before = browser.run(place)
    app.publish(BAD)
    browser.wait_text("app", "Failed", selector="#urgent")
    after = browser.run(place)
    assert after[0] == before[0] == "c40" and abs(after[1] - before[1]) <= 2


@pytest.fixture
def kubelet(plane, api, tmp_path):
    """A node whose Pods have a log with the planted value."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"logged in with {PLANTED}\n{HOSTILE}\n".encode())

    server, tls = (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    tls.load_cert_chain(*plane.authority.issue(tmp_path / "kubelet"))
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
    }
    api.create(NODE, api.namespace, status=status)
    yield api.namespace
    api.delete(NODE, api.namespace)
    server.shutdown()
    server.server_close()


def every_page(browser):
    """Follow all links but those that lead out of the Component, and give each page's source."""
    cookie = {"Cookie": f"holdfast={browser.driver.get_cookie('holdfast')['value']}"}
    origin, pages, unseen = browser.base.rsplit("/", 2)[0], {}, [browser.base]
    while unseen and len(pages) < 80:
        if (url := unseen.pop()) not in pages:
            answer = urllib3.request("GET", url, headers=cookie)
            assert answer.status < 500, url
            pages[url] = answer.data.decode()
            unseen += (
                origin + html.unescape(p) for p in re.findall(r'<a [^>]*href="(/[^"]*)', pages[url])
            )
    assert not unseen
    return pages


def test_no_page_has_a_secrets_value_and_hostile_text_stays_text(
    api, app, bin_, start, kubelet, console, browser
):
    def objects(value):
        env = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "own", "key": "a"}}}]
        env.append({"name": "B", "valueFrom": {"secretKeyRef": {"name": "outside", "key": "a"}}})
        spec = {"nodeName": kubelet, "containers": [{"name": "a", "image": "a", "env": env}]}
        return [
            manifest(SECRET, "own", stringData={"a": "${VALUE}", "b": f"{PLANTED}-{value}"}),
            config_map("copy", "${VALUE}" + value, {"example.com/note": HOSTILE}),
            config_map("careless", f"{OUTSIDE} {value}"),
            manifest(CLUSTER_ROLE, f"{api.namespace}{HOSTILE}"),
            manifest(POD, "pod", spec=spec),
        ]

    api.create(SERVICE_ACCOUNT, "default"), app.secret("outside", a=OUTSIDE)
    app.secret("values", VALUE=PLANTED), app.secret("gone", VALUE=PLANTED)
    inputs = {"substituteFrom": [{"name": "values"}]}
    app.deploy(*objects("1"), postBuild=inputs, wait=False, templating="Disabled")
    bin_.start(), start()
    app.wait("Ready")
    app.update(*objects("2"))
    app.edit(approvalPolicy="Manual")
    app.publish(*objects("3"))
    app.wait("Pending/AwaitingApproval")
    api.delete(SECRET, "gone")
    app.deploy(
        config_map("bad", HOSTILE) | {"data": {HOSTILE: "1"}}, name="bad", templating="Disabled"
    )
    app.wait("Error", name="bad")
    console(f"--bin-namespace={bin_.home.namespace}")
    browser.open("deleted")
    browser.wait_text("gone")

    home = f"{browser.base}components/{api.namespace}/app"
    pages = every_page(browser)
    for url in (f"{home}/compare?from=1&to=2", f"{browser.base}?q={HOSTILE}&namespace={HOSTILE}"):
        browser.driver.get(url)
        pages[url] = browser.driver.page_source.replace(HOSTILE[2:-1], "")
    kinds = {url.partition("?")[0].rpartition("/")[2] for url in pages}
    assert kinds >= {"plan", "history", "rollback", "compare", "object", "log", "why", "deleted"}
    forms = PLANTED, base64.b64encode(PLANTED.encode()).decode()[:20]
    assert [url for url, page in pages.items() if any(form in page for form in forms)] == []
    diffs = [page for url, page in pages.items() if re.search("/(plan|rollback|compare)", url)]
    assert "careless" in "".join(diffs) and OUTSIDE not in "".join(diffs)
    assert "logged in with" in next(page for url, page in pages.items() if "/log?" in url)

    hostile = [url for url, page in pages.items() if "onerror" in page]
    assert len(hostile) >= 6
    for url in hostile:
        browser.driver.get(url)
        found = "return [window.hit, document.querySelectorAll('img, body script').length]"
        assert browser.run(found) == [None, 0] and "\u202e" not in browser.text(), url


def kubeconfig_of(api, tmp_path, name, rules):
    """That of a user who has these rights in the test's namespace, and none elsewhere."""
    api.create(SERVICE_ACCOUNT, name), api.create(ROLE, name, rules=rules)
    api.create(
        ROLE_BINDING,
        name,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        subjects=[{"kind": "ServiceAccount", "name": name, "namespace": api.namespace}],
    )
    return api.plane.write_kubeconfig(tmp_path / name, token=api.token_of(name))


def test_a_user_who_may_only_look_and_one_who_may_not(api, app, start, console, browser, tmp_path):
    app.secret("values", VALUE=PLANTED)
    app.deploy(config_map("a", "${VALUE}"), postBuild={"substituteFrom": [{"name": "values"}]})
    start()
    app.wait("Ready")
    rule = {
        "apiGroups": ["*"],
        "resources": ["components", "configmaps"],
        "verbs": ["get", "list", "watch"],
    }
    console(kubeconfig=kubeconfig_of(api, tmp_path, "viewer", [rule]))
    assert "Fault" not in browser.wait_text("1 of 1 Ready", " ago")
    pages = "".join(every_page(browser).values())
    assert PLANTED not in pages
    for told in ("You may not patch components", "You may not list Events", "This is withheld"):
        assert told in pages
    browser.open(f"components/{api.namespace}/app/suspend")
    assert not browser.run("return document.querySelector('#decision button:not([type])')")
    browser.run("document.querySelector('#decision').submit()")
    browser.wait_text("You may not do this")
    assert "suspend" not in api.get(COMPONENT, "app")["spec"]

    console(kubeconfig=kubeconfig_of(api, tmp_path, "nobody", []), limited=False)
    browser.wait_text("You may not list Components", "holdfast ui -n")
    browser.open(f"components/{api.namespace}/app")
    browser.wait_text("You may not see this")


def test_it_says_when_the_cluster_or_the_console_is_gone(api, app, proxy, console, browser):
    app.create(suspend=True)
    process = console(kubeconfig=proxy.kubeconfig)
    browser.wait_text("Not seen yet")
    outage = proxy.inject("", status=503)
    proxy.cut_watches()
    browser.wait_text("The cluster does not answer", "Not seen yet")
    outage.lift()
    eventually(lambda: "does not answer" not in browser.text(), "it has recovered")
    process.stop()
    browser.wait_text("The console has stopped", "Not seen yet")
