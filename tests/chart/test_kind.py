"""`make kind` with the real helm and kubectl. Scripts stand in for docker and kind."""

import os
import shutil
import subprocess

import pytest
import yaml

from holdfast_sandbox.programs import find_program
from holdfast_sandbox.workloads import start_workloads
from tests.support.api import DEPLOYMENT, NAMESPACE, Api
from tests.support.chart import ROOT

_SCRIPT = """#!/bin/sh
echo "${0##*/} $*" >> "$HOME/calls"
case "$1 $2" in
    "image inspect") echo "sha256:$BUILT" ;;
    "create cluster") echo "$4" > "$HOME/clusters" ;;
    "get clusters") cat "$HOME/clusters" ;;
esac
"""


def test_it_installs_into_its_own_cluster_and_then_rolls_out_a_new_build(plane, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in ("docker", "kind"):
        (programs / name).write_text(_SCRIPT)
        (programs / name).chmod(0o755)
    for name in ("helm", "kubectl"):
        (programs / name).symlink_to(find_program(name))
    kubeconfig = yaml.safe_load(plane.kubeconfig.read_text())
    kubeconfig["contexts"][0]["name"], kubeconfig["current-context"] = "kind-holdfast", "another"
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    start_workloads(plane, "holdfast")
    api = Api(plane, "holdfast")

    def make_kind(built, *arguments):
        for record in ("calls", "clusters"):
            (tmp_path / record).touch()
        variables = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
        variables |= {"PATH": f"{programs}:{os.defpath}", "BUILT": built * 64}
        subprocess.run(["make", "kind", *arguments], cwd=ROOT, env=variables, check=True)
        pod = api.get(DEPLOYMENT, "holdfast-recycle-bin")["spec"]["template"]["spec"]
        image, calls = pod["containers"][0]["image"], (tmp_path / "calls").read_text()
        assert image == f"holdfast:kind-{built * 12}"
        assert calls.endswith(f"kind load docker-image {image} --name holdfast\n")
        return calls

    make_kind("a", "ARGS=--set=recycleBin.enabled=true")
    assert make_kind("b").count("kind create cluster") == 1
    assert "restricted" in api.get(NAMESPACE, "holdfast")["metadata"]["labels"].values()


@pytest.mark.parametrize("missing", ["docker", "helm"])
def test_it_names_a_missing_program_before_it_builds(tmp_path, missing):
    for name in {"docker", "kind", "kubectl", "helm"} - {missing}:
        (tmp_path / name).symlink_to(shutil.which("false"))
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    done = subprocess.run(
        [ROOT / "tools/kind.sh"], env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (1, f"install {missing} first\n")
