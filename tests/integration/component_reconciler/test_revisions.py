"""A revision is rendered once. Each chart here holds one lesson from a public chart."""

import base64
import json
import zlib

import pytest
import yaml

from tests.support.api import CONFIG_MAP, CRD, DEPLOYMENT, SECRET, Kind, Refused
from tests.support.artifacts import sha256, tarball
from tests.support.crds import install_kind
from tests.support.deployed import (
    COMPONENT,
    chart,
    config_map,
    crd_of,
    deployment,
    files_of,
)
from tests.support.launcher import QUICK_LEASE
from tests.support.waiting import eventually

RANDOM = "{{ randAlphaNum 16 | b64enc }}"
KEPT = (
    '{{ with lookup "v1" "Secret" .Release.Namespace "db" }}{{ .data.password }}'
    f"{{{{ else }}}}{RANDOM}{{{{ end }}}}"
)


def secret(name, **data):
    lines = "".join(f"  {key}: {value}\n" for key, value in data.items())
    return f"apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\ndata:\n{lines}"


def with_checksum(**secrets):
    """A chart whose Deployment rolls whenever the last of these templates changes."""
    web = deployment("web")
    web["spec"]["template"]["metadata"]["annotations"] = {"checksum": "SUM"}
    path = f'(print .Template.BasePath "/{list(secrets)[-1]}.yaml")'
    text = yaml.safe_dump(web).replace("SUM", f"{{{{ include {path} . | sha256sum }}}}")
    return chart({**{f"{name}.yaml": each for name, each in secrets.items()}, "web.yaml": text})


def random_beside(shown):
    """A chart with a random password, and a ConfigMap that shows this expression."""
    text = yaml.safe_dump(config_map("out", "SHOWN")).replace("SHOWN", f"{{{{ {shown} | quote }}}}")
    return chart({"db.yaml": secret("db", password=RANDOM), "out.yaml": text})


def password(api):
    return (found := api.get(SECRET, "db")) and found["data"]["password"]


def helm_runs(service):
    return service.metric("holdfast_program_runs_total", program="helm")


def stored(status):
    return next(each for each in status["conditions"] if each["type"] == "Stored")


@pytest.mark.parametrize(
    "secrets",
    [
        {"db": secret("db", password=KEPT, token=RANDOM)},
        {"db": secret("db", password=KEPT), "other": secret("other", token=RANDOM)},
        {"db": secret("db", password=KEPT)},
    ],
    ids=["beside a token", "token elsewhere", "alone"],
)
def test_a_chart_that_looks_up_its_own_secret_rolls_out_once(api, app, start, workloads, secrets):
    service = start()
    app.deploy(files=with_checksum(**secrets), requeueInterval="1s", timeout="1h")
    first = app.wait("Ready")
    data, runs = api.get(SECRET, "db")["data"], helm_runs(service)
    eventually(lambda: app.status()["lastObservedAt"] > first["lastObservedAt"], "a requeue")
    assert app.pass_once()["revision"] == 1 and helm_runs(service) == runs
    assert api.get(DEPLOYMENT, "web")["metadata"]["generation"] == 1
    assert api.get(SECRET, "db")["data"] == data


def test_a_failover_runs_no_helm_writes_nothing_and_repairs_the_same_password(
    api, app, start, proxy, tmp_path
):
    config = {"leaderElection": QUICK_LEASE}
    leader = start(elect=True, config=config)
    app.deploy(files=random_beside("1"))
    status, first = app.wait("Ready"), password(api)
    assert [each["type"] for each in status["conditions"]] == ["Ready", "Stored", "Bookkeeping"]
    standby = start(elect=True, via=proxy, config=config | {"workDir": str(tmp_path / "empty")})
    leader.kill()
    eventually(lambda: proxy.seen("GET .*/configmaps/out"), "the standby has taken over")
    assert app.pass_once()["conditions"] == status["conditions"]
    assert [each.url for each in proxy.writes() if "/components/app/status" not in each.url] == []
    api.delete(SECRET, "db")
    assert eventually(lambda: password(api)) == first
    assert helm_runs(standby) == 0


def test_two_components_of_one_chart_get_different_passwords(api, app, start):
    start()
    app.deploy(files=chart({"db.yaml": secret("{{ .Release.Name }}", password=RANDOM)}))
    app.create("twin", sourceRef={"blueprint": {"name": "app"}})
    for name in ("app", "twin"):
        app.wait("Ready", name=name)
    assert api.get(SECRET, "app")["data"] != api.get(SECRET, "twin")["data"]


def test_only_a_change_that_a_render_reads_makes_new_random_values(api, app, start):
    service = start()
    app.deploy(files=random_beside("1"))
    app.wait("Ready")
    first, runs, names = password(api), helm_runs(service), app.store()
    unread = {"timeout": "1h", "requeueInterval": "1h", "sticky": True, "updatePolicy": "SsaMerge"}
    for revision, (name, value) in enumerate(unread.items(), 2):
        app.edit(**{name: value})
        assert f"revision {revision} " in stored(app.wait("Ready", revision=revision))["message"]
    api.annotate(COMPONENT, "app", {"note": "hello"})
    app.wait("Ready", revision=6)
    assert (password(api), helm_runs(service), app.store()) == (first, runs, names)
    app.edit(values={"a": 1})
    app.wait("Ready", revision=7)
    assert password(api) != first
    assert len(app.store()) == 2 and set(names) < set(app.store())


def test_a_lookup_of_someone_elses_object_is_followed(api, app, start, proxy):
    start(via=proxy)
    shown = '(lookup "v1" "ConfigMap" .Release.Namespace "theirs") | dig "data" "v" "absent"'
    app.deploy(files=random_beside(shown))
    app.wait_value("out", "absent")
    api.create(CONFIG_MAP, "theirs", data={"v": "1"})
    assert app.pass_once()["revision"] == 2 and app.value("out") == "1"
    first = password(api)
    for value in ("for a moment", "1"):  # only its resourceVersion is new afterwards
        api.patch(CONFIG_MAP, "theirs", {"data": {"v": value}})
    fault = proxy.inject("GET .*/configmaps/theirs", status=403)
    assert app.pass_once()["state"] == "Error"
    fault.lift()
    assert app.wait("Ready")["revision"] == 2 and password(api) == first


def test_own_objects_and_stored_revisions_are_no_news_to_a_list(api, app, start, workloads):
    def count(kind):
        return f'(len (lookup "v1" "{kind}" .Release.Namespace "").items)'

    files = random_beside(f"add {count('Secret')} {count('Pod')}")
    start()
    app.deploy(files=files | {"templates/web.yaml": yaml.safe_dump(deployment("web"))})
    app.wait("Ready")
    assert app.pass_once()["revision"] == 1 and app.value("out") == "0"
    app.secret("theirs")
    assert app.pass_once()["revision"] == 2


def test_only_an_api_that_the_chart_asks_about_starts_a_render(api, app, start):
    asked, other = (Kind(f"{e}.{api.namespace}.example.com/v1", "things", "Thing") for e in "ab")
    service = start()
    app.deploy(files=random_beside(f'.Capabilities.APIVersions.Has "{asked.api_version}"'))
    app.wait("Ready")
    for kind, revision, shown in ((other, 1, "false"), (asked, 2, "true")):
        service.kill()  # a new process has not cached what is served
        install_kind(api, kind)
        eventually(lambda kind=kind: kind.api_version in api.request("GET", "/apis").data.decode())
        service = start()
        assert (app.pass_once()["revision"], app.value("out")) == (revision, shown)


def test_a_chart_sees_its_own_crds_at_once_and_they_start_no_render(api, app, start):
    thing = Kind(f"{api.namespace}.example.com/v1", "things", "Thing")
    files = random_beside(f'.Capabilities.APIVersions.Has "{thing.api_version}/Thing"')
    first = start()
    app.deploy(files=files | {"crds/thing.yaml": yaml.safe_dump(crd_of(thing))})
    app.wait("Ready")
    first.kill()
    second = start()
    assert (app.pass_once()["revision"], app.value("out"), helm_runs(second)) == (1, "true", 0)
    app.remove()
    assert api.get(CRD, thing.crd_name) is None


def test_a_pin_is_applied_from_the_store_when_its_artifact_has_gone(app, start, web):
    packed = tarball(files_of(deployment("web"), config_map("late", options={"apply-order": 1})))
    url = web.serve("/app.tgz", packed, headers={"ETag": sha256(packed)})
    first = start()
    app.create(sourceRef={"httpRepository": {"url": url}}, sticky=True, timeout="1h")
    app.wait("Processing/Processing", "waiting for")
    first.kill()
    web.serve("/app.tgz", status=404)
    start()
    app.report_ready()
    app.wait_value("late", "1")
    assert app.wait("Error", "HTTP 404")["lastAppliedDigest"] == sha256(packed)


def test_a_revision_is_an_immutable_secret_that_goes_with_its_component(api, app, start):
    start()
    uid = app.deploy(config_map("a"))["metadata"]["uid"]
    status, (name,) = app.wait("Ready"), app.store()
    found = api.get(SECRET, name)
    packed = base64.b64decode(found["data"]["content"])
    assert found["immutable"] and sha256(packed) in stored(status)["message"]
    assert [each["uid"] for each in found["metadata"]["ownerReferences"]] == [uid]
    assert json.loads(zlib.decompress(packed))["objects"][0]["body"]["data"] == {"v": "1"}
    app.remove()
    assert api.names(SECRET) == []


def test_a_large_revision_is_split(api, app, start):
    noise = (
        "{{ range until 4 }}\n---\n" + secret("s{{ . }}", v="{{ randBytes 600000 }}") + "{{ end }}"
    )
    first = start()
    app.deploy(files=chart({"noise.yaml": noise}))
    app.wait("Ready")
    data = api.get(SECRET, "s3")["data"]
    assert len(app.store()) == 3
    first.kill()
    api.delete(SECRET, "s3")
    start()
    assert eventually(lambda: api.get(SECRET, "s3"))["data"] == data
    assert app.wait("Ready")["revision"] == 1


def forge(api, app):
    """Puts a well-formed revision with other content in place of the stored one."""
    (name,) = app.store()
    found = api.get(SECRET, name)
    content = json.loads(zlib.decompress(base64.b64decode(found["data"]["content"])))
    content["objects"].append({"body": config_map("forged"), "origin": "x"})
    data = {"content": base64.b64encode(zlib.compress(json.dumps(content).encode())).decode()}
    metadata = {each: found["metadata"][each] for each in ("labels", "annotations")}
    api.delete(SECRET, name)
    api.create(SECRET, name, metadata=metadata, type=found["type"], data=data)
    return name, found["data"]


@pytest.mark.parametrize("harm", ["deleted", "forged"])
def test_a_harmed_store_is_restored_from_memory(api, app, start, proxy, harm):
    start(via=proxy)
    app.deploy(files=random_beside("1"))
    app.wait("Ready")
    app.pass_once()
    proxy.freeze_watches("/secrets")
    name, data = forge(api, app)
    if harm == "deleted":
        api.delete(SECRET, name)
    proxy.thaw()
    eventually(lambda: (api.get(SECRET, name) or {}).get("data") == data, "it is back")
    assert app.pass_once()["revision"] == 1 and app.value("forged") is None


@pytest.mark.parametrize("harm", ["deleted", "forged"])
def test_a_lost_revision_is_a_new_one_with_the_same_password(api, app, start, holdfast, harm):
    service = start()
    app.deploy(files=random_beside(".Release.IsInstall"))
    app.wait("Ready")
    first = password(api)
    service.kill()
    forge(api, app) if harm == "forged" else app.lose_store()
    status, out, _ = holdfast("doctor", "--service=component-reconciler")
    assert status == 1 and "the Secrets of revision 1 are gone or were changed" in out
    start()
    assert stored(app.wait("Ready", revision=2))["status"] == "True"
    assert api.wait_event("app", "RevisionLost", "revision 1")["type"] == "Warning"
    assert (password(api), app.value("out"), app.value("forged")) == (first, "true", None)
    assert len(app.store()) == 1 + (harm == "forged")  # the history still names the first
    assert holdfast("doctor", "--service=component-reconciler")[0] == 0


def test_a_refused_revision_lives_in_memory_and_says_so(api, app, start, proxy, holdfast):
    fault = proxy.inject("POST .*/secrets", status=403)
    service = start(via=proxy, config={"rendering": {"cacheSize": "1"}})
    app.deploy(files=random_beside("1"))
    condition = stored(app.wait("Ready", "revision 1 is kept in memory only"))
    assert (condition["status"], condition["reason"]) == ("False", "Refused")
    assert "kept in memory only" in holdfast("doctor", "--service=component-reconciler")[1]
    first, runs = password(api), helm_runs(service)
    app.deploy(config_map("other"), name="other")  # it would push any other out of the cache
    app.wait("Ready", name="other")
    api.delete(SECRET, "db")
    assert eventually(lambda: password(api)) == first and helm_runs(service) == runs
    app.remove("other")
    fault.lift()
    assert stored(app.pass_once())["status"] == "True" and app.store()


def test_a_revision_that_is_lost_again_and_again_stays_the_install(api, app, start):
    absent = '{{ if not (lookup "v1" "Secret" .Release.Namespace "db") }}\n'
    hook = config_map("migrate", options={"helm.sh/hook": "pre-upgrade"})
    templates = {"db.yaml": absent + secret("db", password=RANDOM) + "{{ end }}"}
    service = start()
    app.deploy(files=chart(templates | files_of(hook)))
    app.wait("Ready")
    first = password(api)
    app.edit(timeout="1h")
    for revision in (2, 3, 4):
        app.wait("Ready", revision=revision)
        assert (password(api), app.value("migrate")) == (first, None)
        service.kill()
        app.lose_store()
        service = start()


def test_a_rebuild_hides_no_change_that_was_counted_but_not_applied(api, app, start):
    config = secret("db", ini='{{ print "pw=" .Values.pw " salt=" (randAlpha 8) | b64enc }}')
    service = start()
    app.secret("values", values="pw: first")
    app.deploy(config_map("base"), name="base")
    app.deploy(
        files=with_checksum(db=config),
        valuesFrom=[{"name": "values"}],
        dependencies=[{"name": "base"}],
    )
    app.report_ready()
    app.wait("Ready")
    app.edit("base", suspend=True)
    app.wait("Pending", "the dependency")
    app.secret("values", values="pw: second")
    status = app.wait("Pending", revision=2)
    service.kill()
    app.lose_store()  # as release 0.1.0 would have left it
    api.patch(COMPONENT, "app", {"status": {"conditions": status["conditions"][:1]}}, "status")
    template = api.get(DEPLOYMENT, "web")["spec"]["template"]
    app.edit("base", suspend=False)
    start()
    app.wait("Processing", "waiting for", revision=2)
    assert base64.b64decode(api.get(SECRET, "db")["data"]["ini"]).startswith(b"pw=second ")
    assert api.get(DEPLOYMENT, "web")["spec"]["template"] != template


def test_a_full_quota_costs_no_history(api, app, start, controller_manager):
    quota = Kind("v1", "resourcequotas", "ResourceQuota")
    controller_manager("resourcequota")
    api.create(quota, "two", {"hard": {"secrets": "2"}})
    eventually(lambda: api.get(quota, "two")["status"].get("used"), "the quota counts")
    start()
    app.deploy(files=random_beside("1"))
    app.wait("Ready")
    first = app.store()
    app.publish(files=random_beside("2"))
    app.wait("Ready", "kept in memory only")
    assert app.pass_once()["state"] == "Ready" and app.store() == first


def test_admission_that_blocks_the_store_blocks_no_component(api, app, start):
    webhooks = Kind(
        "admissionregistration.k8s.io/v1",
        "validatingwebhookconfigurations",
        "ValidatingWebhookConfiguration",
        False,
    )
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "DELETE"]}
    webhook = {
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "absent", "namespace": api.namespace}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
        "rules": [rule | {"resources": ["secrets"]}],
    }

    def is_refused():
        try:
            api.request("POST", api.path(SECRET) + "?dryRun=All", {"metadata": {"name": "a"}})
        except Refused:
            return True
        return False

    start()
    app.deploy(config_map("a"))
    app.wait("Ready")
    api.create(webhooks, api.namespace, webhooks=[webhook])
    eventually(is_refused, "the webhook is in force")
    assert "kept in memory only" in app.update(config_map("a", "2"))["conditions"][0]["message"]
    app.remove()
    api.delete(webhooks, api.namespace)


def test_a_claim_that_looked_up_its_volume_is_created_anew_without_it(api, app, start, workloads):
    claims = Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim")
    template = """apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  {{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace "data" }}
  volumeName: {{ .spec.volumeName }}
  {{- end }}
"""
    start()
    app.deploy(files=chart({"claim.yaml": template}))
    app.wait("Ready")
    app.edit(values={"a": 1})
    app.wait("Ready", revision=2)
    old = api.get(claims, "data")["spec"]["volumeName"]
    api.delete(claims, "data")
    eventually(lambda: (e := api.get(claims, "data")) and e["spec"].get("volumeName", old) != old)
    app.wait("Ready", revision=2)


def test_a_render_that_cannot_be_applied_yet_is_not_repeated(api, app, start):
    api.create(CONFIG_MAP, "out")
    service = start()
    app.deploy(files=random_beside("1"), adoptionPolicy="Never")
    app.wait("Error", "exists already")
    runs = helm_runs(service)
    api.delete(CONFIG_MAP, "out")
    app.wait("Ready", revision=1)
    assert helm_runs(service) == runs


def test_diff_uses_the_stored_random_values(app, start, holdfast):
    start()
    app.deploy(files=random_beside("1"))
    app.wait("Ready")
    assert holdfast("diff", "app")[:2] == (0, "")


def test_a_replaced_secret_is_put_right_although_the_status_was_saved_on_it(api, app, start, proxy):
    start(via=proxy)
    app.deploy(deployment("web"))
    app.wait("Processing", "waiting for")
    (name,) = app.store()
    real = api.get(SECRET, name)
    proxy.freeze_watches("secrets")
    app.lose_store()
    metadata = {field: real["metadata"][field] for field in ("labels", "annotations")}
    api.create(SECRET, name, metadata=metadata, type=real["type"], data={"content": "eA=="})
    app.report_ready()
    app.wait("Ready")
    eventually(lambda: api.get(SECRET, name)["metadata"].get("ownerReferences"), "it is patched")
    proxy.thaw()
    app.pass_once()
    eventually(lambda: (api.get(SECRET, name) or {}).get("data") == real["data"])
