"""The chapter on a ComponentSet, whose rollout halts before it reaches production."""

import contextlib

import yaml

from holdfast_cli.demo.stage import Stage
from holdfast_component_reconciler.facade import SET_API_VERSION, read_set_status
from holdfast_sandbox.git_server import GitServer, Repository

_STAGES = "dev", "staging", "prod"


def tell(stage: Stage) -> None:
    stage.chapter("component-reconciler: a set rolls out wave by wave, and halts", "fleet")
    folder = stage.cluster.plane.folder / "fleet"
    repository = Repository(folder / "shop")
    with contextlib.closing(GitServer(folder)) as server:
        stage.step("Deploy one repository to dev, staging and prod, in that order.")
        _commit(stage, repository, "1.0")
        member = {
            "sourceRef": {"git": {"url": f"{server.url}/shop", "interval": "1s"}},
            "postBuild": {"substitute": {"ENV": "${set.env}"}},
        }
        spec = {
            "generators": [{"list": [{"env": name} for name in _STAGES]}],
            "template": {"metadata": {"name": "shop-${set.env}"}, "spec": member},
            "waves": [{"match": {"env": name}} for name in _STAGES],
        }
        header = {"apiVersion": SET_API_VERSION, "kind": "ComponentSet"}
        stage.apply({**header, "metadata": {"name": "shop"}, "spec": spec})
        _expect(stage, "Ready", "1.0")

        stage.step("Commit a manifest that is not valid. It fails in dev, and goes no further.")
        _commit(stage, repository, "2.0", immutable="perhaps")
        _expect(stage, "Halted", "1.0")
        stage.holdfast("tree", "set/shop", mentioning="wave 2: 0 of 1")

        stage.step("Commit a fix. It goes through all three waves by itself.")
        _commit(stage, repository, "2.1")
        _expect(stage, "Ready", "2.1")


def _commit(stage: Stage, repository: Repository, version: str, **more: str) -> None:
    header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "${ENV}-shop"}}
    text = yaml.safe_dump({**header, "data": {"version": version}, **more})
    commit = repository.commit({"shop.yaml": text}, f"Release {version}")
    stage.show(["git", "commit", "-m", f"Release {version}"], commit)


def _expect(stage: Stage, reason: str, version: str) -> None:
    def observe() -> str:
        ready = read_set_status(stage.get("componentset/shop")).condition
        running = (stage.get("configmap/prod-shop") or {}).get("data", {}).get("version")
        return f"{ready.reason}, and prod runs {running}: {ready.message}"

    stage.expect(
        "the set", observe, lambda seen: seen.startswith(f"{reason}, and prod runs {version}")
    )
