import pytest

from holdfast_component_reconciler.api.artifact import Artifact
from holdfast_component_reconciler.api.history import HistoryEntry
from holdfast_component_reconciler.api.inputs import References
from holdfast_component_reconciler.api.spec import read_component
from holdfast_component_reconciler.api.status import SourceStatus
from holdfast_component_reconciler.sources.downgrades import refused_downgrade
from tests.unit.component_reconciler.statuses import status

HELM = {"helm": {"repository": "https://charts.example.com", "chart": "shop"}}
BRANCH = {"git": {"url": "https://git.example.com/shop", "branch": "main"}}


def artifact(version):
    return Artifact("", f"sha256:{version}", version)


@pytest.mark.parametrize(
    ("source", "running", "last_seen", "offered", "generation", "intent", "kept"),
    [
        (HELM, "1.1.0", "1.1.0", "1.0.0", 1, "same", "1.1.0"),
        (HELM, "1.1.0", "1.1.0", "1.2.0", 1, "same", ""),
        (HELM, "1.1.0", "1.2.0", "1.1.0", 1, "same", ""),  # a broken version is withdrawn
        (HELM, "1.1.0", "1.2.0", "1.0.0", 1, "same", "1.1.0"),
        (HELM, "1.1.0", "1.1.0", "1.0.0", 3, "same", "1.1.0"),  # suspended and resumed
        (HELM, "1.1.0", "1.1.0", "1.0.0", 1, "other", "1.1.0"),  # only a Secret has changed
        (HELM, "1.1.0", "1.1.0", "1.0.0", 2, "other", ""),
        (HELM, "1.1.0", "1.0.0", "1.0.0", 1, "same", ""),  # it is on its way down already
        (BRANCH, "1.1.0", "1.1.0", "1.0.0", 1, "same", ""),
    ],
)
def test_only_an_edit_lets_the_running_version_go_down(
    source, running, last_seen, offered, generation, intent, kept
):
    metadata = {"name": "a", "namespace": "b", "uid": "c", "generation": generation}
    component = read_component({"metadata": metadata, "spec": {"sourceRef": source}})
    stored = status(
        "Ready",
        running=1,
        applied_generation=1,
        history=(HistoryEntry(1, "a" * 64, running, inputs_digest="same"),),
        source_ref=SourceStatus(artifact(last_seen), ""),
    )
    references = References({}, {}, None, frozenset(), "", intent)
    assert refused_downgrade(component, stored, references, artifact(offered)) == kept
