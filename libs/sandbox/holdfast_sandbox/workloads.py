"""Making workloads run: Kubernetes's own controllers, above the stand-in kubelet."""

import sys

from holdfast_sandbox import stand_in
from holdfast_sandbox.control_plane import ControlPlane, clean_environment
from holdfast_sandbox.processes import Process

CONTROLLERS = (
    "namespace",
    "garbagecollector",
    "serviceaccount",
    "deployment",
    "replicaset",
    "statefulset",
    "daemonset",
    "job",
    "cronjob",
    "ttl-after-finished",
    "disruption",
    "persistentvolume-binder",
    "pvc-protection",
    "pv-protection",
)


def start_workloads(plane: ControlPlane, namespace: str | None = None) -> list[Process]:
    """Start the controllers and the stand-in kubelet, which end with the control plane.

    Pods outside `namespace` stay Pending.
    """
    # The binder finds a volume that it missed in a race only at its next resync.
    flags = "--kube-api-qps=500", "--kube-api-burst=500", "--pvclaimbinder-sync-period=2s"
    controllers = plane.start_controller_manager(CONTROLLERS, *flags)
    command = [sys.executable, "-P", "-m", stand_in.__name__, f"--kubeconfig={plane.kubeconfig}"]
    if namespace:
        command.append(f"--namespace={namespace}")
    log = plane.folder / "kubelet.log"
    # An earlier run's log would say that this one has registered.
    log.unlink(missing_ok=True)
    kubelet = Process(command, log, clean_environment())
    kubelet.name = "the stand-in kubelet"
    plane.processes["kubelet"] = kubelet
    kubelet.wait_for("registered", lambda: stand_in.REGISTERED in kubelet.output())
    return [controllers, kubelet]
