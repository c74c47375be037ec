"""Reading the Secret in which helm records a release. It is a job for a worker."""

import base64
import zlib

import msgspec

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render.yaml.documents import read_objects, refuse_too_many_values

_LARGEST_RECORD = 64 << 20


class _ChartMetadata(msgspec.Struct, frozen=True):
    name: str = ""
    version: str = ""


class _Chart(msgspec.Struct, frozen=True):
    metadata: _ChartMetadata


class Record(msgspec.Struct, frozen=True):
    """The fields that we need of helm's record of a release."""

    version: int
    chart: _Chart
    manifest: str = ""
    config: Json | None = None


def decode_record(secret: Json, name: str) -> tuple[Record, list[Rendered]]:
    """Decode a record and its objects. No error quotes it, since it holds the release's Secrets."""
    try:
        data = base64.b64decode(base64.b64decode(secret["data"]["release"]))
        if data.startswith(b"\x1f\x8b"):  # old releases were not compressed
            data = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, _LARGEST_RECORD)
        record = msgspec.json.decode(data, type=Record)
        objects = read_objects(record.manifest, name)
    except (KeyError, ValueError, zlib.error, msgspec.MsgspecError, ComponentError):
        raise ComponentError(f"{name} cannot be read, or holds more than 64 MiB") from None
    refuse_too_many_values([record.config, *(rendered.body for rendered in objects)], name)
    return record, objects
