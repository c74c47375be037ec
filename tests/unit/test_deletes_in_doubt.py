"""How long the journal keeps a delete that may still land, on a virtual clock."""

import asyncio
from unittest import mock

import pytest

from holdfast_common.kube.objects import CONFIG_MAPS, Key
from holdfast_common.protection.collector import Collector
from holdfast_common.protection.journal import Collected, Journal
from holdfast_common.protection.rules import Rule

pytestmark = pytest.mark.looptime

KEY = Key("team", "shop")


@pytest.mark.parametrize(
    ("seconds", "resource_version", "is_kept"),
    [(60, "7", True), (71, "7", False), (1, "8", False)],
    ids=["may-still-land", "too-late-to-land", "precondition-fails"],
)
async def test_a_dead_leaders_delete_is_kept_only_while_it_can_land(
    seconds, resource_version, is_kept
):
    metadata = {"uid": "u", "resourceVersion": "7"}
    journal, now = Journal(), asyncio.get_running_loop().time()
    journal.records[KEY] = Collected("u", "7", b"{}", now, inherited=True)
    rule = Rule("rule", "configmaps", "example.com/used", [])
    collector = Collector(mock.Mock(), CONFIG_MAPS, rule, journal, mock.Mock())
    await collector.advance(KEY, {"metadata": metadata})
    await asyncio.sleep(seconds)
    await collector.advance(KEY, {"metadata": metadata | {"resourceVersion": resource_version}})
    assert (KEY in journal.records) is is_kept
