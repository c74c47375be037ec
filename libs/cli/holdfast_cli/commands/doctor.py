"""Check Leases, APIs and objects, and exit 1 if there is a fault."""

import argparse
import asyncio
import dataclasses
import functools
import json

from holdfast_cli import flags
from holdfast_cli.catalog import PROTECTION, RECONCILER, SERVICES
from holdfast_cli.components import Components
from holdfast_cli.errors import NO_HISTORY, OLDER_CRD
from holdfast_cli.inspection import admission, findings, leftovers
from holdfast_cli.inspection.findings import FAULT, NOTE, OK, Finding
from holdfast_cli.inspection.installation import informed
from holdfast_cli.inspection.leases import find_leases, upstream_holds
from holdfast_cli.inspection.rules import rule_objects
from holdfast_cli.inspection.session import Session, run_connected
from holdfast_cli.inspection.survey import Survey, take_surveys
from holdfast_cli.terminal import printable
from holdfast_common import ConfigError, KubeError
from holdfast_common.kube.client import Selection
from holdfast_common.kube.errors import Forbidden
from holdfast_common.kube.objects import Json, key_of
from holdfast_common.refcount.path_check import check_paths
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.facade import next_steps, store_faults


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--service", action="append", choices=list(SERVICES), help="only this one; may be repeated"
    )
    flags.add_cluster_flags(parser, "check only this namespace's objects; by default all")


def run(arguments: argparse.Namespace) -> int:
    services = arguments.service or list(SERVICES)

    async def examine(session: Session) -> int:
        session = await informed(session)
        found = await asyncio.gather(*(_examine(session, each) for each in services))
        report = dict(zip(services, found, strict=True))
        faults = sum(each.severity == FAULT for own in found for each in own)
        (_print_json if arguments.output == "json" else _print_text)(report, faults)
        return 1 if faults else 0

    return run_connected(arguments, examine)


async def _examine(session: Session, service: str) -> list[Finding]:
    found = await _examine_installed(session, service)
    if service not in session.disabled:
        return found
    # All that a disabled service can be blamed for is a finalizer that it has left.
    left = [each for each in found if each.check == "terminating" and service in each.message]
    return [Finding(NOTE, "lease", service, "not enabled in the installed chart"), *left]


async def _examine_installed(session: Session, service: str) -> list[Finding]:
    found: list[Finding] = []
    try:
        found += findings.about_leases(await find_leases(session, service))
    except KubeError as error:
        found.append(Finding(FAULT, "lease", "Lease", f"cannot be read: {error}"))
    try:
        surveys = await take_surveys(session, service)
    except ConfigError as error:
        surveys = []
        found.append(Finding(FAULT, "rule", "configuration", str(error)))
    config = session.configs[service]
    resolution = await resolve(session.discovery, config.watched, config.features, config.awaited)
    found += findings.about_apis(
        resolution, {why for each in surveys for why in each.bound.blind_spots}
    )
    for survey in surveys:
        found += await _about_paths(session, survey)
        found += findings.about_objects(survey)
    if service == PROTECTION:
        try:
            found += map(findings.about_rule_object, await rule_objects(session))
        except KubeError as error:
            found.append(Finding(NOTE, "rule", "ProtectionRule", f"cannot be listed: {error}"))
    if resource := resolution.resources.get("apiwatches") if service == "crdwatch" else None:
        try:
            async for obj in session.client.items(resource, Selection(session.namespace)):
                found += findings.about_api_watch(obj)
        except KubeError as error:
            found.append(Finding(FAULT, "apiwatch", "APIWatch", f"cannot be listed: {error}"))
    if resource := resolution.resources.get("components") if service == RECONCILER else None:
        try:
            if why := await upstream_holds(session):
                found.append(Finding(FAULT, "lease", RECONCILER, why))
            found += await _about_crd(Components(session, resource))
            running = any(each.check == "lease" and each.severity == OK for each in found)
            found += await admission.about_policies(session, running=running)
            async for obj in session.client.items(resource, Selection(session.scope(service))):
                steps = next_steps(obj, functools.partial(session.command, key=key_of(obj)))
                found += findings.about_deployed(obj, steps)
                found += admission.about_foreign_source(obj)
                found += await _about_store(session, obj)
            left = await leftovers.find_left_behind(session, session.scope(service))
            found += (
                Finding(NOTE, "left-behind", f"Component {key}", text)
                for key, text in leftovers.in_words(left, session.command)
            )
        except KubeError as error:
            found.append(Finding(FAULT, "component", "Component", f"cannot be listed: {error}"))
    return list(dict.fromkeys(found))


async def _about_paths(session: Session, survey: Survey) -> list[Finding]:
    """A broken path is a blind spot, so that nothing is called unused because of it."""
    rule = survey.bound.rule
    if not rule.may_dangle or rule.yields_to_teardown:  # a built-in rule, or a preset
        return []
    paths = await check_paths(session.discovery, survey.bound)
    survey.bound.blind_spots += paths.broken
    return [
        Finding(severity, "rule", f"rule {rule.name}", each)
        for severity, problems in ((FAULT, paths.broken), (NOTE, paths.spare + paths.unchecked))
        for each in problems
    ]


async def _about_crd(components: Components) -> list[Finding]:
    fields = {OLDER_CRD: ("spec", "sourceRef", "git"), NO_HISTORY: ("status", "history")}
    return [
        Finding(NOTE, "api", "API components", lack)
        for lack, path in fields.items()
        if not await components.have_field(*path)
    ]


async def _about_store(session: Session, obj: Json) -> list[Finding]:
    try:
        faults = await store_faults(obj, session.client)
    except Forbidden:  # the same for many, so it is said once
        return [
            Finding(NOTE, "store", "stored revisions", "not checked where you may not read Secrets")
        ]
    return [Finding(FAULT, "store", f"Component {key_of(obj)}", each) for each in faults]


def _print_json(report: dict[str, list[Finding]], faults: int) -> None:
    rows = [
        {"service": service, **dataclasses.asdict(each)}
        for service, own in report.items()
        for each in own
    ]
    print(json.dumps({"faults": faults, "findings": rows}, indent=2))


def _print_text(report: dict[str, list[Finding]], faults: int) -> None:
    for service, own in report.items():
        print(service)
        for each in own:
            mark = each.severity.upper() if each.severity == FAULT else each.severity
            print(printable(f"  {mark:5}  {each.subject}: {each.message}"))
    print(f"\n{faults or 'No'} fault{'' if faults == 1 else 's'}.")
