"""A server in the place of a chat or a forge, Notifiers that send to it, and pushes."""

import hashlib
import hmac
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

from tests.support.api import SECRET, Kind
from tests.support.waiting import eventually

NOTIFIER = Kind("holdfast.dev/v1alpha1", "notifiers", "Notifier")
TOKEN = "a-receivers-token"
QUICK = {"quietPeriod": "100ms", "clusterName": "here"}


class Posted(NamedTuple):
    path: str
    headers: dict
    raw: bytes
    at: float

    @property
    def body(self):
        return json.loads(self.raw)


class Inbox(ThreadingHTTPServer):
    def __init__(self):
        #: The requests that it has taken, and all that it has seen.
        self.taken, self.seen = [], []
        #: The status and headers to answer with, while this is set.
        self.refusal = None
        #: It answers 404 to a path that has this text.
        self.unknown = None
        #: It answers only while this is set.
        self.awake = threading.Event()
        self.awake.set()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        pass

    def close(self):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def events(self):
        """Of a generic webhook: each event with the name that it is about."""
        return [(e["event"], e["name"]) for posted in self.taken for e in posted.body["events"]]

    def wait_events(self, *expected):
        report = [expected]

        def reached():
            report[1:] = self.events()
            return len(report) > len(expected)

        eventually(reached, report)
        assert self.events() == list(expected)
        return self.taken[-1].body


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        inbox, raw = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status, headers = inbox.refusal or (200, {})
        status = 404 if inbox.unknown and inbox.unknown in self.path else status
        inbox.seen.append(posted := Posted(self.path, dict(self.headers), raw, time.time()))
        inbox.awake.wait(120)
        inbox.taken += [posted] * (status == 200)
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def add_notifier(api, address, type="Webhook", name="chat", token=None, **spec):
    api.create(SECRET, name, stringData={"address": address, **({"token": token} if token else {})})
    return api.create(NOTIFIER, name, {"type": type, "secretRef": {"name": name}, **spec})


def wait_notifier(api, reason, mentioning="", name="chat", **fields):
    seen = {}

    def reached():
        seen["status"] = status = api.get(NOTIFIER, name).get("status", {})
        ready = status.get("conditions", [{}])[0]
        is_so = ready.get("reason") == reason and mentioning in ready["message"]
        return is_so and fields.items() <= status.items() and status

    return eventually(reached, [reason, mentioning, fields, seen])


def add_receiver(api, name="pushes"):
    labels = {"holdfast.dev/receiver": "true"}
    api.create(SECRET, name, metadata={"labels": labels}, stringData={"token": f"{TOKEN}\n"})
    return f"/push/{api.namespace}/{name}"


def signature_of(body, token=TOKEN):
    return hmac.new(token.encode(), body, hashlib.sha256).hexdigest()


def push(service, path, url, token=TOKEN, body=None):
    """As GitHub does. Returns the status and the text of the answer."""
    body = body or json.dumps({"repository": {"clone_url": url}}).encode()
    headers = {"X-Hub-Signature-256": f"sha256={signature_of(body, token)}"}
    address = f"http://127.0.0.1:{service.port('receiver')}{path}"
    answer = urllib3.request("POST", address, body=body, headers=headers, retries=False)
    return answer.status, answer.data.decode()
