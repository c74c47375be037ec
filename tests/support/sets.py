"""A ComponentSet on a repository that a real git server offers."""

import yaml

from tests.support.api import Kind
from tests.support.deployed import COMPONENT, config_map
from tests.support.waiting import eventually

COMPONENT_SET = Kind("holdfast.dev/v1alpha1", "componentsets", "ComponentSet")
STAGES = "dev", "staging", "prod"


def waves_of(*stages, variable="env", **first):
    return [
        {"match": {variable: name}, **(first if not at else {})} for at, name in enumerate(stages)
    ]


def spec_of(url, stages=STAGES, member=None, **fields):
    """By default each member deploys the repository's root, with the variable ENV."""
    spec = {
        "sourceRef": {"git": {"url": url, "interval": "1s"}},
        "postBuild": {"substitute": {"ENV": "${set.env}"}},
    }
    return {
        "generators": [{"list": [{"env": name} for name in stages]}],
        "template": {"metadata": {"name": "shop-${set.env}"}, "spec": spec | (member or {})},
        **fields,
    }


class Fleet:
    def __init__(self, api, forge):
        self.api, self.repository = api, forge.repository("shop")

    def commit(self, value, *more):
        """Each member gets a ConfigMap with this value, named after its ENV."""
        return self.repository.commit(
            {"all.yaml": yaml.safe_dump_all([config_map("${ENV}", value), *more])}, f"Say {value}"
        )

    def create(self, stages=STAGES, member=None, **fields):
        spec = spec_of(self.repository.url, stages, member, **fields)
        return self.api.create(COMPONENT_SET, "shop", spec)

    def edit(self, **spec):
        return self.api.patch(COMPONENT_SET, "shop", {"spec": spec})

    def set_stages(self, *stages):
        return self.edit(generators=[{"list": [{"env": name} for name in stages]}])

    def status(self):
        return self.api.get(COMPONENT_SET, "shop")["status"]

    def wait(self, reason, *mentioning, **fields):
        seen = {}

        def reached():
            obj = self.api.get(COMPONENT_SET, "shop")
            seen["status"] = status = obj["status"]
            ready = status.get("conditions", [{}])[0]
            return (
                status["observedGeneration"] == obj["metadata"]["generation"]
                and ready.get("reason") == reason
                and all(text in ready["message"] for text in mentioning)
                and fields.items() <= status.items()
                and status
            )

        return eventually(reached, [reason, mentioning, fields, seen])

    def pins(self):
        """The commit of each member, by its name without the set's."""
        return {
            e["metadata"]["name"].removeprefix("shop-"): e["spec"]["sourceRef"]["git"].get("commit")
            for e in self.api.list(COMPONENT, "labelSelector=holdfast.dev/set%3Dshop")
        }

    def generations(self):
        return {
            e["metadata"]["name"]: e["metadata"]["generation"] for e in self.api.list(COMPONENT)
        }
