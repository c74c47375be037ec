"""One place in which an object names another."""

import sys
from collections.abc import Iterator, Mapping, Sequence

from holdfast_common.kube.objects import Json, Key
from holdfast_common.references.paths import FieldPath


class Reference:
    """One place where a referrer names a protected object.

    The first of the `namespaces` paths that has a value gives the namespace; without one it is
    `default_namespace`, or else the referrer's own. `when` maps sibling paths to the values that
    they may have, with "" for an unset field. One that is needed `until_gone` still counts while
    its referrer is terminating. Raises ValueError for a path that cannot work.
    """

    def __init__(
        self,
        name: str,
        *,
        namespaces: Sequence[str] = (),
        when: Mapping[str, Sequence[str]] | None = None,
        default_namespace: str = "",
        until_gone: bool = False,
    ) -> None:
        self.default_namespace = default_namespace
        self.until_gone = until_gone
        self.name = FieldPath.parse(name)
        self.namespaces = [FieldPath.parse(namespace) for namespace in namespaces]
        self._when = [(FieldPath.parse(path), set(ok)) for path, ok in (when or {}).items()]
        self.conditions = [path for path, _ in self._when]
        for sibling in (*self.namespaces, *self.conditions):
            if not sibling.shares_lists_with(self.name):
                raise ValueError(f"{sibling.text} passes through a list that {name} does not")

    @property
    def names_a_namespace(self) -> bool:
        return bool(self.namespaces or self.default_namespace)

    def targets(self, referrer: Json, default_namespace: str) -> Iterator[Key]:
        default_namespace = self.default_namespace or default_namespace
        for name, at in self.name.find(referrer):
            if all(path.beside(referrer, at) in ok for path, ok in self._when):
                given = (path.beside(referrer, at) for path in self.namespaces)
                yield Key(sys.intern(next(filter(None, given), default_namespace)), name)
