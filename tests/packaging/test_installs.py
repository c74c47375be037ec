"""Holdfast installed as its users install it, and run outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from(source, tmp_path):
    location = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=ROOT).check_returncode()
        location = next(tmp_path.glob("*.whl")).as_uri()
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path).check_returncode()

    def demo_after_installing(name):
        run("env/bin/pip", "install", f"{name} @ {location}", cwd=tmp_path).check_returncode()
        return run("env/bin/holdfast", "demo", cwd=tmp_path)

    assert "needs the extra 'sandbox'" in demo_after_installing("holdfast").stderr
    demo = demo_after_installing("holdfast[sandbox]")
    assert demo.returncode == 0, demo.stderr
    assert "Every step happened" in demo.stdout
