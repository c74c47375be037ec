"""A control plane's keys, certificates and kubeconfigs. As a program, Compose's first step."""

import argparse
import base64
import secrets
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from holdfast_sandbox.certificates import Authority, write_key

_NAME = "holdfast-sandbox"


def write_credentials(
    folder: Path, authority: Authority, token: str, hosts: Sequence[str] = ()
) -> None:
    (folder / "ca.crt").write_bytes(authority.pem)
    authority.issue(folder / "serving", hosts=hosts)
    write_key(folder / "service-account.key")
    (folder / "tokens.csv").touch(mode=0o600)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")


def write_kubeconfig(path: Path, url: str, authority: Authority, token: str) -> Path:
    cluster = {
        "server": url,
        "certificate-authority-data": base64.b64encode(authority.pem).decode(),
    }
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": _NAME,
        "contexts": [{"name": _NAME, "context": {"cluster": _NAME, "user": _NAME}}],
        "clusters": [{"name": _NAME, "cluster": cluster}],
        "users": [{"name": _NAME, "user": {"token": token}}],
    }
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(document))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description="Fill a folder with credentials, once.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--server", required=True, help="the URL in the file kubeconfig")
    parser.add_argument("--host-server", required=True, help="the URL in host.kubeconfig")
    given = parser.parse_args()
    last = given.folder / "host.kubeconfig"
    if last.exists():  # a running API server relies on them
        return
    authority, token = Authority(), secrets.token_urlsafe(24)
    write_credentials(given.folder, authority, token, [urlsplit(given.server).hostname])
    write_kubeconfig(given.folder / "kubeconfig", given.server, authority, token)
    write_kubeconfig(last, given.host_server, authority, token)


if __name__ == "__main__":
    main()
