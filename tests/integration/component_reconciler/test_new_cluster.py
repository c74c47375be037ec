"""What needs a second control plane: a restore into it, and the deletion of its Component CRD."""

import contextlib

from holdfast_cli.catalog import crd_manifests
from holdfast_cli.local import renderer_variables
from holdfast_sandbox.control_plane import ControlPlane
from tests.support.api import CONFIG_MAP, CRD, NAMESPACE, Api
from tests.support.data import PASSWORD, back_up, password, restore
from tests.support.deployed import COMPONENT, Deployer, config_map, files_of
from tests.support.launcher import Launcher


def test_a_restore_into_a_new_cluster_whose_crd_is_then_deleted(api, app, start, tmp_path):
    start()
    app.deploy(config_map("main", "1"))
    app.wait("Ready")
    app.update(files={"db.yaml": PASSWORD, **files_of(config_map("main", "2"), config_map("old"))})
    app.pass_once()
    (folder := tmp_path / "second").mkdir()
    with ControlPlane() as plane:
        plane.install_crds(crd_manifests())
        new = Deployer(Api(plane, api.namespace))
        new.api.create(NAMESPACE, api.namespace)
        with contextlib.closing(Launcher(plane, api.namespace, folder)) as launch:
            launch("component-reconciler", env=renderer_variables())
            restore(new.api, back_up(api))
            assert [entry["revision"] for entry in new.wait("Ready")["history"]] == [3, 2, 1]
            assert password(new.api) == password(api)
            new.api.annotate(COMPONENT, "app", {"holdfast.dev/rollback-to": "1"})
            new.wait("Ready/RolledBack")
            assert new.api.names(CONFIG_MAP) == ["main"]

            new.api.delete(CRD, COMPONENT.crd_name)
            new.api.wait_gone(CRD, COMPONENT.crd_name)
            assert new.value("main") == "1"
