"""notifier's chapter."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from operator import methodcaller

from holdfast_cli.demo.stage import Stage
from holdfast_component_reconciler.facade import API_VERSION


def tell(stage: Stage) -> None:
    stage.chapter("notifier: one message for a failure, and one for the recovery", "news")
    titles: list[str] = []

    class Chat(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            titles.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"])
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Chat) as chat:
        threading.Thread(target=chat.serve_forever, daemon=True).start()
        stage.step("The demo stands in for a chat, and a Notifier has its address.")
        address = f"--from-literal=address=http://127.0.0.1:{chat.server_port}"
        stage.run("create", "secret", "generic", "chat", address)
        header = {
            "apiVersion": "holdfast.dev/v1alpha1",
            "kind": "Notifier",
            "metadata": {"name": "chat"},
        }
        stage.apply(header | {"spec": {"type": "Webhook", "secretRef": {"name": "chat"}}})

        stage.step("Deploy a file that is no YAML, and then mend it.")
        header = {"apiVersion": API_VERSION, "metadata": {"name": "paper"}}
        stage.apply(
            header | {"kind": "Component", "spec": {"sourceRef": {"blueprint": {"name": "paper"}}}}
        )
        mended = "{apiVersion: v1, kind: ConfigMap, metadata: {name: paper}}"
        for text, told in (("a: [", "has failed"), (mended, "has recovered")):
            stage.apply(header | {"kind": "Blueprint", "spec": {"files": {"a.yaml": text}}})
            expected = f"Component news/paper {told}"
            stage.expect(
                "the chat", lambda: "".join(titles[-1:]), methodcaller("startswith", expected)
            )
        chat.shutdown()
