"""The entries of one resource, with indexes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, KeysView
from typing import Any, Generic, TypeVar

from holdfast_common.kube.objects import Entry, Fields, Key

Term = TypeVar("Term", bound=Hashable)


class Index(Generic[Term, Fields]):
    """Finds entries by the terms that a function derives from each."""

    def __init__(self, terms_of: Callable[[Entry[Fields]], Iterable[Term]]) -> None:
        self._terms_of = terms_of
        #: Most terms have one entry, for which a dict would take four times its memory.
        self._entries: dict[Term, Entry[Fields] | dict[Key, Entry[Fields]]] = {}

    def find(self, term: Term) -> list[Entry[Fields]]:
        return list(self.scan(term))

    def scan(self, term: Term) -> Collection[Entry[Fields]]:
        """Return the term's entries without a copy. They are good only until the next `await`."""
        if (found := self._entries.get(term)) is None:
            return ()
        return found.values() if isinstance(found, dict) else (found,)

    def terms(self) -> KeysView[Term]:
        return self._entries.keys()

    def update(self, old: Entry[Fields] | None, new: Entry[Fields] | None) -> None:
        if old is not None:
            for term in set(self._terms_of(old)):
                if isinstance(found := self._entries[term], dict) and len(found) > 1:
                    del found[old.key]
                else:
                    del self._entries[term]
        if new is not None:
            for term in self._terms_of(new):
                if isinstance(found := self._entries.setdefault(term, new), dict):
                    found[new.key] = new
                elif found is not new:
                    self._entries[term] = {found.key: found, new.key: new}


class Cache(Generic[Fields]):
    """Entries by key, with indexes that are kept up to date."""

    def __init__(self) -> None:
        self._entries: dict[Key, Entry[Fields]] = {}
        self._indexes: list[Index[Any, Fields]] = []

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry[Fields]]:
        return iter(self._entries.values())

    def get(self, key: Key) -> Entry[Fields] | None:
        return self._entries.get(key)

    def keys(self) -> KeysView[Key]:
        return self._entries.keys()

    def add_index(self, terms_of: Callable[[Entry[Fields]], Iterable[Term]]) -> Index[Term, Fields]:
        index = Index(terms_of)
        for entry in self:
            index.update(None, entry)
        self._indexes.append(index)
        return index

    def put(self, key: Key, new: Entry[Fields] | None) -> Entry[Fields] | None:
        """Store `new`, or remove the key if it is None. Returns what was there."""
        old = self._entries.pop(key, None)
        if new is not None:
            self._entries[new.key] = new
        for index in self._indexes:
            index.update(old, new)
        return old
