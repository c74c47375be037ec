"""Picking one context out of kubeconfig files, merged by kubectl's rule: the first entry wins."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.objects import Json

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Context:
    name: str
    namespace: str | None
    cluster: Json
    user: Json = field(repr=False)
    user_folder: Path

    @property
    def on_loopback(self) -> bool:
        host = urlsplit(self.cluster["server"]).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    def impersonation_headers(self) -> dict[str, str]:
        groups = self.user.get("as-groups") or []
        # A request holds each header once. Acting as someone else than asked is no option.
        if len(groups) > 1 or self.user.get("as-user-extra"):
            raise CredentialsError(
                f"context {self.name}: as-user-extra and several as-groups are not supported"
            )
        headers = {
            "Impersonate-User": self.user.get("as"),
            "Impersonate-Uid": self.user.get("as-uid"),
            "Impersonate-Group": groups[0] if groups else None,
        }
        return {name: str(value) for name, value in headers.items() if value}


def read_context(paths: list[Path], name: str | None) -> Context:
    files = {path: _read(path) for path in paths if path.exists()}
    where = ", ".join(map(str, files or paths))
    if not files:
        raise CredentialsError(f"no kubeconfig at {where}; pass --kubeconfig or set KUBECONFIG")

    def find(section: str, wanted: object) -> tuple[Json, Path]:
        for path, document in files.items():
            for item in document.get(f"{section}s") or ():
                if isinstance(item, dict) and item.get("name") == wanted:
                    return _anchored(item.get(section), path.parent), path.parent
        raise CredentialsError(f"{where}: there is no {section} named {wanted!r}")

    name = name or next(filter(None, (f.get("current-context") for f in files.values())), None)
    if not name:
        raise CredentialsError(f"{where}: no current-context is set; pass --context")
    context, folder = find("context", name)
    cluster, _ = find("cluster", context.get("cluster"))
    if not str(cluster.get("server")).startswith(("https://", "http://")):
        raise CredentialsError(f"{where}: the server of context {name!r} is not an http(s) URL")
    user, folder = find("user", context["user"]) if context.get("user") else ({}, folder)
    return Context(name, context.get("namespace"), cluster, user, folder)


def _read(path: Path) -> Json:
    try:
        document = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise CredentialsError(f"{path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        raise CredentialsError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML") from None
    if not isinstance(document, dict):
        raise CredentialsError(f"{path}: not a kubeconfig")
    return document


def _anchored(section: object, folder: Path) -> Json:
    """Drop empty values, and resolve file names against the kubeconfig that holds them."""
    if not isinstance(section, dict):
        return {}
    return {
        name: str(folder.absolute() / str(value)) if name in _FILE_FIELDS else value
        for name, value in section.items()
        if value not in (None, "")
    }
