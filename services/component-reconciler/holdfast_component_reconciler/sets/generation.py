"""Running a set's generators and asking its sources, which gives the content of a revision."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import msgspec

from holdfast_common.concurrency import gather_limited, in_thread
from holdfast_common.config.selector import selector_of
from holdfast_common.kube.client import Client, Selection
from holdfast_common.kube.labels import Selector
from holdfast_common.kube.objects import SECRETS, Json, key_of, labels_of
from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.names import REVISION_TYPE
from holdfast_component_reconciler.api.remotes import PolledReference
from holdfast_component_reconciler.api.sets import (
    Clusters,
    ComponentSet,
    Template,
    TemplateMetadata,
    Text,
    read_set,
)
from holdfast_component_reconciler.errors import ComponentError, join_truncated
from holdfast_component_reconciler.sets.expansion import (
    Content,
    Expansion,
    Rows,
    checked_sources,
    source_key,
)
from holdfast_component_reconciler.sets.folders import folders_in
from holdfast_component_reconciler.sets.variables import has_variables

_USUAL_KEYS = "value", "value.yaml", "value.yml"
_NO_KUBECONFIGS = f"type!={REVISION_TYPE},type!=helm.sh/release.v1"


class Pinner(Protocol):
    """What a set asks of its sources."""

    async def pin(self, source: PolledReference) -> Artifact | None:
        """Return what the source offers now, or None if a checkout stands for it."""

    def files(
        self, source: PolledReference, pin: Artifact | None
    ) -> contextlib.AbstractAsyncContextManager[Path]:
        """Lend a folder with the files of that answer."""


#: Lists the Secrets of a namespace that have these labels.
ListSecrets = Callable[[str, Selector], Awaitable[Sequence[Json]]]


async def list_secrets(client: Client, namespace: str, selector: Selector) -> list[Json]:
    selection = Selection(namespace, str(selector), _NO_KUBECONFIGS, page_size=100)
    return [secret async for secret in client.items(SECRETS, selection)]


@dataclass(frozen=True)
class Generated:
    """The members that a set asks for now."""

    expansion: Expansion
    sources: dict[str, PolledReference]
    #: What users should know, although it stops nothing.
    notes: list[str] = field(default_factory=list)


async def generate(
    component_set: ComponentSet,
    pinner: Pinner,
    secrets: ListSecrets,
    last: Generated | None = None,
) -> Generated:
    """Expand the set at what its sources offer now. `last` saves the work if nothing has changed.

    A generator that fails raises, and so is never taken for one that gives nothing.
    """
    key, spec = component_set.key, component_set.spec
    rows, notes, pins = list[Rows](), list[str](), dict[str, Artifact | None]()
    sources: dict[str, PolledReference] = {}
    for at, generator in enumerate(spec.generators):
        if generator.entries is not None:
            rows.append(_as_text(generator.entries))
        elif generator.clusters:
            found = await secrets(key.namespace, _selector(generator.clusters, at))
            rows.append(_clusters(found, spec.template, notes))
        elif generator.folders:
            source = _source_of_folders(component_set)
            sources[name := source_key(source)] = source
            pins[name] = pins[name] if name in pins else await pinner.pin(source)
            async with pinner.files(source, pins[name]) as root:
                rows.append(await in_thread(folders_in, root, generator.folders))
    places = tuple(at for at, generator in enumerate(spec.generators) if generator.folders)
    unpinned = Content(spec.template, tuple(rows), folders=places)
    if last and msgspec.structs.replace(last.expansion.content, pins={}) == unpinned:
        sources = last.sources
    else:
        sources |= await in_thread(checked_sources, key, unpinned)
    unasked = [name for name in sources if name not in pins]
    answers = await gather_limited(unasked, lambda name: pinner.pin(sources[name]))
    pins |= zip(unasked, answers, strict=True)
    pinned = {name: pin for name in sources if (pin := pins[name])}
    content = msgspec.structs.replace(unpinned, pins=pinned)
    if last and last.expansion.content == content:
        return Generated(last.expansion, sources, notes)
    return Generated(await in_thread(Expansion.of, key, content), sources, notes)


def _selector(clusters: Clusters, at: int) -> Selector:
    try:
        return selector_of(clusters.selector)
    except ValueError as error:
        raise ComponentError(f"spec.generators[{at}].clusters.selector.{error}") from None


def _clusters(secrets: Sequence[Json], template: Template, notes: list[str]) -> Rows:
    """Give the name and labels of each Secret with a kubeconfig, and nothing else of it."""
    named = None
    with contextlib.suppress(KeyError, TypeError):
        named = template.spec["kubeConfig"]["secretRef"]["key"]
    keys = [str(named)] if named and not has_variables(named) else _USUAL_KEYS
    rows, others = [], []
    for secret in sorted(secrets, key=key_of):
        present = {*(secret.get("data") or ()), *(secret.get("stringData") or ())}
        if present.isdisjoint(keys):
            others.append(key_of(secret).name)
        else:
            labels = {f"labels.{name}": value for name, value in labels_of(secret).items()}
            rows.append({"cluster": key_of(secret).name, **labels})
    if others and not rows:
        notes.append(f"the Secrets {join_truncated(others)} match, but have no key {keys[0]}")
    return tuple(rows)


def _source_of_folders(component_set: ComponentSet) -> PolledReference:
    template = component_set.spec.template
    if has_variables(given := template.spec.get("sourceRef")):
        raise ComponentError("folders needs one source, but template.spec.sourceRef has a variable")
    bare = Template(TemplateMetadata("folders"), {"sourceRef": given})
    (source,) = checked_sources(component_set.key, Content(bare, ())).values()
    return source


def check_set(obj: Json) -> None:
    """Raise ComponentError for a set that is wrong whatever its cluster and source have."""
    component_set, rows = read_set(obj), list[Rows]()
    spec = component_set.spec
    for generator in spec.generators:
        if generator.entries is not None:
            rows.append(_as_text(generator.entries))
        elif generator.folders:
            rows.append(({"folder": "any", "path": "any"},))
        else:
            labels = re.findall(r"\$\{set\.(labels\.[^{}\s]+)\}", repr(spec.template))
            rows.append((dict.fromkeys(("cluster", *labels), "any"),))
    checked_sources(component_set.key, Content(spec.template, tuple(rows)))


def _as_text(entries: Sequence[dict[str, Text]]) -> Rows:
    return tuple({name: str(value) for name, value in row.items()} for row in entries)
