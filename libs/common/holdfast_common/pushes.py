"""How notifier tells component-reconciler that a repository has had a push.

It writes the time into one ConfigMap beside its Lease, which every shard watches. So a push costs
one write, however many Components use the repository, and notifier needs no right to change them.
"""

import hashlib
import re

PUSHES = "holdfast-pushes"
#: Stands for the namespace in a key, if the push is for all of them.
EVERYWHERE = ""
_URL = re.compile(r"(?:\w+://(?:[^/@]*@)?([^/]*?)(?::\d+)?/|(?:[^/@]*@)?([^/:]+):(?!\d+/))(.*)")


def repository_of(url: str) -> str:
    """Return `host/path`, which is the same for all of a repository's addresses, or ""."""
    if not (found := _URL.fullmatch(url[:2000])):
        return ""
    path = found[3].strip("/").removesuffix(".git")
    return f"{found[1] or found[2]}/{path}".lower() if path else ""


def repository_in(kind: str, url: str, chart: str = "") -> str:
    """Return the repository of a source of the kind git, oci or helm, if a push can name it."""
    if kind == "helm":
        return repository_of(f"{url.rstrip('/')}/{chart}") if url.startswith("oci://") else ""
    return repository_of(url)


def key_of_push(namespace: str, repository: str) -> str:
    return hashlib.sha256(f"{namespace} {repository}".encode()).hexdigest()[:24]
