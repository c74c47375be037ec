"""New Components as their watch has shown them, which saves their first reconcile a read."""

from typing import Any

from holdfast_common.kube import codec
from holdfast_common.kube.informer import Informer
from holdfast_common.kube.objects import Entry, Json, Key, key_of

#: The most bytes to keep. The Components that do not fit are read.
_CAPACITY = 8 << 20


class Arrivals:
    """Copies of the Components that have neither a status nor a finalizer.

    An outdated copy does no harm: nothing is deployed before the finalizer is written, and that
    write is guarded by the copy's resourceVersion.
    """

    def __init__(self, components: Informer[Any]) -> None:
        self._copies: dict[Key, bytes] = {}
        self._size = 0
        components.on_object.append(self._keep)
        components.on_change.append(self._changed)

    def take(self, key: Key) -> Json | None:
        """Return a Component's copy, at most once."""
        return codec.decode(copy) if (copy := self._drop(key)) else None

    def _keep(self, obj: Json) -> None:
        key, status = key_of(obj), obj.get("status") or {}
        self._drop(key)
        is_new = not (obj["metadata"].get("finalizers") or status.get("state"))
        if not is_new or self._size > _CAPACITY:
            return
        if not codec.is_too_deep(obj):  # the watch may have cut it short
            self._copies[key] = copy = codec.encode(obj)
            self._size += len(copy)

    def _changed(self, old: Entry[Any] | None, new: Entry[Any] | None) -> None:
        if old and not new:
            self._drop(old.key)

    def _drop(self, key: Key) -> bytes:
        self._size -= len(copy := self._copies.pop(key, b""))
        return copy
