"""The chapter on deploying straight from git, and on rolling back a bad commit."""

import contextlib

import yaml

from holdfast_cli.demo.props import plain_deployment
from holdfast_cli.demo.stage import Stage
from holdfast_common.kube.objects import Json
from holdfast_component_reconciler.facade import read_status
from holdfast_sandbox.git_server import GitServer, Repository


def tell(stage: Stage) -> None:
    stage.chapter("component-reconciler: deploying from git, and rolling back", "greeter")
    folder = stage.cluster.plane.folder / "git"
    repository = Repository(folder / "greeter")
    with contextlib.closing(GitServer(folder)) as server:
        stage.step("Commit a ConfigMap to a local repository, and deploy it.")
        _commit(stage, repository, "hello")
        source = "--git", f"{server.url}/greeter", "--interval", "1s"
        policy = "--rollback-policy", "OnFailure"
        stage.holdfast("create", "greeter", *source, *policy, mentioning="is applied and ready")
        _expect_greeting(stage, "hello")

        stage.step("Commit a new greeting, with a Deployment whose image is broken.")
        _commit(stage, repository, "go away", plain_deployment("greeter", "greeter:broken"))
        _expect_greeting(stage, "go away")
        stage.expect_life("deployment/greeter", "present, no finalizer")

        stage.step("The demo reports that its rollout has failed. The whole commit is rolled back.")
        _report_failed(stage)
        _expect_state(stage, "Error (RolledBack)")
        _expect_greeting(stage, "hello")
        stage.expect_life("deployment/greeter", "gone")

        stage.step("Commit a fix. The Component follows by itself.")
        _commit(stage, repository, "good morning")
        _expect_greeting(stage, "good morning")
        _expect_state(stage, "Ready (Ready)")
        stage.holdfast("history", "greeter", mentioning="Failed")


def _commit(stage: Stage, repository: Repository, greeting: str, *more: Json) -> None:
    header = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "greeter"}}
    text = yaml.safe_dump_all([{**header, "data": {"greeting": greeting}}, *more])
    commit = repository.commit({"greeter.yaml": text}, f"Say {greeting}")
    stage.show(["git", "commit", "-m", f"Say {greeting}"], commit)


def _report_failed(stage: Stage) -> None:
    stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    status = {"observedGeneration": 1, "conditions": [stalled]}
    stage.report_status("deployment/greeter", status)


def _expect_greeting(stage: Stage, greeting: str) -> None:
    def observe() -> str:
        return str(stage.get("configmap/greeter")["data"]["greeting"])

    stage.expect("the greeting", observe, lambda seen: seen == greeting)


def _expect_state(stage: Stage, state: str) -> None:
    def observe() -> str:
        status = read_status(stage.get("components.core.cs.sap.com/greeter"))
        return f"{status.state} ({status.ready.reason}): {status.ready.message}"

    stage.expect("the Component", observe, lambda seen: seen.startswith(state))
