"""The bin's records from a backup, in a new installation."""

from tests.support.api import CONFIG_MAP, LEASE
from tests.support.data import back_up, restore, wipe


def test_restored_records_bring_a_deleted_object_back(api, bin_):
    bin_.start()
    bin_.wait_checkpoint()
    api.create(CONFIG_MAP, "settings", data={"v": "1"})
    api.delete(CONFIG_MAP, "settings")
    bin_.wait_recorded("configmap/settings")
    backup = back_up(bin_.home)
    bin_.process.kill()
    wipe(bin_.home, LEASE)

    bin_.start()
    bin_.wait_checkpoint()
    restore(bin_.home, backup)
    bin_.process.stop()
    bin_.start()

    assert bin_.restore("configmap/settings")[0] == 0
    assert api.get(CONFIG_MAP, "settings")["data"] == {"v": "1"}
