"""Picking one context out of kubeconfig files, merged by kubectl's rule: the first entry wins."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.objects import Json

FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_DEEPEST = 64


@dataclass(frozen=True)
class Context:
    """One context of a kubeconfig, with its cluster and user entries."""

    name: str
    cluster: Json
    user: Json = field(repr=False)
    namespace: str | None = None
    #: The user's entry, and the file that holds it.
    user_name: str = ""
    user_file: Path = Path()

    def impersonation_headers(self) -> dict[str, str]:
        groups = self.user.get("as-groups") or []
        # A request holds each header once, and dropping a value would act as someone else.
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


def read_context(paths: list[Path], name: str | None, most_values: float = math.inf) -> Context:
    files = {path: _read(path, most_values) for path in paths if path.exists()}
    where = ", ".join(map(str, files or paths))
    if not files:
        raise CredentialsError(f"no kubeconfig at {where}; pass --kubeconfig or set KUBECONFIG")
    name = name or next(filter(None, (f.get("current-context") for f in files.values())), None)
    if not name:
        raise CredentialsError(f"{where}: no current-context is set; pass --context")
    context, file = _find(files, "context", name)
    cluster, _ = _find(files, "cluster", context.get("cluster"))
    if not str(cluster.get("server")).startswith(("https://", "http://")):
        raise CredentialsError(f"{where}: the server of context {name!r} is not an http(s) URL")
    user_name = context.get("user", "")
    user, file = _find(files, "user", user_name) if user_name else ({}, file)
    return Context(name, cluster, user, context.get("namespace"), user_name, file.absolute())


def read_user(path: Path, name: str) -> Json:
    return _find({path: _read(path, math.inf)}, "user", name)[0]


def _find(files: dict[Path, Json], section: str, name: object) -> tuple[Json, Path]:
    for path, document in files.items():
        entries = document.get(f"{section}s")
        for item in entries if isinstance(entries, list) else ():
            if isinstance(item, dict) and item.get("name") == name:
                return _anchored(item.get(section), path.parent), path
    raise CredentialsError(f"{', '.join(map(str, files))}: there is no {section} named {name!r}")


def _read(path: Path, most_values: float) -> Json:
    try:
        raw = path.read_bytes()
        _refuse_excess(raw, path, most_values)
        document = yaml.load(raw, yaml.CSafeLoader) or {}
    except OSError as error:
        raise CredentialsError(f"{path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # The parser's own message quotes the text, which may be a token.
        mark = error.problem_mark if isinstance(error, yaml.MarkedYAMLError) else None
        raise CredentialsError(f"{path}:{mark.line + 1 if mark else 1}: not valid YAML") from None
    if not isinstance(document, dict):
        raise CredentialsError(f"{path}: not a kubeconfig")
    return document


def _refuse_excess(raw: bytes, path: Path, most_values: float) -> None:
    """Refuse a file that is too deep or has too many values.

    It counts on the parser's events, and an alias counts as all that it stands for.
    """
    values = 0.0
    sizes: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    for event in yaml.parse(raw, yaml.CSafeLoader):
        if isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            # YAML reads 1:2:3 as one number in base 60, at a cost that grows with each colon.
            sizes[event.anchor] = 1 + len(event.value) // 1024 + event.value.count(":")
            values += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = math.inf  # an alias inside its own anchor never ends
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > _DEEPEST:
            raise CredentialsError(f"{path}: nested deeper than the limit of {_DEEPEST}")
        if values > most_values:
            raise CredentialsError(f"{path}: more than the limit of {most_values} values")


def _anchored(section: object, folder: Path) -> Json:
    """Drop empty values, and resolve file names against the kubeconfig that holds them."""
    if not isinstance(section, dict):
        return {}
    return {
        name: str(folder.absolute() / str(value)) if name in FILE_FIELDS else value
        for name, value in section.items()
        if value not in (None, "")
    }
