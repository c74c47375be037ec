"""Which batches go when the bin is full, as a pure function.

Each namespace has a *share* of the bin, and so has each cluster-scoped kind. The largest gives way,
so a flood of deletions costs its own records.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from holdfast_common.kube.objects import NAMESPACES, Key, Resource

#: A word of a name that has a digit or no vowel, as numbers, hashes and `generateName` give.
_GENERATED = re.compile(r"\b(?:\w*\d\w*|[^\Waeiouy]{5,})\b")


class StoredBatch(NamedTuple):
    written_at: float
    stem: str
    share: str
    size: int


def share_of(resource: Resource, key: Key) -> str:
    """Return a namespace's name, or a slash and the name of a cluster-scoped resource."""
    if resource.qualified_name == NAMESPACES.qualified_name:
        return key.name
    return key.namespace or f"/{resource.qualified_name}"


def family_of(share: str) -> str:
    """Give `ci-81` and `ci-82` one name, since a flood may come from many small namespaces."""
    return _GENERATED.sub("*", share)


def to_evict(batches: Iterable[StoredBatch], limit: int) -> Iterator[StoredBatch]:
    """Yield the oldest batch of the largest share of the largest family, until the rest fits."""
    queues = defaultdict[str, deque[StoredBatch]](deque)
    shares, families = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for batch in sorted(batches):
        family = family_of(batch.share)
        queues[batch.share].append(batch)
        shares[family][batch.share] += batch.size
        families[family] += batch.size
    while families.total() > limit:
        ((family, _),) = families.most_common(1)
        ((share, _),) = shares[family].most_common(1)
        yield (batch := queues[share].popleft())
        shares[family][share] -= batch.size
        families[family] -= batch.size
