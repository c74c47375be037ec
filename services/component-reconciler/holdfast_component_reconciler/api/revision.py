"""A revision: the objects that one set of inputs renders to."""

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.redaction import Redactor
from holdfast_component_reconciler.api.spec import KubeConfig


class Rendered(msgspec.Struct, frozen=True):
    """One object, and the file that it came from."""

    body: Json
    origin: str


class Lookup(msgspec.Struct, frozen=True):
    """A template's call of a function, and the digest of what matters in the answer."""

    call: list[Any]
    digest: str


class Content(msgspec.Struct, frozen=True, rename="camel", tag="v1", tag_field="format"):
    """What is stored. Later releases must go on reading it, so a new field needs a default."""

    #: `Inputs.render_digest`.
    inputs: str
    #: Where it is deployed, which the spec may no longer say.
    namespace: str
    kube_config: KubeConfig | None
    lookups: tuple[Lookup, ...]
    #: Texts to mask in messages, beside the values of the Secrets among the objects.
    secrets: tuple[str, ...]
    objects: tuple[Rendered, ...]


class Blob(NamedTuple):
    """Compressed JSON, and the SHA-256 of those compressed bytes."""

    digest: str
    data: bytes


@dataclass(frozen=True)
class Revision:
    number: int
    content: Content = field(repr=False)
    blob: Blob = field(repr=False)
    #: It stands in for a render that was applied but is not in the store, so no hook runs again.
    rebuilt: bool = False

    @functools.cached_property
    def redactor(self) -> Redactor:
        redactor = Redactor(self.content.secrets)
        for each in self.content.objects:
            redactor.add_object(each.body)
        return redactor
