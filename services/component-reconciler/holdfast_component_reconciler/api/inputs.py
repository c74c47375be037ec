"""All that a revision is made from."""

from dataclasses import dataclass, field

from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.api.artifact import Artifact, ResolvedArtifact
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.remotes import GitSpec, PolledReference
from holdfast_component_reconciler.api.result import Result
from holdfast_component_reconciler.api.spec import Component, Kustomize


@dataclass(frozen=True, repr=False)
class References:
    """What a Component's Secrets and ConfigMaps contribute, merged with its own spec."""

    values: Json
    variables: dict[str, str]
    decryption_keys: dict[str, bytes] | None
    #: The values and variables that came from Secrets, for masking.
    secrets: frozenset[str]
    # The digest of the Component and of the parts of Secrets and ConfigMaps that it uses.
    digest: str
    #: The same without the annotations, and equal again after a suspend and resume.
    intent: str
    #: The intent as release bab189d stored it in the history, with the annotations.
    released_intent: str = ""
    #: The entries of spec.valuesFiles that are in other repositories, once they are fetched.
    remote_files: tuple[bytes | None, ...] = ()
    #: A preview could not read some variables, and leaves those that are unset as they are.
    lacks_variables: bool = False

    @property
    def remote_digest(self) -> str:
        return digest_of(self.remote_files) if self.remote_files else ""

    def has_intent(self, stored: str) -> bool:
        """Tell whether a history entry with this `inputsDigest` was made from these references."""
        return bool(stored) and stored in (self.intent, self.released_intent)

    def digest_with(self, artifact: Artifact) -> str:
        """Compute `status.processingDigest`. Each change to it counts a revision."""
        return digest_of([self.digest, artifact.identity])


@dataclass(frozen=True)
class Inputs:
    """A Component's references and its source's artifact, as one reconcile has read them."""

    references: References
    resolved: ResolvedArtifact = field(repr=False)
    #: The artifact is the sticky pin, so the source was not asked.
    pinned: bool = False
    #: The source failed like this, so the artifact is that of the running or held revision.
    outage: Result | None = None
    #: Why the artifact is not the one that the source offers, although nothing is wrong.
    note: str = ""

    @property
    def artifact(self) -> Artifact:
        return self.resolved.artifact

    @property
    def digest(self) -> str:
        return self.references.digest_with(self.artifact)

    def render_digest(self, component: Component) -> str:
        """Hash only what a render reads. While this stays the same, the stored objects are used."""
        spec, references = component.spec, self.references
        # Stored revisions have this digest. Another would render each anew, with new passwords.
        switches: Json = {"templating": False} if spec.templating == "Disabled" else {}
        source, artifact = component.source, self.artifact.identity
        if isinstance(source, PolledReference):
            switches = {"templating": spec.runs_templates}
            if isinstance(source.spec, GitSpec) and source.spec.submodules:
                switches["submodules"] = True  # the same commit then has other files
        optional = {
            "valuesFiles": [
                (file.path, file.optional, bool(file.git)) for file in spec.values_files
            ],
            "kustomize": spec.kustomize != Kustomize() and spec.kustomize,
            "like": component.rendered_like,
        }
        return digest_of(
            {
                **switches,
                **{name: value for name, value in optional.items() if value},
                # For these sources, `Content.origin` tells whether the files are the same.
                "source": source.spec.FIELD if isinstance(source, PolledReference) else source,
                "artifact": "" if isinstance(source, PolledReference) else artifact,
                "path": spec.path,
                "release": [component.target_namespace, component.release_name],
                "cluster": spec.kube_config,
                "values": references.values,
                "variables": references.variables,
                "keys": references.decryption_keys,
                "patches": [spec.post_build.patches, spec.post_build.images],
            }
        )
