"""Deploy from git, a Helm repository, a registry or a folder, and wait until it is Ready."""

import argparse
import re
from pathlib import Path

from holdfast_cli import authoring, flags
from holdfast_cli.components import Components, new_request
from holdfast_cli.connecting import run_connected
from holdfast_cli.errors import CommandError
from holdfast_cli.following import follow
from holdfast_cli.outcomes import Goal
from holdfast_cli.secret_files import secret_files
from holdfast_cli.terminal import notice
from holdfast_cli.writing import write_all
from holdfast_common.config.fields import DNS_NAME
from holdfast_common.kube.objects import SECRETS, Json
from holdfast_common.runtime.resolver import resolve
from holdfast_component_reconciler.engine_facade import SERVICE, check_component
from holdfast_component_reconciler.facade import ComponentError, as_yaml, pack_inputs
from holdfast_inspect.older_crd import OLDER_CRD
from holdfast_inspect.session import Session

#: For each source, its field for the URL, and the flags that are fields of it.
_SOURCES = {
    "git": ("url", ("branch", "tag", "semver", "commit", "submodules", "secret", "interval")),
    "helm": ("repository", ("chart", "version", "insecure", "verify", "secret", "interval")),
    "oci": ("url", ("tag", "semver", "digest", "insecure", "verify", "secret", "interval")),
    "dir": ("", ()),
}
_OF_SOURCES = tuple(dict.fromkeys(flag for _, listed in _SOURCES.values() for flag in listed))
_NAMED = (*_SOURCES, *_OF_SOURCES, "path", "target_namespace", "service_account", "rollout_timeout")
_OF_HISTORY = "rollbackPolicy", "approvalPolicy", "historyLimit"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the Component's")
    sources = parser.add_argument_group("source").add_mutually_exclusive_group(required=True)
    sources.add_argument("--git", metavar="URL", help="a git repository")
    sources.add_argument("--helm", metavar="URL", help="a Helm repository, http(s):// or oci://")
    sources.add_argument("--oci", metavar="URL", help="an artifact, oci://HOST/NAME")
    sources.add_argument("--dir", metavar="FOLDER", help="a folder, which becomes a Blueprint")
    add = parser.add_argument_group("what to take from it").add_argument
    add("--chart", help="with --helm: the chart's name")
    add("--version", metavar="RANGE", help="with --helm: a version or range; by default the latest")
    add("--branch", help="with --git; by default the repository's default branch")
    add("--tag", help="with --git or --oci")
    add("--semver", metavar="RANGE", help="with --git or --oci: the highest tag in the range")
    add("--commit", metavar="HASH", help="with --git")
    add("--digest", help="with --oci")
    add("--submodules", action="store_true", help="with --git: fetch them too")
    add("--insecure", action="store_true", help="speak plain HTTP to a registry")
    add("--verify", metavar="SECRET", help="take only what a cosign key in this Secret has signed")
    add("--secret", metavar="SECRET", help="the Secret with the source's credentials")
    add("--interval", metavar="DURATION", help="how often to ask the source for a change")
    add("--include-ignored", action="store_true", help="with --dir: take what git ignores too")
    add("--path", help="the folder of the source to deploy")
    add = parser.add_argument_group("how to deploy it").add_argument
    add(
        "--values",
        action="append",
        default=[],
        metavar="FILE",
        help="values, which are kept in a Secret; may be repeated; - for standard input",
    )
    add("--target-namespace", metavar="NAMESPACE", help="for its objects; by default its own")
    add("--service-account", metavar="NAME", help="the account to deploy as")
    add(
        "--rollback-policy",
        choices=("Never", "OnFailure"),
        help="whether a failed revision is replaced by the last Ready one; by default Never",
    )
    add(
        "--approval-policy",
        choices=("Automatic", "Deletions", "Manual"),
        help="which revisions wait for `holdfast approve`; by default Automatic, which is none",
    )
    add("--history-limit", type=int, metavar="N", help="how many revisions to keep; by default 5")
    add("--rollout-timeout", metavar="DURATION", help="when an unready revision has failed")
    add("--export", action="store_true", help="print the YAML, and contact no cluster")
    flags.add_timeout(parser)
    flags.add_cluster_flags(parser, "the Component's namespace; by default the context's", ())


def run(arguments: argparse.Namespace) -> int:
    patience = flags.patience_of(arguments)
    try:
        values = authoring.read_values(arguments.values)
        objects = _objects(arguments, values)
        check_component(objects[-1])
    except ComponentError as error:
        raise CommandError(str(error), 2) from None
    if arguments.export:
        if objects[0]["kind"] == "Secret":
            notice("the output has a Secret, which is not encrypted; keep it out of git")
        print("".join(f"---\n{as_yaml(obj)}" for obj in objects), end="")
        return 0
    return run_connected(arguments, lambda session: _create(session, objects, values, patience))


def _objects(arguments: argparse.Namespace, values: Json) -> list[Json]:
    """Build the Secret and the Blueprint, where they are needed, and then the Component."""
    name, namespace = arguments.name, arguments.namespace
    if not re.fullmatch(DNS_NAME, name) or len(name) > 253:
        raise ComponentError(f"{name!r} is no name: use lower-case letters, digits, - and .")
    # An unset shell variable gives an empty flag. Without --verify, anything would be deployed.
    if empty := [flag for flag, value in vars(arguments).items() if value == "" and flag in _NAMED]:
        raise ComponentError(f"--{empty[0].replace('_', '-')} is empty; give a value, or omit it")
    if arguments.history_limit is not None and not 1 <= arguments.history_limit <= 100:
        raise ComponentError("--history-limit must be from 1 to 100")
    if arguments.include_ignored and arguments.dir is None:
        raise ComponentError("--include-ignored goes only with --dir")
    spec = {
        "sourceRef": _source_ref(arguments),
        "path": arguments.path,
        "namespace": arguments.target_namespace,
        "serviceAccountName": arguments.service_account,
        "rollbackPolicy": arguments.rollback_policy,
        "approvalPolicy": arguments.approval_policy,
        "historyLimit": arguments.history_limit,
        "timeout": arguments.rollout_timeout,
    }
    objects, files = [], {}
    if arguments.dir is not None:
        files = authoring.read_folder(
            Path(arguments.dir), include_ignored=arguments.include_ignored
        )
    if withheld := {path: files[path] for path in secret_files(files)}:
        notice(f"--dir {arguments.dir}: kept in a Secret: {authoring.listing(withheld)}")
    if values or withheld:
        secret, placeholders = pack_inputs(name, values, withheld)
        secret["metadata"] |= {"namespace": namespace} if namespace else {}
        objects.append(secret)
        files |= placeholders
        spec["valuesFrom"] = [{"name": secret["metadata"]["name"]}]
    if arguments.dir is not None:
        objects.append(authoring.manifest("Blueprint", name, namespace, {"files": files}))
        spec["templating"] = authoring.templating_for(files, arguments.path or "", values)
    spec = {field: value for field, value in spec.items() if value}
    return [*objects, authoring.manifest("Component", name, namespace, spec)]


def _source_ref(arguments: argparse.Namespace) -> Json:
    kind = next(source for source in _SOURCES if getattr(arguments, source) is not None)
    url_field, own = _SOURCES[kind]
    given = {flag: value for flag in _OF_SOURCES if (value := getattr(arguments, flag))}
    if foreign := [flag for flag in given if flag not in own]:
        raise ComponentError(f"--{foreign[0]} does not go with --{kind}")
    if kind == "dir":
        return {"blueprint": {"name": arguments.name}}
    if kind == "helm" and "chart" not in given:
        raise ComponentError("--helm needs --chart")
    if secret := given.pop("secret", None):
        given["secretRef"] = {"name": secret}
    if "verify" in given:
        given["verify"] = {"secretRef": {"name": given["verify"]}}
    return {kind: {url_field: getattr(arguments, kind), **given}}


async def _create(session: Session, objects: list[Json], values: Json, patience: float) -> int:
    watched = session.configs[SERVICE.name].watched
    resources = (await resolve(session.discovery, watched, {})).resources
    if not {"components", "blueprints"} <= resources.keys():
        raise CommandError("the cluster has no Components; install Holdfast's chart first")
    component = objects[-1]
    components = Components(session, resources["components"])
    if await components.have_older_crd():
        _fit_to_upstreams_crd(component["spec"])
    # The status repeats this request, which tells this run's verdict from an earlier one's.
    component["metadata"]["annotations"] = new_request()
    by_kind = {
        "Secret": SECRETS,
        "Blueprint": resources["blueprints"],
        "Component": components.resource,
    }
    stored = await write_all(components, by_kind, objects, values)
    await follow(components, stored, Goal(latest=True), patience)
    return 0


def _fit_to_upstreams_crd(spec: Json) -> None:
    if "blueprint" not in spec["sourceRef"] or any(field in spec for field in _OF_HISTORY):
        raise CommandError(f"the cluster cannot take this Component: {OLDER_CRD}")
    if spec.pop("templating") == "Disabled":
        notice("the cluster's CRD lacks spec.templating, so any {{ }} in the files is a template")
