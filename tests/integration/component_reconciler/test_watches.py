"""What is remembered of a cluster: the watches of dependents, and the kinds that it serves."""

import gc
import weakref

from holdfast_common.kube.objects import Key, Resource
from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.cluster.mapper import RESTMapper
from holdfast_component_reconciler.cluster.targets import Target
from holdfast_component_reconciler.watch.dependents import Watches
from tests.support.waiting import until


async def test_a_watch_that_nobody_needs_frees_its_cache_at_once(api, plane, connect, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    client, dependent = connect(plane.kubeconfig), Id("", "ConfigMap", api.namespace, "a")
    watches = Watches(client, print, timeout=60, share=False)
    tracker = watches.tracker(Key(api.namespace, "app"))
    maps = Resource("v1", "configmaps", "ConfigMap")
    watches.follow(tracker, Target("", client, None), maps, dependent)
    await until(lambda: tracker.shows_no_owner(dependent))
    cache = weakref.ref(tracker.watches[dependent].informer.cache)
    watches.forget(tracker)
    await until(lambda: cache() is None)


async def test_only_versions_that_are_served_are_remembered(plane, connect):
    mapper = RESTMapper(connect(plane.kubeconfig))
    for number in range(5):
        assert await mapper.find(f"typo{number}.example.com/v1", "Thing") is None
    assert await mapper.find("apps/v1", "Thing") is None
    assert list(mapper._versions._reads) == ["apps/v1"]
