"""What the Components and the Notifier in the further namespaces have yet to reach."""

from tests.chaos.checks.proofs import ready_commit
from tests.chaos.checks.revisions import owner_of
from tests.chaos.checks.store import payload, status_of
from tests.chaos.violations import Breach
from tests.chaos.workload.chat import LEFT_BROKEN, WATCHED
from tests.chaos.workload.stages import WAVES
from tests.chaos.workload.tree import BASE, CARGO, TOP
from tests.support.api import CONFIG_MAP, DEPLOYMENT
from tests.support.data import CLAIM
from tests.support.deployed import COMPONENT
from tests.support.sets import COMPONENT_SET


def unreached(crew):
    checks = {
        "vaults": _vaults,
        "tree": _tree,
        "stages": _stages,
        "tenants": _tenants,
        "chat": _chat,
    }
    return [
        each
        for name, actor in crew.actors.items()
        if name in checks
        for each in checks[name](actor)
    ]


def _behind(api, name, commit=None):
    obj = api.get(COMPONENT, name)
    if not (reached := ready_commit(obj)) or commit not in (None, reached):
        yield Breach.BEHIND, f"{api.namespace}/{name}: {status_of(obj).get('conditions')}"


def _vaults(actor):
    for name, version in actor.latest.items():
        yield from _behind(actor.api, name)
        if payload(actor.api.get(CONFIG_MAP, name)) != {"v": version}:
            yield Breach.BEHIND, f"{name} is not at {version}"


def _tree(actor):
    api, names = actor.api, {"root", BASE, TOP, *actor.children}
    for name in sorted(names):
        yield from _behind(api, name, actor.latest)
    owners = {
        each["metadata"]["name"]: owner_of(each)
        for kind in (CONFIG_MAP, CLAIM)
        for each in api.list(kind)
    }
    due = {name: name for name in (TOP, *actor.children)} | {e: actor.holders[e] for e in CARGO}
    if odd := (owners.items() ^ due.items()) | (names ^ set(api.names(COMPONENT))):
        yield Breach.LEAK, f"in the tree: {odd}"


def _stages(actor):
    status = status_of(actor.api.get(COMPONENT_SET, "shop"))
    images = {payload(actor.api.get(DEPLOYMENT, name)) for wave in WAVES for name in wave}
    if status.get("state") != "Ready" or images != {actor.image}:
        yield Breach.BEHIND, f"the set runs {images}, not {actor.image}: {status.get('conditions')}"


def _tenants(actor):
    if actor.restored:
        yield from _behind(actor.restored, "app")


def _chat(actor):
    """Messages may repeat, and some may be left out, but the last must be true."""
    events = (each for posted in actor.inbox.taken[:] for each in posted.body["events"])
    last = {each["name"]: each["event"] for each in sorted(events, key=lambda each: each["time"])}
    for name in WATCHED:
        if (last.get(name) == "Failed") != (name == LEFT_BROKEN):
            yield Breach.UNTOLD, f"the last event of {name} is {last.get(name)}"
