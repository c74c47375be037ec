"""Holdfast installed as its users install it, and run outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def succeed(*command, cwd):
    done = run(*command, cwd=cwd)
    assert done.returncode == 0, done.stderr


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from(source, tmp_path):
    location = f"git+file://localhost{ROOT}"
    if source == "wheel":
        succeed(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=ROOT)
        location = next(tmp_path.glob("*.whl")).as_uri()
    succeed(sys.executable, "-m", "venv", "env", cwd=tmp_path)

    def demo_after_installing(name):
        succeed("env/bin/pip", "install", f"{name} @ {location}", cwd=tmp_path)
        return run("env/bin/holdfast", "demo", cwd=tmp_path)

    assert "needs the extra 'sandbox'" in demo_after_installing("holdfast").stderr
    demo = demo_after_installing("holdfast[sandbox]")
    assert demo.returncode == 0, demo.stderr
    assert "Every step happened" in demo.stdout
    (installed,) = tmp_path.glob("env/lib/*/site-packages/holdfast_cli/console")
    for folder in ("static", "templates"):
        shipped = (ROOT / "cli/holdfast_cli/console" / folder, installed / folder)
        assert len({frozenset(path.name for path in each.iterdir()) for each in shipped}) == 1
