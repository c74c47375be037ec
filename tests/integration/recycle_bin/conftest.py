import pytest

from tests.support.api import LEASE
from tests.support.recycle_bin import Bin


@pytest.fixture
def bin_(new_namespace, launch, holdfast):
    yield (made := Bin(new_namespace(), launch, holdfast))
    for process in launch.started:
        process.kill()
    made.home.delete(LEASE)  # or later tests would find two bins
