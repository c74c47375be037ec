"""What `healthCheckExprs` say of objects, and their budget."""

import asyncio
import json
import subprocess
import sys

import psutil
import pydantic
import pytest

from holdfast_component_reconciler.api.inventory import Id
from holdfast_component_reconciler.api.names import HELM_HOOK, OPERATOR
from holdfast_component_reconciler.config import ComponentReconcilerConfiguration
from holdfast_component_reconciler.errors import ComponentError
from holdfast_component_reconciler.health.evaluator import HealthChecks
from holdfast_component_reconciler.health.expressions import Entries, Entry, evaluate, first_fault
from holdfast_component_reconciler.health.kstatus import assess
from holdfast_component_reconciler.redaction.redactor import Redactor
from holdfast_component_reconciler.wiring import new_evaluator
from holdfast_component_reconciler.workers.pool import Workers
from holdfast_component_reconciler.workers.programs import Programs
from tests.support.waiting import until
from tests.unit.component_reconciler.builders import component

WIDGET = Id("a.io", "Widget", "home", "w")
PASSWORD = "Zq7xW2pLk9vB"
#: Within CEL's own limit on iterations, each of which takes long.
SLOW = "status.items.all(a, !status.text.matches('(a|b)*a(a|b){20}c' + string(a)))"
LARGE = {"items": list(range(9000)), "text": "ab" * 400_000}


def entry(current="true", *, failed="", in_progress="", name="e", group="a.io", kind="Widget"):
    return Entry(name, group, kind, in_progress, failed, current)


def widget(status=None, **metadata):
    header = {"apiVersion": "a.io/v1", "kind": "Widget", "metadata": {"generation": 2, **metadata}}
    return header if status is None else {**header, "status": status}


def judged(check, obj, secrets=()):
    return assess(obj, Redactor(secrets), evaluate(check, json.dumps(obj).encode()))[:2]


@pytest.mark.parametrize(
    ("in_progress", "failed", "current", "expected"),
    [
        ("true", "true", "true", ("InProgress", "e.inProgress is true")),
        ("false", "true", "true", ("Failed", "e.failed is true")),
        ("false", "false", "true", ("Current", "")),
        ("", "", "false", ("InProgress", "e.current is not true yet")),
    ],
)
def test_the_first_true_expression_decides(in_progress, failed, current, expected):
    assert judged(entry(current, failed=failed, in_progress=in_progress), widget()) == expected


@pytest.mark.parametrize(
    "expression",
    [
        "status.count == 2.0 && status.count < 2.5 && 1 < 1.5",
        "status.?absent.orValue('none') == 'none'",
        "!has(status.error.message) && has(status.error)",
        "!status.?error.?message.hasValue()",
        "status.error == null",
        "optional.unwrap([optional.of(1), optional.none()]) == [1]",
        "!(has(status.absent) && status.absent.ready)",
        "status.phase.lowerAscii().split('-')[0] == 'up'",
        "sets.contains(status.zones, ['b'])",
        "base64.encode(bytes(status.phase)) == 'VXAtMQ=='",
        "status.zones.filter(z, z == 'none').all(z, false)",
        "status.huge > 1e19 && metadata.generation == 2 && kind == 'Widget'",
    ],
)
def test_the_language_is_that_of_flux(expression):
    status = {"count": 2, "phase": "Up-1", "zones": ["a", "b"], "huge": 10**20, "error": None}
    assert first_fault([entry(expression)]) == ""
    assert judged(entry(expression), widget(status)) == ("Current", "")


@pytest.mark.parametrize(
    ("status", "missing"),
    [
        (None, "the field status"),
        ({}, "the field nodes"),
        ({"nodes": []}, "an item of a list"),
        ({"nodes": [None]}, "a field of something that is null or no mapping"),
    ],
)
def test_a_missing_field_means_not_yet_and_ends_the_search(status, missing):
    found = judged(entry("true", failed="status.nodes[0].down"), widget(status))
    assert found == ("InProgress", f"e.failed reads {missing}, which is not there yet")


@pytest.mark.parametrize(
    ("expression", "why"),
    [
        ("status.text", "its result is of type string, not bool"),
        ("status.text ==", "line 1, column 15: Syntax error"),
        ("status.text > 1", "No matching overloads found : _>_(string, int64)"),
        ("status.l.all(a, status.l.all(b, true))", "fixed limit of 10,000 iterations"),
    ],
)
def test_another_error_is_named_and_is_no_failure(expression, why):
    status, told = judged(entry(failed=expression), widget({"text": "a", "l": [0] * 200}))
    assert status == "Unknown" and told.startswith("e.failed cannot be evaluated") and why in told


@pytest.mark.parametrize(
    "expression",
    [
        "data[data.p]",
        "data.p",
        "'a'.matches(data.p + '(')",
        "int(data.p) > 0",
        "timestamp(0).getHours(data.p) > 0",
        "('%' + data.p).format([1]) == ''",
        "{data.p: 1, data.p: 2}.size() > 0",
    ],
)
def test_no_error_quotes_the_object_even_if_its_values_are_not_known(expression):
    status, why = judged(entry(expression), widget() | {"data": {"p": PASSWORD}})
    assert status != "Current" and "e.current" in why and PASSWORD[:4] not in why


def test_the_condition_that_an_expression_names_is_quoted_and_masked():
    conditions = [
        {"type": "Ready", "status": "False", "message": "see below"},
        {"type": "Synced", "status": "False", "message": f"cannot log in with {PASSWORD}"},
    ]
    check = entry(failed="status.conditions.exists(c, c.type == 'Synced' && c.status == 'False')")
    assert judged(check, widget({"conditions": conditions}), [PASSWORD]) == (
        "Failed",
        "e.failed is true: Synced is False: cannot log in with ***",
    )


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (widget({"observedGeneration": 1}), "InProgress"),
        (widget({"observedGeneration": 2}), "Current"),
        (widget({"observedGeneration": "6b8f"}), "Current"),
        (widget({"conditions": [{"type": "Stalled", "status": "True"}]}), "Current"),
        (widget(deletionTimestamp="2030-01-01T00:00:00Z"), "Terminating"),
        (widget(annotations={f"{OPERATOR}/status-hint": "conditions=A"}), "InProgress"),
    ],
)
def test_what_counts_beside_a_true_expression(obj, expected):
    assert judged(entry("true"), obj)[0] == expected


@pytest.mark.parametrize(
    ("entries", "fault"),
    [
        ([entry("a ==")], "e.current is not a valid expression: line 1, column 5: Syntax error"),
        ([entry(failed="has(status)")], "e.failed is not a valid expression: line 1, column 5"),
        ([entry(in_progress="status.a.beginsWith('b')")], "there is no function beginsWith"),
        ([entry("size(status.a)")], "its result is of type int, not bool"),
        ([entry("")], "e.current is not a valid expression: it is empty"),
        ([entry("(" * 500 + "true" + ")" * 500)], "recursion limit"),
        ([entry(), entry(name="f")], "f is for the same group and kind as e"),
        ([entry(kind=""), entry(name="f", kind="")], "f is for the same group and kind as e"),
    ],
)
def test_a_bad_entry_is_named(entries, fault):
    assert fault in first_fault(entries)


def test_a_components_entry_wins_over_a_default_and_a_kind_over_its_group():
    own = [entry(name="group", kind=""), entry(name="kind")]
    defaults = [entry(name="hidden", kind="Gadget"), entry(name="default", group="b.io")]
    entries = Entries(own, defaults)
    assert first_fault(own) == ""
    assert entries.find("a.io", "Widget").name == "kind"
    assert entries.find("a.io", "Gadget").name == "group"
    assert entries.find("b.io", "Widget").name == "default"
    assert entries.find("b.io", "Gadget") is None


def test_a_bad_default_is_refused_by_name():
    defaults = [{"apiVersion": "a.io/v1", "current": "true", "failed": "a =="}]
    with pytest.raises(pydantic.ValidationError, match=r"healthCheckExprs\[0\].failed is not"):
        ComponentReconcilerConfiguration(healthCheckExprs=defaults)


def test_the_library_is_not_loaded_without_an_expression():
    program = (
        "import sys; from holdfast_component_reconciler import config, service;"
        "config.ComponentReconcilerConfiguration(healthCheckExprs=[]);"
        "sys.exit('cel_expr_python' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.fixture
async def evaluator(request):
    config = ComponentReconcilerConfiguration(
        expressionTimeout=getattr(request, "param", "60s"), rendering={"maxMemory": "192Mi"}
    )
    workers = Workers(Programs(config.rendering))
    yield new_evaluator(config, workers)
    await workers.close()


def checking(current, api_version="a.io/v1"):
    return component(healthCheckExprs=[{"apiVersion": api_version, "current": current}])


@pytest.mark.parametrize(
    ("evaluator", "expression", "limit"),
    [
        ("1s", SLOW, "did not finish within 1s (expressionTimeout)"),
        (
            "60s",
            "[status.text].map(a, a.replace('a', a)).size() > 0",
            "needs more than 192 MiB (rendering.maxMemory)",
        ),
    ],
    indirect=["evaluator"],
)
async def test_an_expression_is_stopped_once_for_all_its_objects(evaluator, expression, limit):
    checks = HealthChecks(evaluator, checking(expression))
    small = widget({"items": [], "text": ""})
    for found in await asyncio.gather(*(checks.verdict(WIDGET, e) for e in (widget(LARGE), small))):
        assert found.why == f"evaluating spec.healthCheckExprs[0] {limit}"
        assert found.status == "Unknown" and found.retry_after
    assert (await HealthChecks(evaluator, checking("true")).verdict(WIDGET, small)).ready


async def test_a_worker_ends_a_runaway_without_the_service():
    program = f"""
import asyncio, json, os
from holdfast_component_reconciler.settings import Rendering
from holdfast_component_reconciler.health.expressions import Entry, evaluate
from holdfast_component_reconciler.workers import pool, programs

async def main():
    worker = await pool.Workers(programs.Programs(Rendering()))._start()
    await worker.receive()
    obj = json.dumps({{"status": {{"items": [0] * 9000, "text": "ab" * 400_000}}}}).encode()
    worker.send(evaluate, (Entry("", "", "", "", "", {SLOW!r}), obj), 0.01)
    worker._input.close()
    await worker._input.wait_closed()
    print(worker.process.pid, flush=True)
    os._exit(0)

asyncio.run(main())
"""
    service = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, stdout=subprocess.PIPE
    )
    worker = psutil.Process(int(await service.stdout.readline()))
    await service.wait()
    await until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


async def test_versions_of_one_group_are_duplicates(evaluator):
    twice = [{"apiVersion": f"a.io/{v}", "kind": "A", "current": "true"} for v in ("v1", "v2")]
    with pytest.raises(ComponentError, match=r"Exprs\[1\] is for the same group and kind as spec"):
        await evaluator.require_valid(component(healthCheckExprs=twice))


async def test_a_hook_has_to_run_whatever_holds_for_other_jobs(evaluator):
    checks, job = (
        HealthChecks(evaluator, checking("true", "batch/v1")),
        Id("batch", "Job", "a", "b"),
    )
    assert (await checks.verdict(job, {"metadata": {}})).ready
    assert not await checks.verdict(job, {"metadata": {"annotations": {HELM_HOOK: "pre-install"}}})
