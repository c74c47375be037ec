"""The recycle bin's records and gaps, read from its Secrets and its Lease."""

import base64
import json
import zlib

import msgspec

from tests.chaos.history import HOME, annotations
from tests.support.api import LEASE, SECRET, Api


def recorded_objects(plane, share=None):
    """By UID, the objects as they were when they went. No batch of the workload needs two parts."""
    found = {}
    for secret in Api(plane, HOME).list(SECRET):
        if share not in (None, annotations(secret)["holdfast.dev/share"]):
            continue
        for chunk in msgspec.msgpack.decode(base64.b64decode(secret["data"]["content"]))["chunks"]:
            lists = (json.loads(zlib.decompress(chunk[each])) for each in ("records", "objects"))
            pairs = zip(*lists, strict=True)
            found |= {record["uid"]: obj for record, obj in pairs if record["event"] == "Deleted"}
    return found


def missed(plane):
    """The gaps in which the bin says that it may have missed deletions."""
    texts = (
        annotations(each).get("holdfast.dev/checkpoint") for each in Api(plane, HOME).list(LEASE)
    )
    gaps = (gap for text in filter(None, texts) for gap in json.loads(text).get("gaps", ()))
    return [gap for gap in gaps if gap["reason"] == "Missed"]
