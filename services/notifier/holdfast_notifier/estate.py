"""The watches of Components, sets and drift, which messages, statuses and pushes all read."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from holdfast_common import Iteration, Key
from holdfast_common.kube.cache import Cache
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import EVENTS, Entry, Json
from holdfast_notifier.subjects import Fact, Subject, component_of, set_of, short_digest

_SET = "set/"


class _Drift(NamedTuple):
    component: Key
    fact: Fact


def _drift_of(event: Json) -> _Drift:
    key = short_digest(event["metadata"]["uid"], event.get("count"))
    fact = Fact(
        key, event.get("message", "")[:1000], at=event.get("lastTimestamp") or "", command=("tree",)
    )
    # An Event counts only for its own namespace, whatever it says that it is about.
    return _Drift(
        Key(event["metadata"]["namespace"], event["involvedObject"].get("name", "")), fact
    )


def is_set(key: Key) -> bool:
    return key.name.startswith(_SET)


def set_key(namespace: str, name: str) -> Key:
    return Key(namespace, _SET + name)


class Estate:
    """All subjects. A set's key has `set/` before its name."""

    def __init__(self, iteration: Iteration) -> None:
        self.informers: list[Informer[Any]] = []
        #: Each is called with the key of a subject that has changed or gone.
        self.on_change: list[Callable[[Key], None]] = []
        self.components = self._watch(iteration, "components", component_of, lambda key: key)
        self.sets = self._watch(iteration, "componentsets", set_of, lambda key: set_key(*key))
        self._members = self.components.add_index(
            lambda entry: [Key(entry.key.namespace, entry.fields.set)] * bool(entry.fields.set)
        )
        self._users = [
            cache.add_index(lambda entry: [path_of(r) for r in entry.fields.repositories])
            for cache in (self.components, self.sets)
        ]
        selector = "reason=DriftCorrected,involvedObject.kind=Component"
        self.drifts = iteration.watch(EVENTS, _drift_of, fields=selector, best_effort=True)
        self._drift_of = self.drifts.cache.add_index(lambda entry: [entry.fields.component])
        self.drifts.on_change.append(
            lambda _, new: self._tell(new.fields.component) if new else None
        )

    def _watch(
        self,
        iteration: Iteration,
        plural: str,
        read: Callable[[Json], Subject],
        key_of: Callable[[Key], Key],
    ) -> Cache[Subject]:
        def changed(old: Entry[Subject] | None, new: Entry[Subject] | None) -> None:
            if (entry := new or old) and (old and old.fields) != (new and new.fields):
                self._tell(key_of(entry.key))

        if plural not in iteration.resources:
            return Cache()
        informer = iteration.watch(iteration.resources[plural], read, page_size=50)
        informer.on_change.append(changed)
        self.informers.append(informer)
        return informer.cache

    def _tell(self, key: Key) -> None:
        for listener in self.on_change:
            listener(key)

    def get(self, key: Key) -> Subject | None:
        bare = key._replace(name=key.name.removeprefix(_SET))
        entry = (self.sets if is_set(key) else self.components).get(bare)
        return entry.fields if entry else None

    def keys(self) -> Iterator[Key]:
        yield from self.components.keys()
        yield from (set_key(*entry.key) for entry in self.sets)

    def members_of(self, key: Key) -> list[Subject]:
        found = self._members.scan(key._replace(name=key.name.removeprefix(_SET)))
        return [entry.fields for entry in found]

    def drift_of(self, key: Key) -> Fact | None:
        facts = (entry.fields.fact for entry in self._drift_of.scan(key))
        return max(facts, key=lambda fact: fact.at, default=None)

    def repositories_like(self, pushed: str, namespace: str) -> set[str]:
        """Find the polled repositories with the path of this one, in a namespace or in any."""
        return {
            repository
            for index in self._users
            for entry in index.scan(path_of(pushed))
            if namespace in ("", entry.key.namespace)
            for repository in entry.fields.repositories
            if path_of(repository) == path_of(pushed)
        }


def path_of(repository: str) -> str:
    return repository.partition("/")[2]
