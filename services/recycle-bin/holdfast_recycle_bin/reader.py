"""Finding the recycle bin and reading it, with the rights of whoever asks."""

import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.objects import LEASES, SECRETS, Json, annotations_of, key_of
from holdfast_common.kube.parts import part_of
from holdfast_recycle_bin.checkpoint import MISSED, PERIOD, Gap, read_checkpoint
from holdfast_recycle_bin.deletions import Deletion, Stored, group
from holdfast_recycle_bin.names import BIN, SHARE
from holdfast_recycle_bin.records import Chunk, Damaged, decode_batch

#: No replica renews the checkpoint, so this gap has not ended.
STOPPED = "Stopped"
_SECRETS_PER_PAGE = 100


@dataclass
class Contents:
    """What a recycle bin holds, and what it lacks."""

    namespace: str
    has_checkpoint: bool = False
    deletions: list[Deletion] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    #: For each Secret that cannot be read: its share, and what is wrong.
    damage: list[tuple[str, str]] = field(default_factory=list)


async def find_bins(client: Client) -> list[str]:
    """List the namespaces that have a checkpoint. Raises KubeError."""
    leases = client.items(LEASES, Selection(labels=BIN, metadata_only=True))
    return sorted({key_of(lease).namespace async for lease in leases})


async def read_gaps(client: Client, namespace: str) -> list[Gap] | None:
    """Read the gaps, also the open ones, or None if there is no checkpoint. Raises KubeError."""
    gaps, now = list[Gap](), time.time()
    listed = client.items(LEASES, Selection(namespace, BIN, metadata_only=True))
    for lease in (leases := [lease async for lease in listed]):
        if checkpoint := read_checkpoint(lease):
            gaps += checkpoint.gaps
            gaps += (Gap(MISSED, since, now, (name,)) for name, since in checkpoint.behind.items())
            if now - checkpoint.at > 3 * PERIOD:
                gaps.append(Gap(STOPPED, checkpoint.at, now))
    return gaps if leases else None


async def read_bin(client: Client, namespace: str) -> Contents:
    """Read all records. A damaged Secret costs only its own. Raises KubeError."""
    parts, shares = defaultdict[str, dict[str, bytes]](dict), dict[str, str]()
    async for secret in client.items(
        SECRETS, Selection(namespace, BIN, page_size=_SECRETS_PER_PAGE)
    ):
        stem, _, number = key_of(secret).name.rpartition(".")
        parts[stem][number], shares[stem] = part_of(secret), annotations_of(secret).get(SHARE, "")
    contents, stored = Contents(namespace), list[Stored]()
    for stem, numbered in parts.items():
        present = itertools.takewhile(numbered.__contains__, map(str, itertools.count()))
        try:
            data = b"".join(numbered[number] for number in present)
            for chunk in decode_batch(data) if "0" in numbered else ():
                stored += _entries(chunk)
        except Damaged as error:
            contents.damage.append(
                (shares[stem], f"Secret {namespace}/{stem}.0 is damaged: {error}")
            )
    contents.deletions = group(stored)
    gaps = await read_gaps(client, namespace)
    contents.has_checkpoint, contents.gaps = gaps is not None, gaps or []
    return contents


def _entries(chunk: Chunk) -> Iterator[Stored]:
    objects = functools.cache(chunk.read_objects)

    def load(at: int) -> Json | None:
        if at >= len(objects()):
            raise Damaged("it has fewer objects than records")
        return objects()[at]

    for at, record in enumerate(chunk.read_records()):
        yield Stored(record, functools.partial(load, at))
