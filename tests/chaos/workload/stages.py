"""The stages: a ComponentSet that rolls commits out in three waves, and takes bad ones back."""

import yaml

from tests.chaos.workload.actor import FAILING, GOOD, HANGING, Actor
from tests.support.deployed import COMPONENT, deployment
from tests.support.sets import COMPONENT_SET, spec_of

WAVES = ("dev0", "dev1"), ("staging",), ("prod",)
_STAGES = [name for wave in WAVES for name in wave]


class Stages(Actor):
    services, share, namespace = ("component-reconciler",), 0.03, "stages"
    idle_pause = 0.3

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._repository, source = self._sources.repository("stages")
        self._publish(GOOD)
        waves = [{"match": {"env": list(each)}, "maxParallel": 1} for each in WAVES]
        spec = spec_of(source["git"]["url"], _STAGES, {"timeout": "8s"}, waves=waves)
        self.api.create(COMPONENT_SET, "shop", spec | {"failurePolicy": "RollBack"})

    def weights(self):
        return {self._report_rollouts: 30, self._publish: 4, self._meddle: 1}

    def let_go(self):
        self._publish(GOOD)

    def help_along(self):
        self._report_rollouts()
        if self._reason() == "RolledBack" and self._status()["sourceRevision"].endswith(
            self.latest
        ):
            self._publish(GOOD)  # a good one, too, times out if nobody reports it ready

    def _status(self):
        return self.api.get(COMPONENT_SET, "shop").get("status", {})

    def _reason(self):
        return self._status().get("conditions", [{}])[0].get("reason")

    def _publish(self, kind=None):
        # Mostly, a rollout gets the time to reach the last wave.
        if not kind and self._reason() == "Processing" and self._random.random() < 0.9:
            return None
        kind = kind or self._random.choices([GOOD, FAILING, HANGING], [10, 3, 1])[0]
        self.image = f"{kind}:{next(self._serial)}"
        files = {"all.yaml": yaml.safe_dump(deployment("${ENV}", self.image))}
        self.latest = self._repository.commit(files)
        return self.latest

    def _meddle(self):
        member = f"shop-{self._random.choice(_STAGES)}"
        if self._random.random() < 0.5:
            return self._delete(COMPONENT, member)
        return self.api.patch(COMPONENT, member, {"spec": {"timeout": "9s"}})
