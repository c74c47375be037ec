"""A Component says why it fails, and no part of a Secret's value gets out with that."""

import json
import random
import re
from itertools import cycle

import pytest
import yaml

from holdfast_notifier.news import DEFAULT_EVENTS
from holdfast_sandbox import http
from tests.support.api import (
    CONFIG_MAP,
    DEPLOYMENT,
    EVENT,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    Kind,
    Refused,
)
from tests.support.data import bind, claim
from tests.support.deployed import COMPONENT, POD, chart, config_map, deployment, files_of, manifest
from tests.support.leaks import VALUES, leaked
from tests.support.notifying import add_notifier, wait_notifier
from tests.support.waiting import eventually

ADMISSION = "admissionregistration.k8s.io/v1"
POLICY = Kind(ADMISSION, "validatingadmissionpolicies", "ValidatingAdmissionPolicy", False)
BINDING = Kind(
    ADMISSION, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding", False
)
PHRASE = " ".join(VALUES["phrase"](random.Random(0)).split()[:40])


@pytest.fixture
def published(api, web):
    """Gives all that the services have made public, once each Component's Event is written."""

    def collect(*services):
        components = api.list(COMPONENT)
        for each in components:
            ready = each["status"]["conditions"][0]
            api.wait_event(each["metadata"]["name"], ready["reason"], ready["message"][:100])
        texts = [each.output() for each in services]
        texts.append(http.get(services[-1].port("metrics"), "/metrics")[1])
        texts += (body.decode() for *_, body in web.requests)
        listed = [each["status"] for each in components] + api.list(EVENT)
        return "\n".join([*texts, json.dumps(listed, ensure_ascii=False)])

    return collect


def substituting(app, body, value, name="app"):
    app.secret(name, VALUE=value)
    files = {"all.yaml": body} if isinstance(body, str) else files_of(body)
    app.deploy(files=files, name=name, postBuild={"substituteFrom": [{"name": name}]})


def templating(app, template, value, name="app"):
    app.secret(name, values=yaml.safe_dump({"v": value, "words": ["invalid", "name", "default"]}))
    app.deploy(files=chart({"all.yaml": template}), name=name, valuesFrom=[{"name": name}])


def pod():
    env = [{"name": "PASSWORD", "value": "${VALUE}"}]
    return manifest(POD, "db", spec={"containers": [{"name": "a", "image": "db:1", "env": env}]})


def labelled(value):
    return config_map("a", metadata={"labels": {"app": value}})


def mismatched(value):
    body = deployment("web")
    body["spec"]["template"]["metadata"] = {"labels": {"app": value}}
    return body


def template_of(body, expression):
    return yaml.safe_dump(body).replace("HERE", f"{{{{ {expression} }}}}")


@pytest.mark.parametrize(
    ("deploy", "source", "value", "why"),
    [
        pytest.param(
            substituting,
            mismatched("${VALUE}"),
            "IVwtds5pdm&VQbOwa7eX9<Bg5qEkaXo7",
            "`selector` does not match template `labels`",
            id="escaped by Go",
        ),
        pytest.param(
            substituting,
            labelled("${VALUE}"),
            PHRASE,
            "metadata.labels: Invalid value",
            id="longer than the message",
        ),
        pytest.param(
            substituting,
            manifest(SERVICE, "a", spec={"ports": [{"port": "${VALUE}"}]}),
            "0849173265",
            "spec.ports[0].port: Invalid value: ***: must be between 1 and 65535",
            id="retyped by substitution",
        ),
        pytest.param(
            templating,
            template_of(labelled("HERE"), 'print .Values.v | printf "%q"'),
            849173265071,
            'ConfigMap "a" is invalid: metadata.labels: Invalid value: ***: a valid label',
            id="retyped by helm",
        ),
        pytest.param(
            templating,
            template_of(config_map("a", "HERE"), "tpl .Values.v ."),
            "Ab3dE6gH9j{{H4rEStUaKA}}Kl2mN5pQ8r",
            'function "***" not defined',
            id="quoted by tpl",
        ),
    ],
)
def test_a_refused_value_stays_secret(app, start, published, deploy, source, value, why):
    service = start()
    deploy(app, source, value)
    app.wait("Error", why)
    assert not leaked(str(value), published(service))


def test_rotated_values_stay_secret_after_a_restart_and_in_a_diff(
    api, app, start, published, holdfast
):
    values = [VALUES["token"](random.Random(each)) for each in range(4)]
    api.create(SERVICE_ACCOUNT, "default")
    services = [start()]
    substituting(app, pod(), values[0])
    app.wait("Processing", "not ready")
    for revision, value in enumerate(values[1:3], 2):
        app.secret("app", VALUE=value)
        status = app.wait("Error", "changes spec.containers[0].env[0].value", revision=revision)
    assert "pod updates may not change fields" in status["conditions"][0]["message"]
    services[0].kill()
    services.append(start())
    # The Pod still has the first value, which is in neither the running nor the previous revision.
    api.annotate(POD, "db", {"holdfast.dev/paused": "true"})
    api.patch(POD, "db", {"status": {"phase": "Failed", "message": f"not {values[0]}"}}, "status")
    app.wait("Error", "it has failed: not ***")
    api.annotate(POD, "db", {"holdfast.dev/paused": None})
    app.edit(suspend=True)
    app.wait("Pending/Suspended")
    app.secret("app", VALUE=values[3])
    refused = holdfast("diff", "app")
    app.publish(config_map("other"))
    pruned = holdfast("diff", "app")
    assert "pod updates may not change" in refused[2] and "value: ***" in pruned[1]
    text = published(*services) + str((refused, pruned))
    assert not any(leaked(each, text) for each in values)


def test_a_policy_that_quotes_a_secret_is_masked_on_apply_and_on_deletion(
    api, app, start, published
):
    def denies(name):
        probe = manifest(SECRET, name, stringData={"key": "x"})
        try:
            api.request("POST", api.path(SECRET) + "?dryRun=All", probe)
        except Refused as refusal:
            return "policy" in str(refusal).lower()

    old, new = (VALUES["token"](random.Random(each)) for each in "ab")
    service = start()
    substituting(app, manifest(SECRET, "db", stringData={"key": "${VALUE}"}), old)
    app.wait("Ready")
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["*"]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}}
    validation = {
        "expression": "!(request.name in ['db', 'probe'])",
        "messageExpression": "'it held ' + string(oldObject.data.key)",
    }
    constraints = {"resourceRules": [rule], "namespaceSelector": selector}
    api.create(
        POLICY, api.namespace, {"matchConstraints": constraints, "validations": [validation]}
    )
    api.create(BINDING, api.namespace, {"policyName": api.namespace, "validationActions": ["Deny"]})
    try:
        eventually(lambda: denies("probe"), "the policy is in force")
        app.secret("app", VALUE=new)
        app.wait("Error", "it held ***")
        api.delete(COMPONENT, "app")
        app.wait("Error", "it held *** (HTTP 422). spec.deletePolicy Orphan")
        text = published(service)
        assert not leaked(old, text) and not leaked(new, text)
    finally:
        api.delete(BINDING, api.namespace)
        api.delete(POLICY, api.namespace)


#: What a chart may do to a value.
FILTERS = [
    "toString",
    "upper",
    "b64enc",
    "urlquery",
    "toJson",
    'printf "u:%s" | b64enc',
    "trunc 30",
]
#: Each is refused for what it has at HERE, in these words.
REFUSED = [
    (labelled("HERE!"), "metadata.labels: Invalid value"),
    (mismatched("HERE!"), "is invalid: "),
    (manifest(CONFIG_MAP, "a", immutable="HERE!"), "expected boolean"),
    (manifest(SECRET, "a", data={"key": "HERE!"}), "base64"),
    (manifest(SERVICE, "a", spec={"type": "HERE!"}), "Unsupported value"),
]
#: No chart may set these annotations.
MISANNOTATED = [
    (config_map("a", options={"update-policy": "HERE!"}), "not one of"),
    (config_map("a", options={"reapply-interval": "HERE!"}), "is not a duration"),
    (config_map("a", options={"status-hint": "HERE!"}), "status-hint"),
    (config_map("a", options={"holdfast.dev/ignore-fields": "HERE!"}), "is not a path"),
]
#: Templates that fail with the value, which stands for the %s.
FAILING = [
    ('{{ %s | printf "bad: %%q" | fail }}', "bad: "),
    ('{{ tpl (%s | printf "{{ x%%s }}") . }}', "tpl"),
    (json.dumps(config_map("a")).replace('"v"', '? {{ %s | printf "%%s!" | toJson }} '), "data["),
]


def cases(rng):
    """How each Component is deployed and from what, and what it then has to say."""

    def filtered():
        return f".Values.v | toString | {rng.choice(FILTERS)}"

    for body, why in (*REFUSED, *MISANNOTATED):
        yield substituting, json.dumps(body).replace("HERE", "${VALUE}"), why
    for body, why in REFUSED:
        expression = f'{{{{ {filtered()} | printf "%s!" | toJson }}}}'
        yield templating, json.dumps(body).replace('"HERE!"', expression), why
    for template, why in FAILING:
        yield templating, template % filtered(), why


def tell_every_event(api, app, web, rng, events):
    """Take one Component through every event, with a planted value in each of its objects."""
    value = f"planted{rng.getrandbits(64):x}"
    kept, data = config_map("story", "${VALUE}"), claim("story")
    data["metadata"]["annotations"] = {"note": "${VALUE}"}

    def wait_told(event):
        def told():
            bodies = (json.loads(body) for _, path, body in web.requests if path == "/Webhook")
            return {e["event"] for body in bodies for e in body["events"] if e["name"] == "story"}

        return eventually(lambda: event in told() and told(), f"{event} is told")

    app.secret("story", VALUE=value)
    post_build = {"substituteFrom": [{"name": "story"}]}
    app.deploy(
        kept, data, name="story", postBuild=post_build, wait=False, rollbackPolicy="OnFailure"
    )
    wait_told("Deployed")
    api.patch(CONFIG_MAP, "story", {"data": dict.fromkeys(kept["data"], f"{value}!")})
    wait_told("Drift")
    bind(api, "story")
    app.publish(kept, name="story")
    wait_told("Retained")
    app.edit("story", wait=True)
    app.wait("Ready", name="story")
    app.publish(kept, deployment("story"), name="story")
    eventually(lambda: api.get(DEPLOYMENT, "story"), "the Deployment exists")
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    status = {"observedGeneration": 1, "conditions": [stuck | {"message": f"{value} is stuck"}]}
    api.patch(DEPLOYMENT, "story", {"status": status}, "status")
    wait_told("RolledBack")
    app.publish(kept, config_map("story-2", "${VALUE}"), name="story")
    wait_told("Recovered")
    app.edit("story", approvalPolicy="Manual")
    app.publish(kept, config_map("story-3", "${VALUE}"), name="story")
    assert wait_told("AwaitingApproval") == events
    return value


def test_planted_values_are_in_no_log_event_status_metric_or_notification(
    api, app, start, published, web, launch
):
    rng, expected = random.Random(14), {}
    kinds = "Slack", "Teams", "Discord", "Webhook"
    events = [*DEFAULT_EVENTS, "Deployed", "Drift"]
    for kind in kinds:
        address = web.serve(f"/{kind}" + "?wait=true" * (kind == "Discord")).partition("?")[0]
        add_notifier(api, address, kind, kind.lower(), events=events)
    notifier = launch("notifier", "--log-level=debug", config={"quietPeriod": "0s"})
    service = start("--log-level=debug", f"--events-address={web.serve('/hook', status=202)}")
    for kind, draw in VALUES.items():  # a workload's own message quotes the value
        value = draw(rng)
        substituting(app, deployment(kind), value, kind)
        eventually(lambda kind=kind: api.get(DEPLOYMENT, kind), "the Deployment exists")
        message = f"{'no good, ' * rng.randint(0, 35)}{json.dumps(value)} is refused"
        failure = {"type": "ReplicaFailure", "status": "True", "message": message}
        status = {"observedGeneration": 1, "conditions": [failure]}
        api.patch(DEPLOYMENT, kind, {"status": status}, "status")
        expected[kind] = value, "Processing", "is refused"
    for at, ((deploy, source, why), draw) in enumerate(zip(cases(rng), cycle(VALUES.values()))):
        name, value = f"c{at}", draw(rng)
        source = re.sub(r'(?<="metadata": \{"name": ")\w+', name, source)
        deploy(
            app, source, int(value) if deploy is templating and value.isdecimal() else value, name
        )
        expected[name] = value, "Error", why
    for name, (_, state, why) in expected.items():
        app.wait(state, why, name=name)
    eventually(lambda: web.count("POST", "/hook") >= len(expected), "the Events are forwarded")

    def told_of():
        bodies = (json.loads(body) for _, path, body in web.requests if path == "/Webhook")
        return {event["name"] for body in bodies for event in body["events"]}

    failed = {name for name, (_, state, _) in expected.items() if state == "Error"}
    eventually(lambda: told_of() >= failed, "each failure is told")
    expected["story"] = (tell_every_event(api, app, web, rng, set(events)),)
    for kind in kinds:
        wait_notifier(api, "Ready", name=kind.lower(), waiting=0)
    text = published(service, notifier) + str([body for _, _, body in web.requests])
    assert {name: found for name, (e, *_) in expected.items() if (found := leaked(e, text))} == {}
