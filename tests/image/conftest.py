import os
import shutil

import pytest

from tests.image.build import build_image
from tests.support.pulling import closing

__all__ = ["closing"]


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    try:
        yield build_image(folder, real_bases=os.environ.get("BASES") == "real")
    finally:
        shutil.rmtree(folder)  # pytest would keep these gigabytes for three runs
