"""What the fork server of `forked.py` imports once for all services."""

import gc
import importlib
import sys

sys.modules["kubernetes_asyncio"] = None  # a Pod must not import it, so that fails
for name in (
    "component_gc",
    "component_reconciler",
    "crdwatch",
    "notifier",
    "recycle_bin",
    "registry_protection",
):
    importlib.import_module(f"holdfast_{name}.service")
importlib.import_module("tests.support.forked")
gc.freeze()
