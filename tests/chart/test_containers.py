"""What can be checked without a container engine."""

import collections
import fnmatch
import functools
import graphlib
import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from holdfast_sandbox import http
from holdfast_sandbox.processes import free_ports
from holdfast_sandbox.programs import PACKAGES, find_program
from tests.support.chart import ROOT
from tests.support.launcher import Launcher, wait_exit
from tests.support.waiting import eventually


def run(*command, env=None):
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.fixture
def services():
    done = run(find_program("docker-compose"), "config", "--format=json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_the_workflows_pass_actionlint():
    done = run(find_program("actionlint"), *(ROOT / ".github" / "workflows").iterdir())
    assert (done.returncode, done.stdout) == (0, "")


def test_the_image_pins_the_programs_that_the_tests_run():
    pins = re.findall(r"([a-z-]+)=(\d[\d.]+)", (ROOT / "Dockerfile").read_text())
    tested = dict(PACKAGES.values())
    assert len(pins) == 7 and all(fnmatch.fnmatch(pin, tested[name]) for name, pin in pins)


def test_compose_asks_for_the_only_platform_that_its_programs_are_built_for(services):
    assert {each["platform"] for each in services.values()} == {"linux/amd64"}


def test_ports_are_published_on_loopback_only(services):
    published = [port for each in services.values() for port in each.get("ports", ())]
    assert [each["host_ip"] for each in published] == ["127.0.0.1"] * 2


class LocalCompose:
    """Runs services as processes, with their volumes in a folder and their ports on loopback."""

    def __init__(self, services, folder):
        self.services, self.folder = services, folder
        self.ports = collections.defaultdict(free_ports(32).pop)
        self.launcher = Launcher(None, "", folder)
        names = "etcd", "kube-apiserver", "kubectl", "prometheus", "helm"
        folders = [sysconfig.get_path("scripts"), *(find_program(each).parent for each in names)]
        self.path = ":".join(map(str, [*folders, os.defpath]))

    def localized(self, name, text):
        def address(match):
            owner = match[1] if match[1] in self.services else name
            return f"127.0.0.1:{self.ports[owner, match[2]]}"

        text = re.sub(r"([\w.-]+):(\d{4})\b", address, text).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(r"(?<=port=)\d{4}", lambda port: str(self.ports[name, port[0]]), text)
        return re.sub(r"(?<![\w/])/(state|data|tmp|etc)\b", rf"{self.folder}/\1", text)

    def prepared(self, name, command):
        given = self.services[name]["environment"]
        env = {key: self.localized(name, value) for key, value in given.items()}
        return [self.localized(name, each) for each in command], env | {"PATH": self.path}

    def succeeds(self, name, *command):
        command, env = self.prepared(name, command)
        return run(*command, env=env).returncode == 0

    def start(self, name):
        service = self.services[name]
        for volume in service["volumes"]:
            place = Path(self.localized(name, volume["target"]))
            (place.parent if volume["type"] == "bind" else place).mkdir(parents=True, exist_ok=True)
            if volume["type"] == "bind":
                place.write_text(self.localized(name, Path(volume["source"]).read_text()))
        return self.launcher.run(*self.prepared(name, service["command"]))

    def await_success(self, name, process):
        if check := self.services[name].get("healthcheck"):
            process.wait_for("healthy", functools.partial(self.succeeds, name, *check["test"][1:]))
        else:
            assert wait_exit(process) == 0, process.output()


def test_the_compose_files_own_commands_bring_up_a_working_cluster(services, tmp_path):
    compose = LocalCompose(services, tmp_path)
    order = graphlib.TopologicalSorter({n: e.get("depends_on", ()) for n, e in services.items()})
    order.prepare()
    try:
        while ready := order.get_ready():
            for name, process in [(each, compose.start(each)) for each in ready]:
                compose.await_success(name, process)
                order.done(name)
        compose.await_success("credentials", compose.start("credentials"))  # a second `up`
        kubectl = functools.partial(compose.succeeds, "kube-apiserver", "kubectl")
        assert kubectl("apply", "-f", "examples/tutorial.yaml")
        assert kubectl("wait", "--for=condition=Ready", "components.core.cs.sap.com/hello")
        port = compose.ports["prometheus", "9090"]
        eventually(lambda: '"6"' in http.get(port, "/api/v1/query?query=sum(up)")[1], "all are up")
        assert "HoldfastNoLeader" in http.get(port, "/api/v1/rules")[1]
    finally:
        compose.launcher.close()
