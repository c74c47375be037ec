"""Building the Dockerfile with buildah, which needs no container engine."""

import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from holdfast_sandbox.programs import find_program
from tests.support.chart import ROOT

#: Whatever a command mounts is seen by nothing else, and goes when it ends.
PRIVATE_MOUNTS = "unshare", "--mount", "--propagation=private"
_DEBIAN = "trixie"
_CAS = "/run/machine-ca.crt"


@dataclass(frozen=True)
class Image:
    """An image's files in a folder, and its configuration."""

    root: Path
    config: dict

    @property
    def env(self):
        return dict(entry.split("=", 1) for entry in self.config["Env"])


def build_image(folder, *, real_bases):
    """Build the Dockerfile, with all storage in `folder`."""
    buildah = ["buildah", f"--root={folder / 'storage'}", f"--runroot={folder / 'run'}"]
    build = [*buildah, "build", "--isolation=chroot", *_client_settings(folder)]
    if not real_bases:
        build.append("--pull-never")
        _build_stand_ins(build, folder / "stand-ins")
    _run(*build, "--tag=holdfast", ROOT)
    described = json.loads(_run(*buildah, "inspect", "--type=image", "holdfast"))
    tool, root = shlex.join(buildah), folder / "root"
    _run("sh", "-ec", f'files=$({tool} mount "$({tool} from holdfast)"); cp -a "$files" "$0"', root)
    return Image(root, described["OCIv1"]["config"])


def _build_stand_ins(build, context):
    context.mkdir()
    minimal = "--variant=minbase", "--include=ca-certificates,netbase,tzdata"
    _run("debootstrap", *minimal, _DEBIAN, context / "debian")
    for package in context.glob("debian/var/cache/apt/archives/*.deb"):
        package.unlink()
    shutil.copy(find_program("micromamba"), context)
    recipe = Path(__file__).with_name("stand-ins.Dockerfile")
    for base in set(re.findall(r"^FROM (\S+:\S+)", (ROOT / "Dockerfile").read_text(), re.M)):
        target = base.partition(":")[0].rpartition("/")[2]
        _run(*build, f"--file={recipe}", f"--target={target}", f"--tag={base}", context)


def _client_settings(folder):
    """The flags that mount this machine's CAs and its settings for pip and apt into a build.

    buildah passes on the variables for a proxy by itself.
    """
    pip = _run(sys.executable, "-m", "pip", "config", "list")
    indexes = re.findall(r"^[^.]+\.index-url='(.+)'$", pip, re.M)
    apt = re.findall(r"^Acquire::(?:https?::|Check-).+\n", _run("apt-config", "dump"), re.M)
    texts = {
        _CAS: Path(ssl.get_default_verify_paths().cafile).read_text(),
        "/etc/pip.conf": f"[global]\ncert = {_CAS}\n"
        + "".join(f"index-url = {index}\n" for index in indexes[:1]),
        "/etc/conda/.condarc": f"ssl_verify: {_CAS}\n",
        "/etc/apt/apt.conf.d/99machine": "".join(apt),
    }
    for target, text in texts.items():
        (file := folder / Path(target).name).write_text(text)
        file.chmod(0o644)
        yield f"--volume={file}:{target}:ro"


def _run(*command):
    assert os.geteuid() == 0, "building and running the image needs root"
    assert shutil.which(command[0]), f"install {command[0]}"
    done = subprocess.run([*PRIVATE_MOUNTS, *command], capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout
