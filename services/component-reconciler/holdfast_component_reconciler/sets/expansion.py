"""From a template and its generators' results to a set's members, as pure functions."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from holdfast_common import Key
from holdfast_common.config.fields import DNS_NAME
from holdfast_common.config.selector import LABEL_NAME, LABEL_VALUE
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.membership import spec_digest
from holdfast_component_reconciler.api.names import API_VERSION, CONTROLS, SET
from holdfast_component_reconciler.api.remotes import GitSpec, OciSpec, PolledReference
from holdfast_component_reconciler.api.sets import Template, Wave
from holdfast_component_reconciler.api.spec import read_component
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.inputs.checks import check_component
from holdfast_component_reconciler.sets.variables import substituted

MOST_MEMBERS = 10_000
MOST_SOURCES = 100
_LARGEST_EXPANSION = 64 << 20

Variables = dict[str, str]
#: What one generator has given.
Rows = tuple[Variables, ...]


class Content(msgspec.Struct, frozen=True, rename="camel", tag="v1", tag_field="format"):
    """All that a revision's members are made from. It is stored, so a new field needs a default."""

    template: Template
    rows: tuple[Rows, ...]
    #: What each source offered, by `source_key`. Only a preview leaves a source without a pin.
    pins: dict[str, Artifact] = msgspec.field(default_factory=dict)
    #: The place among the rows of each generator `folders`, whose rows come with the commit.
    folders: tuple[int, ...] = ()

    @property
    def digest(self) -> str:
        return digest_of(self)

    @property
    def source_revision(self) -> str:
        revisions = list(dict.fromkeys(pin.revision for pin in self.pins.values()))
        more = f" and {len(revisions) - 1} more" if len(revisions) > 1 else ""
        return revisions[0] + more if revisions else "no source"


class Member(NamedTuple):
    """A member as a revision has it."""

    variables: Variables
    #: The digests of its manifest, and of the spec in that.
    digest: str
    spec_digest: str
    #: The names in its spec.dependencies.
    needs: tuple[str, ...] = ()


def source_key(source: PolledReference) -> str:
    return digest_of([source.spec.FIELD, source.spec])[:16]


def combinations(rows: Sequence[Rows]) -> Iterator[Variables]:
    """Yield the variables of each member: the product of the generators' rows."""
    if (count := math.prod(map(len, rows))) > MOST_MEMBERS:
        raise ComponentError(f"it has {count} members, more than the limit of {MOST_MEMBERS}")
    given = Counter(name for listed in rows for name in {name for row in listed for name in row})
    if twice := sorted(name for name, times in given.items() if times > 1):
        raise ComponentError(f"two generators give the variable {join_truncated(twice)}")
    for parts in itertools.product(*rows):
        yield {name: value for part in parts for name, value in part.items()}


def manifest_of(key: Key, content: Content, variables: Variables) -> Json:
    """Make one member of the set `key`, with its sources pinned. Raises ComponentError."""
    metadata = content.template.metadata
    given = {"name": metadata.name, "labels": metadata.labels, "annotations": metadata.annotations}
    made = substituted({"metadata": given, "spec": content.template.spec}, variables, "template")
    made["metadata"]["namespace"] = key.namespace
    made["metadata"]["labels"][SET] = key.name
    if made["spec"].get("deletePolicy") == "Delete":  # the default must not undo an Orphan by hand
        del made["spec"]["deletePolicy"]
    if not made["metadata"]["annotations"]:
        del made["metadata"]["annotations"]
    for given_source, source in _sources_in(made):
        if pin := content.pins.get(source_key(source)):
            _pin(given_source, source, pin)
    return {"apiVersion": API_VERSION, "kind": "Component", **made}


def _sources_in(manifest: Json) -> list[tuple[Json, PolledReference]]:
    """List a member's sources, each as it is written and as it is read."""
    component, spec = read_component(manifest), manifest["spec"]
    if not isinstance(source := component.source, PolledReference):
        raise ComponentError(
            "template.spec.sourceRef must be git, helm or oci, since a set has to pin its members "
            "to a commit, version or digest"
        )
    files = [file["git"] for file in spec.get("valuesFiles", ()) if file.get("git")]
    written = spec["sourceRef"][source.spec.FIELD], *files
    return list(zip(written, (source, *component.values_sources), strict=True))


def _pin(written: Json, source: PolledReference, pin: Artifact) -> None:
    for choice in source.spec.CHOICES:
        written.pop(choice, None)
    if isinstance(source.spec, GitSpec):
        written["commit"] = pin.digest.partition(":")[2]
    elif isinstance(source.spec, OciSpec):
        written["digest"] = pin.digest
    else:
        written["version"] = pin.revision
        if not source.spec.repository.startswith("oci://"):
            written["digest"] = pin.digest


def pinned_to(component: Json, artifact: Artifact) -> None:
    """Pin a live Component's sources to the artifact that it has."""
    values = (Artifact("", r.rpartition("@")[2], r) for r in artifact.values_revisions or ())
    for (written, source), pin in zip(_sources_in(component), (artifact, *values), strict=False):
        _pin(written, source, pin)


def checked_sources(key: Key, content: Content) -> dict[str, PolledReference]:
    """Check every member, and return their sources by `source_key`. Raises ComponentError."""
    _check_template(content)
    sources, names, size = dict[str, PolledReference](), dict[str, Variables](), 0
    for variables in combinations(content.rows):
        try:
            manifest = manifest_of(key, content, variables)
            _check_member(manifest, content.template)
        except ComponentError as error:
            raise ComponentError(f"the member for {_in_words(variables)}: {error}") from None
        if (
            other := names.setdefault(name := manifest["metadata"]["name"], variables)
        ) is not variables:
            raise ComponentError(
                f"the members for {_in_words(other)} and for {_in_words(variables)} are both named "
                f"{name}; put a variable that differs into template.metadata.name"
            )
        sources |= {source_key(source): source for _, source in _sources_in(manifest)}
        if len(sources) > MOST_SOURCES:
            raise ComponentError(f"its members have more than the limit of {MOST_SOURCES} sources")
        if (size := size + len(msgspec.json.encode(manifest))) > _LARGEST_EXPANSION:
            raise ComponentError("its members' manifests pass the limit of 64 MiB together")
    return sources


def _check_template(content: Content) -> None:
    metadata, spec = content.template.metadata, content.template.spec
    if "suspend" in spec:
        raise ComponentError("template.spec.suspend would stop every wave; use spec.suspend")
    reserved = [name for name in metadata.labels if name == SET or name.startswith(f"{SET}-")]
    if reserved := reserved + [name for name in metadata.annotations if name in CONTROLS]:
        raise ComponentError(f"template.metadata may not have {reserved[0]}")
    for name in (*metadata.labels, *metadata.annotations):
        if not re.fullmatch(LABEL_NAME, name):
            raise ComponentError(f"template.metadata has {name[:100]!r}, which is no valid key")


def _check_member(manifest: Json, template: Template) -> None:
    metadata = manifest["metadata"]
    if len(name := metadata["name"]) > 253 or not re.fullmatch(DNS_NAME, name):
        raise ComponentError(
            f"{name[:300]!r} is no valid name, which has lower-case letters, digits, - and ."
        )
    for label, value in metadata["labels"].items():
        if not re.fullmatch(LABEL_VALUE, value):
            raise ComponentError(f"{value[:100]!r} is no valid value for the label {label}")
    # The admission policy sees only the template, and takes an account in it for a limit.
    if template.spec.get("serviceAccountName") and not manifest["spec"]["serviceAccountName"]:
        raise ComponentError("its serviceAccountName is empty")
    check_component(manifest)
    read_component(manifest).refuse_unknown_fields()


def _in_words(variables: Variables) -> str:
    own = (item for item in variables.items() if not item[0].startswith("labels."))
    return join_truncated(f"{name}={value[:100]!r}" for name, value in own) or "no variable"


@dataclass(frozen=True)
class Expansion:
    """A revision's members, by name. Their manifests are made again when they are needed."""

    key: Key
    content: Content
    members: dict[str, Member]

    @classmethod
    def of(cls, key: Key, content: Content) -> "Expansion":
        made = (_member(key, content, variables) for variables in combinations(content.rows))
        return cls(key, content, dict(sorted(made, key=lambda pair: pair[0])))

    def manifest(self, member: Member) -> Json:
        return manifest_of(self.key, self.content, member.variables)

    def as_member(self, name: str, latest: "Expansion") -> Member | None:
        """Return the member of this name, or make one that the latest revision has added.

        There is none if its folder or source is not of this revision, or the template does not fit.
        """
        if name in self.members:
            return self.members[name]
        content, variables = self.content, latest.members[name].variables
        # Admission has checked the row's author only against the template that came with it.
        if _rights_in(content.template) != _rights_in(latest.content.template):
            return None
        for at in content.folders:
            if not any(row.items() <= variables.items() for row in content.rows[at]):
                return None
        alone = Content(content.template, ((variables,),))
        try:
            is_pinned = checked_sources(self.key, alone).keys() <= content.pins.keys()
        except ComponentError:
            return None
        made, member = _member(self.key, content, variables)
        return member if is_pinned and made == name else None

    def only_adds_or_removes(self, earlier: "Expansion") -> bool:
        """Tell whether it has the template, pins and members of `earlier`, but for who is in it."""
        ours, theirs = self.content, earlier.content
        common_pins = ours.pins.keys() & theirs.pins.keys()
        return (
            ours.template == theirs.template
            and bool(common_pins)
            and all(ours.pins[source].same_as(theirs.pins[source]) for source in common_pins)
            and all(
                member.digest == earlier.members[name].digest
                for name, member in self.members.items()
                if name in earlier.members
            )
        )


def _rights_in(template: Template) -> list[object]:
    """List the fields that say as whom a member deploys, and which Secrets it reads."""
    spec = template.spec
    sources = [
        *spec["sourceRef"].values(),
        *(f.get("git") or {} for f in spec.get("valuesFiles", ())),
    ]
    return [
        *map(spec.get, ("serviceAccountName", "kubeConfig", "valuesFrom", "decryption")),
        (spec.get("postBuild") or {}).get("substituteFrom"),
        [source for source in sources if source and "secretRef" in source],
    ]


def _member(key: Key, content: Content, variables: Variables) -> tuple[str, Member]:
    manifest = manifest_of(key, content, variables)
    needs = tuple(other["name"] for other in manifest["spec"].get("dependencies", ()))
    digests = digest_of(manifest)[:32], spec_digest(manifest["spec"])
    return manifest["metadata"]["name"], Member(variables, *digests, needs)


def places_in(waves: Sequence[Wave], expansion: Expansion) -> dict[str, int]:
    """Give each member the index of the first wave that it matches. The last one matches all."""
    known = {name for rows in expansion.content.rows for row in rows for name in row}
    for at, wave in enumerate(waves):
        unknown = [name for name in wave.match if name not in known]
        if expansion.members and unknown:
            raise ComponentError(
                f"spec.waves[{at}].match: no member has the variable {unknown[0][:100]}; "
                f"they have {join_truncated(sorted(known))}"
            )
    return {
        name: next(at for at, wave in enumerate(waves) if wave.takes(member.variables))
        for name, member in expansion.members.items()
    }
