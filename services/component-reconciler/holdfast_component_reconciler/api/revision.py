"""A revision: the objects that one set of inputs renders to."""

import functools
import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec

from holdfast_common.kube.objects import Json, annotations_of
from holdfast_component_reconciler.api.bookkeeping import RenderedAs
from holdfast_component_reconciler.api.names import HELM_HOOK
from holdfast_component_reconciler.api.spec import KubeConfig
from holdfast_component_reconciler.redaction.redactor import Redactor

_IN_CRDS = re.compile(r"the output of.*(?<!templates)[ /]crds/(?!templates/)")


class Rendered(msgspec.Struct, frozen=True):
    """One object, and the file that it came from."""

    body: Json
    origin: str


def is_from_crds(origin: str) -> bool:
    """Whether an object comes from the folder `crds/` of a chart or subchart."""
    return bool(_IN_CRDS.match(origin))


class Lookup(msgspec.Struct, frozen=True):
    """A template's call of a function, and the digest of what matters in the answer."""

    call: list[Any]
    digest: str


class Takeover(msgspec.Struct, frozen=True, rename="camel"):
    """What the first revision inherits from a Helm release."""

    helm_revision: int
    #: How many objects the release had.
    size: int
    #: Those that the chart no longer renders, and that are to be pruned.
    leftovers: tuple[Rendered, ...]


class FilesRead(msgspec.Struct, frozen=True, omit_defaults=True):
    """The files and folders of the artifact that a render looked at."""

    #: What spec.path has led to.
    folder: str
    paths: tuple[str, ...]
    digest: str
    #: The digest of the values files from other repositories, if there are any.
    remote: str = ""


class Origin(msgspec.Struct, frozen=True):
    """The artifact and files that were rendered, so that a new artifact may need no render."""

    #: `Artifact.identity` of the one that was rendered.
    artifact: str
    files: FilesRead
    #: The digest of the objects. A hook runs again only if that, or the spec, has changed.
    objects: str


class Content(
    msgspec.Struct, frozen=True, rename="camel", tag="v1", tag_field="format", omit_defaults=True
):
    """What is stored of a revision: its objects, and how they were rendered.

    Later releases must go on reading it, so a new field needs a default.
    """

    #: `Inputs.render_digest`.
    inputs: str
    #: Where it is deployed, which the spec may no longer say.
    namespace: str
    kube_config: KubeConfig | None
    lookups: tuple[Lookup, ...]
    #: Texts to mask in messages, beside the values of the Secrets among the objects.
    secrets: tuple[str, ...]
    objects: tuple[Rendered, ...]
    rendered_as: RenderedAs = RenderedAs()
    #: A chart's hooks for deletion and rollback.
    hooks: tuple[Rendered, ...] = ()
    #: It continues a Helm release.
    from_helm: bool = False
    takeover: Takeover | None = None
    #: What the render has noticed, for the Ready condition.
    warnings: tuple[str, ...] = ()
    origin: Origin | None = None
    #: Earlier revisions' secret values, which live objects may still have.
    retired: tuple[str, ...] = ()
    #: The names of the Secrets with a generated value. None if that was not recorded.
    generated: tuple[str, ...] | None = None

    def secret_values(self) -> set[str]:
        values = Redactor(self.secrets)
        leftovers = self.takeover.leftovers if self.takeover else ()
        for rendered in (*self.objects, *self.hooks, *leftovers):
            values.add_object(rendered.body)
        return values.secrets

    @property
    def has_delete_hooks(self) -> bool:
        return any(
            "-delete" in str(annotations_of(rendered.body).get(HELM_HOOK)).lower()
            for rendered in self.hooks
        )


class Blob(NamedTuple):
    """Compressed JSON, and the SHA-256 of those compressed bytes."""

    digest: str
    data: bytes
    #: The Component's deletion needs it, so its Secrets have a finalizer.
    needed: bool = False


@dataclass(frozen=True)
class Revision:
    """A revision's number and content, and that content in its stored form."""

    number: int
    content: Content = field(repr=False)
    blob: Blob = field(repr=False)
    #: It stands in for a render that was applied but is not in the store, so no hook runs again.
    rebuilt: bool = False

    def masking_also(self, other: "Revision | None") -> "Revision":
        """Return a copy that masks the other revision's secrets too.

        After a rollback, live objects may have the values of any revision that it replaces.
        """
        if other is None:
            return self
        retired = (*self.content.retired, *other.content.secret_values())
        return replace(self, content=msgspec.structs.replace(self.content, retired=retired))

    @functools.cached_property
    def redactor(self) -> Redactor:
        content = self.content
        names = {
            str(name)
            for rendered in (*content.objects, *content.hooks)
            for name in (rendered.body["kind"], rendered.body["metadata"].get("name"))
        }
        return Redactor((*content.secret_values(), *content.retired), names)
