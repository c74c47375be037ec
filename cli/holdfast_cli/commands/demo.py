"""Watch the services at work on a real, local kube-apiserver."""

import argparse

from holdfast_cli.demo import (
    component_gc,
    component_reconciler,
    crdwatch,
    git,
    notifier,
    registry_protection,
    secrets,
    sets,
    undo,
)
from holdfast_cli.demo.stage import Stage
from holdfast_cli.local import local_cluster
from holdfast_cli.terminal import plain_console

CHAPTERS = (
    undo.tell,
    secrets.tell,
    component_gc.tell,
    registry_protection.tell,
    crdwatch.tell,
    component_reconciler.tell,
    git.tell,
    sets.tell,
    notifier.tell,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    console = plain_console()
    with local_cluster(console) as cluster:
        stage = Stage(cluster, console)
        for tell in CHAPTERS:
            tell(stage)
    console.print("\nEvery step happened. `holdfast sandbox` lets you try your own.", style="bold")
    return 0
