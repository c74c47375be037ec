"""SOPS's ciphertext inside rendered objects, which is decrypted or refused but never applied."""

import base64
import re
from collections.abc import Iterable, Iterator

import msgspec

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.names import DECRYPT
from holdfast_component_reconciler.api.revision import Rendered
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.render import files
from holdfast_component_reconciler.render.sops.decryption import Decryptor
from holdfast_component_reconciler.render.yaml.documents import NOT_DECRYPTED

_CIPHERTEXT = re.compile(rb"ENC\[AES256_GCM,data:[\w+/=]*,iv:[\w+/=]+,tag:[\w+/=]+,type:\w+\]")
#: The fields whose values may be whole files, and whether those are in base64.
_FILE_FIELDS = {
    "Secret": {"data": True, "stringData": False},
    "ConfigMap": {"data": False, "binaryData": True},
}


def clear(objects: list[Rendered], decryptor: Decryptor | None) -> None:
    """Decrypt, in place, the files that are values of Secrets, and refuse any other ciphertext."""
    for rendered in [obj for obj in objects if _has_ciphertext(obj.body)]:
        body = rendered.body
        subject = f"{rendered.origin}: {body['kind']} {body['metadata'].get('name')}"
        if decryptor and body["kind"] == "Secret":
            for field, key, content in list(_files_in(body)):
                name = f"{subject}, key {key}"
                plain = files.read((decryptor.decrypted({name: content}))[name])
                if plain != content:
                    del body[field][key]
                    encoded = base64.b64encode(plain).decode()
                    body["data"] = (body.get("data") or {}) | {key: encoded}
        if _has_ciphertext(body):
            why = "it is in no whole file that a key opens" if decryptor else NOT_DECRYPTED
            raise ComponentError(
                f"{subject} holds text that is encrypted with SOPS, but {why}; "
                f"to apply it as it is, annotate the object with {DECRYPT}: disabled"
            )


def refuse_in_values(values: Iterable[bytes], objects: list[Rendered]) -> None:
    """Refuse ciphertext in the values, since a template may have encoded it beyond recognition."""
    wanted = any(annotations_of(rendered.body).get(DECRYPT) == "disabled" for rendered in objects)
    if not wanted and any(map(_CIPHERTEXT.search, values)):
        raise ComponentError(
            "the values hold text that is encrypted with SOPS. Only files of the source are "
            "decrypted, with spec.decryption; to pass it on as it is, annotate the object that "
            f"takes it with {DECRYPT}: disabled"
        )


def _has_ciphertext(body: Json) -> bool:
    texts = [msgspec.json.encode(body), *(content for _, _, content in _files_in(body))]
    return any(map(_CIPHERTEXT.search, texts)) and annotations_of(body).get(DECRYPT) != "disabled"


def _files_in(body: Json) -> Iterator[tuple[str, str, bytes]]:
    fields = _FILE_FIELDS.get(body["kind"], {}) if body["apiVersion"] == "v1" else {}
    for field, is_encoded in fields.items():
        for key, value in body[field].items() if isinstance(body.get(field), dict) else ():
            try:
                yield field, key, base64.b64decode(value) if is_encoded else str.encode(value)
            except (ValueError, TypeError):
                continue  # the API server will say what is wrong with it
