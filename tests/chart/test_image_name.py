"""Which image the Pods get, from a checkout's chart and from a released one."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.api import DEPLOYMENT
from tests.support.chart import CHART, REPOSITORY, ROOT, HelmFailed

OLD, NEW = (f"sha256:{digit * 64}" for digit in "01")


def image_of(deployment):
    return deployment["spec"]["template"]["spec"]["containers"][0]["image"]


@pytest.fixture
def released(tmp_path):
    """Makes a chart of this version, which the release workflow's own command gives its image."""
    workflow = (ROOT / ".github/workflows/release.yaml").read_text()
    (command,) = re.findall(r"sed -i .*", workflow)

    def make(version, digest):
        chart = shutil.copytree(CHART, tmp_path / version / "charts/holdfast")
        about = yaml.safe_load((chart / "Chart.yaml").read_text())
        about |= {"version": version, "appVersion": version}
        (chart / "Chart.yaml").write_text(yaml.safe_dump(about))
        variables = {"IMAGE": REPOSITORY, "DIGEST": digest}
        subprocess.run(
            ["/bin/bash", "-c", command], cwd=chart.parents[1], env=variables, check=True
        )
        return chart

    return make


@pytest.mark.parametrize(
    ("image", "complaint"),
    [
        ({}, "set image.repository to"),
        ({"repository": "REGISTRY/holdfast"}, "Set it to your registry"),
        ({"repository": "https://example.com/holdfast"}, "Set it to your registry"),
        ({"repository": "/holdfast"}, "Set it to your registry"),
        ({"repository": "holdfast:dev"}, "A tag belongs in image.tag"),
        ({"repository": "example.com:5000/holdfast:1"}, "A tag belongs in image.tag"),
        ({"repository": f"{REPOSITORY}@{OLD}"}, "a digest in image.digest"),
        ({"repository": REPOSITORY, "tag": "holdfast:dev"}, "Set it to a tag alone"),
        ({"repository": REPOSITORY, "digest": OLD}, "Set image.tag to"),
    ],
)
def test_an_image_that_would_not_run_as_named_is_refused(template, image, complaint):
    with pytest.raises(HelmFailed, match=complaint):
        template({"image": image})


@pytest.mark.parametrize(
    "repository",
    ["holdfast", "localhost:5000/a/b", "My.Example.com/a_b/c--d.e", "[::1]:5000/holdfast"],
)
def test_a_valid_repository_is_taken(template, repository):
    objects = template({"image": {"repository": repository, "tag": "dev"}})
    assert image_of(objects["Deployment/holdfast-crdwatch"]) == f"{repository}:dev"


@pytest.mark.parametrize(
    ("image", "wanted"),
    [
        ({"tag": "dev"}, f"{REPOSITORY}:dev"),
        ({"repository": "mine"}, "mine:1.0.0"),
        ({"tag": "dev", "digest": NEW}, f"{REPOSITORY}:dev@{NEW}"),
    ],
)
def test_a_releases_digest_goes_only_with_its_own_image(template, released, image, wanted):
    objects = template({"image": image}, chart=released("1.0.0", OLD))
    assert image_of(objects["Deployment/holdfast-crdwatch"]) == wanted


@pytest.mark.parametrize("flag", ["--reuse-values", "--reset-then-reuse-values"])
def test_an_upgrade_brings_the_later_releases_digest(api, helm, released, flag):
    helm("install", "holdfast", released("1.0.0", OLD))
    assert image_of(api.get(DEPLOYMENT, "holdfast-crdwatch")) == f"{REPOSITORY}:1.0.0@{OLD}"
    helm("upgrade", "holdfast", released("1.1.0", NEW), flag)
    assert image_of(api.get(DEPLOYMENT, "holdfast-crdwatch")) == f"{REPOSITORY}:1.1.0@{NEW}"
