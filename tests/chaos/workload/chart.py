"""One release of a shop's chart, which generates a password and may have a flaw."""

from typing import NamedTuple

import yaml

from tests.chaos.workload.actor import FAILING, GOOD, HANGING
from tests.chaos.workload.protection import TIER
from tests.support.api import CONFIG_MAP, DEPLOYMENT, SECRET
from tests.support.deployed import chart, config_map, manifest
from tests.support.rules import pod_spec, workload

REFUSED, UNRENDERABLE = "refused", "unrenderable"
KINDS = GOOD, FAILING, HANGING, REFUSED, UNRENDERABLE
_FORCED = {"kustomize.toolkit.fluxcd.io/force": "enabled"}


class Release(NamedTuple):
    shop: str
    #: No other release has it.
    serial: int
    kind: str
    #: The name of its ConfigMap, which it may share with the release before.
    settings: str
    #: The value of a ConfigMap that is made anew whenever it changes.
    token: int

    @property
    def image(self):
        return f"{self.kind}:{self.serial}"

    @property
    def files(self):
        pod = pod_spec(config_map=self.settings, containers=[{"name": "a", "image": self.image}])
        # `inputs` tells the checker which renders had the same release and values.
        data = {
            "password": "{{ randAlphaNum 16 | b64enc }}",
            "inputs": f'{{{{ printf "{self.serial}/%v" .Values.a | b64enc }}}}',
        }
        objects = [
            manifest(DEPLOYMENT, self.shop, spec={"replicas": 1, **workload(self.shop, pod)}),
            config_map(self.settings, self.image, metadata={"labels": {TIER: "a"}}),
            manifest(SECRET, self.shop, data=data),
            config_map(f"{self.shop}-token", str(self.token), _FORCED, immutable=True),
        ]
        if self.kind == REFUSED:
            objects.append(manifest(CONFIG_MAP, f"{self.shop}-refused", data={"no/key": ""}))
        failure = '{{ fail "a flaw" }}' * (self.kind == UNRENDERABLE)
        return chart({"all.yaml": yaml.safe_dump_all(objects, width=200) + failure})
