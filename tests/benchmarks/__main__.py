"""Measure Holdfast beside its peers, on one real control plane."""

import argparse
import asyncio
import compileall
import dataclasses
import json
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path

from matplotlib.figure import Figure
from rich.progress import Progress

from holdfast_cli.catalog import crd_manifests
from holdfast_sandbox.control_plane import ControlPlane
from tests.benchmarks import (
    bare,
    collecting,
    console,
    deploying,
    fleet,
    helm_charts,
    index,
    isolation,
    loaded,
    monorepo,
    notifying,
    referrers,
    scaling,
    sets,
    settled,
    undo,
)
from tests.benchmarks.stage import Stage
from tests.support.api import Api
from tests.support.arguments import positive

# Those that leave much behind come last, since kube-controller-manager watches everything.
BENCHMARKS = {
    "scaling": scaling.scaling,
    # Its clusters are all one server, so each would also watch all that earlier benchmarks deploy.
    "clusters": sets.clusters,
    "collect": collecting.collect,
    "deploy": deploying.deploy,
    "status": deploying.status,
    "requests": monorepo.requests,
    "install": helm_charts.install,
    "commit": monorepo.commit,
    "plan": monorepo.plan,
    "set": sets.large_set,
    "push": notifying.pushes,
    "restart": helm_charts.restart,
    "render": deploying.render,
    "index": index.index,
    "isolation": isolation.isolation,
    "undo": undo.undo,
    "settled": settled.settled,
    "release": collecting.release,
    "collect-many": collecting.collect_many,
    "loaded": loaded.loaded,
    "referrers": referrers.referrers,
    "fleet": fleet.fleet,
    "notifier": notifying.notifier_memory,
    "console": console.console,
    "bin-at-rest": undo.bin_at_rest,
}
_CAVEATS = [
    "kube-controller-manager protects nothing, so it makes fewer writes.",
    "Collect and release times include the harness's own deletions, for every contender.",
    "Events that still wait when a run ends, or were dropped, are not paid for.",
]


async def _measure(plane, options):
    targets = []
    async with bare.connect(plane) as session:
        with Progress(transient=True) as progress:
            task = progress.add_task("", total=len(options.only))
            stage = Stage(
                plane,
                session,
                plane.folder,
                options,
                lambda text: progress.update(task, description=text),
            )
            for name in (each for each in BENCHMARKS if each in options.only):
                targets += await BENCHMARKS[name](stage)
                _save(options, _setting(plane), stage.results, targets)
                progress.advance(task)
    return targets


def _setting(plane):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "machine": {
            "cores": os.cpu_count(),
            "processor": model[1] if model else platform.machine(),
        },
        "versions": {
            "python": platform.python_version(),
            "python optimized": "--enable-optimizations" in sysconfig.get_config_var("CONFIG_ARGS"),
            "kubernetes": Api(plane).request("GET", "/version").json()["gitVersion"],
        },
        "caveats": _CAVEATS,
    }


def _save(options, setting, results, targets):
    options.output.mkdir(parents=True, exist_ok=True)
    document = {
        **setting,
        "scale": options.scale,
        "targets": [{**dataclasses.asdict(each), "met": each.met} for each in targets],
        "runs": results,
    }
    (options.output / "results.json").write_text(json.dumps(document, indent=1) + "\n")
    figure = Figure(figsize=(9, 1 + 0.3 * len(targets)), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Share of the target; shorter is better"})
    bars = axes.barh(
        [each.what for each in targets],
        [each.measured / (each.limit or 1) for each in targets],
        color=["tab:blue" if each.met else "tab:red" for each in targets],
    )
    axes.bar_label(bars, [f"{each.measured:.3g} {each.unit}" for each in targets], padding=3)
    axes.axvline(1, color="grey", linestyle=":")
    axes.margins(x=0.2, y=0.01)
    axes.invert_yaxis()
    figure.savefig(options.output / "results.png", dpi=90)


def main():
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--runs", type=positive(int), default=3)
    parser.add_argument(
        "--scale", type=positive(float), default=1.0, help="shrinks sizes, for a trial"
    )
    parser.add_argument("--output", type=Path, default=Path("dist/bench"), metavar="DIR")
    parser.add_argument("--profile", type=Path, metavar="DIR", help="record services with py-spy")
    options = parser.parse_args()
    for folder in ("cli", "libs", "services"):  # as pip does for all that is not editable
        compileall.compile_dir(folder, quiet=1)
    with ControlPlane() as plane:
        plane.install_crds(crd_manifests())
        targets = asyncio.run(_measure(plane, options))
    for each in targets:
        verdict = "met" if each.met else "MISSED"
        print(f"{verdict:6} {each.what}: {each.measured:.3g} {each.unit}, at most {each.limit:.3g}")
    if options.scale != 1:
        print(f"A trial: the sizes were {options.scale:g} times those named.")
    print(*_CAVEATS, f"The figures and the plot are in {options.output}", sep="\n")
    return 0 if all(each.met for each in targets) else 1


sys.exit(main())
