"""The types of postBuild's results."""

import pytest
import yaml

from tests.support.api import CRD, Kind
from tests.support.deployed import chart, crd_of

POST_BUILD = {"substitute": {"PORT": "8080", "DEBUG": "yes", "TENANT": "007", "COUNT": "2"}}
OBJECTS = """
apiVersion: v1
kind: ConfigMap
metadata: {name: map}
data:
  port: "${PORT}"
  debug: "${DEBUG}"
  tenant: '${TENANT}'
  empty: "${UNSET:-}"
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: ${COUNT}
  minReadySeconds: "${COUNT}"
  paused: "${DEBUG}"
  strategy: {rollingUpdate: {maxSurge: "${COUNT}"}}
  template: {spec: {hostname: "${TENANT}"}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com}
spec:
  group: example.com
  names: {kind: Thing}
  versions:
    - name: v1
      schema:
        openAPIV3Schema:
          properties: {spec: {properties: {count: {type: integer}, id: {type: string}}}}
---
apiVersion: example.com/v1
kind: Thing
metadata: {name: thing}
spec:
  count: "${COUNT}"
  id: ${TENANT}
  quoted: "${PORT}"
  bare: ${PORT}
"""
SOURCES = {
    "plain": {"a.yaml": OBJECTS},
    "kustomize": {"a.yaml": OBJECTS, "kustomization.yaml": "resources: [a.yaml]"},
    "chart": chart({"a.yaml": OBJECTS}),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_result_takes_the_type_of_its_field_or_else_of_its_quotes(render, api, source):
    objects = render(SOURCES[source], postBuild=POST_BUILD)
    assert objects["map"]["data"] == {"port": "8080", "debug": "yes", "tenant": "007", "empty": ""}
    assert objects["web"]["spec"] == {
        "replicas": 2,
        "minReadySeconds": 2,
        "paused": True,
        "strategy": {"rollingUpdate": {"maxSurge": 2}},
        "template": {"spec": {"hostname": "007"}},
    }
    assert objects["thing"]["spec"] == {"count": 2, "id": "007", "quoted": "8080", "bare": 8080}


def test_a_kind_that_arrives_later_still_gets_its_number(api, app, start):
    kind = Kind(f"{api.namespace}.example.com/v1", "things", "Thing")
    thing = f"apiVersion: {kind.api_version}\nkind: Thing\nmetadata: {{name: a}}\n"
    start()
    app.deploy(
        files={"a.yaml": thing + 'count: "${COUNT}"'}, postBuild=POST_BUILD, retryInterval="1s"
    )
    app.wait("Error", "Thing")
    crd = crd_of(kind)
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    crd["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    api.create(CRD, kind.crd_name, crd["spec"])
    app.wait("Ready")
    assert api.get(kind, "a")["count"] == 2


def test_the_quotes_count_at_each_place_and_in_an_inline_patch(render):
    thing = """apiVersion: example.com/v1
kind: Thing
metadata: {name: thing}
spec:
  a: {version: "${V}"}
  b:
    version: ${V}
  listed: ["${V}"]
  none: "${NIL}"
"""
    patch = '- {op: add, path: /spec/tag, value: "${W}"}\n'
    kustomization = {
        "resources": ["a.yaml"],
        "patches": [{"target": {"kind": "Thing"}, "patch": patch}],
    }
    files = {"a.yaml": thing, "kustomization.yaml": yaml.safe_dump(kustomization)}
    objects = render(files, postBuild={"substitute": {"V": "1.10", "W": "2.0", "NIL": "null"}})
    assert objects["thing"]["spec"] == {
        "a": {"version": "1.10"},
        "b": {"version": 1.1},
        "listed": ["1.10"],
        "none": "null",
        "tag": "2.0",
    }
