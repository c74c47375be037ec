"""Finding the control plane's programs, and installing the missing ones from conda-forge."""

import asyncio
import contextlib
import os
import platform
import shutil
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console

from holdfast_sandbox.errors import SandboxError

#: Each program's package and version.
PACKAGES = {
    "etcd": ("etcd", "3.*"),
    "kube-apiserver": ("kubernetes-server", "1.34.*"),
    "kube-controller-manager": ("kubernetes-server", "1.34.*"),
    "kubectl": ("kubernetes-client", "1.34.*"),
    "helm": ("kubernetes-helm", "4.2.*"),
    "kustomize": ("kustomize", "5.8.*"),
    "sops": ("go-sops", "3.13.*"),
    "age-keygen": ("age", "1.*"),
    "git": ("git", "2.*"),
    "gitea": ("gitea", "1.25.*"),
    "sshd": ("openssh", "10.*"),
    "ssh": ("openssh", "10.*"),
    "nss_wrapper.pl": ("nss_wrapper", "1.*"),
    "crane": ("crane", "0.21.*"),
    "cosign": ("cosign", "3.0.*"),
    "flux": ("flux", "2.8.*"),
    "firefox": ("firefox", "157.*"),
    "geckodriver": ("geckodriver", "0.37.*"),
    "prometheus": ("prometheus", "2.*"),
    "docker-compose": ("docker-compose", "5.*"),
    "actionlint": ("actionlint", "1.*"),
    "micromamba": ("micromamba", "2.*"),
}
# What a package needs without saying so.
_ALSO_NEEDED = {"firefox": ["gtk3", "alsa-lib", "dbus", "xorg-libxtst"]}
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
# Packages that kubernetes-server asks for, although its static programs need nothing.
_NOT_NEEDED = {"kubernetes-node", "kubernetes-client"}


def cache_folder() -> Path:
    if chosen := os.environ.get("HOLDFAST_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "holdfast"


def find_program(name: str) -> Path:
    """Find the program in KUBEBUILDER_ASSETS, else in the cache, installing it if need be."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (given := Path(assets, name)).is_file():
        return given.absolute()
    return install_program(name, PACKAGES[name][1])


def install_program(name: str, version: str) -> Path:
    """Install the program into the cache unless it is there, and return its path."""
    package = PACKAGES[name][0]
    prefix = cache_folder() / "programs" / f"{package}-{version.removesuffix('.*')}"
    program = prefix / "bin" / name
    if not program.is_file():
        try:
            with _locked(prefix.parent):
                if not program.is_file():
                    _install(name, version, prefix)
        except OSError as error:
            raise SandboxError(
                f"cannot install {name} into {prefix.parent}: {error.strerror}. "
                "HOLDFAST_CACHE_DIR chooses another folder."
            ) from None
    return program


def no_builds(name: str) -> SandboxError:
    return SandboxError(
        f"conda-forge has no build of {name} for {platform.system()} on {platform.machine()}. "
        f"Put {', '.join(dict.fromkeys((name, *_CONTROL_PLANE)))} into one folder and set "
        "KUBEBUILDER_ASSETS to it, or use Linux on x86-64 (WSL will do)."
    )


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        raise no_builds("kube-apiserver")
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(name: str, version: str, prefix: Path) -> None:
    # Build beside its place and then rename, so that an interrupted install never counts.
    scratch = prefix.parent / ".installing"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        _run_apart(_download(name, version, scratch, prefix))
        shutil.rmtree(prefix, ignore_errors=True)
        (scratch / "prefix").rename(prefix)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _run_apart(work: Coroutine[None, None, None]) -> None:
    """Run a coroutine, in another thread if this one has an event loop, as in a preview."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)


async def _download(name: str, version: str, scratch: Path, prefix: Path) -> None:
    try:
        import rattler
        from rattler.exceptions import SolverError
    except ImportError:
        raise SandboxError(
            f"installing {name} needs the extra 'sandbox': in a checkout, run pip install "
            f"'.[sandbox]'. Or put {name} into a folder and set KUBEBUILDER_ASSETS to it."
        ) from None

    package = PACKAGES[name][0]
    console = Console(stderr=True, highlight=False)
    try:
        with console.status(f"Looking up {package} on conda-forge"):
            records = await rattler.solve(
                ["conda-forge"],
                [f"{package} {version}", *_ALSO_NEEDED.get(package, ())],
                gateway=rattler.Gateway(cache_dir=cache_folder() / "repodata"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
        records = [
            record for record in records if record.name.normalized not in _NOT_NEEDED - {package}
        ]
        megabytes = sum(record.size or 0 for record in records) / 1e6
        console.print(f"Installing {package} from conda-forge ({megabytes:.0f} MB, only this once)")
        await rattler.install(
            records,
            scratch / "prefix",
            cache_dir=scratch / "downloads",
            alternative_target_prefix=prefix,  # git and sshd have their own paths built in
            execute_link_scripts=False,
            show_progress=console.is_terminal,
        )
    except SolverError:
        raise no_builds(name) from None
    except Exception as error:  # rattler's own errors share no narrower base
        raise SandboxError(
            f"cannot install {package} from conda-forge: {error}. Without a network, put {name} "
            "into a folder and set KUBEBUILDER_ASSETS to it."
        ) from None
