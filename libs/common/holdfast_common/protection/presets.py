"""The rules that a ProtectionRule can ask for by name."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from holdfast_common.config.watched import WatchedResource
from holdfast_common.kube.objects import Json, annotations_of, split_api_version
from holdfast_common.protection.rules import Grants, Referrer, Rule
from holdfast_common.references import catalog
from holdfast_common.references.catalog import CLUSTER_ISSUER_NAMESPACE, Use, resource

Preset = Literal[
    "secrets",
    "configmaps",
    "storageclasses",
    "priorityclasses",
    "ingressclasses",
    "cert-manager-issuers",
]

#: The delete policies under which a hook goes in the normal course of things, the default first.
_HOOK_DELETIONS = {
    "helm.sh": ("before-hook-creation", "hook-succeeded"),
    "argocd.argoproj.io": ("BeforeHookCreation", "HookSucceeded"),
}


class RuleSet(NamedTuple):
    """Rules, with the resources that they name."""

    rules: Sequence[Rule]
    watched: Mapping[str, WatchedResource]


def qualified_name(watched: WatchedResource) -> str:
    group = split_api_version(watched.candidates[0])[0]
    return f"{watched.resources}.{group}".removesuffix(".")


def preset_rules(
    preset: Preset,
    name: str,
    finalizer: str,
    cluster_issuer_namespace: str = CLUSTER_ISSUER_NAMESPACE,
) -> RuleSet:
    """Build a rule for each kind that the preset protects. A second one's name has a suffix."""
    rules, watched = list[Rule](), dict[str, WatchedResource]()

    def watch(wanted: WatchedResource) -> str:
        watched.setdefault(qualified_name(wanted), wanted)
        return qualified_name(wanted)

    for kind in _protected_by(preset, cluster_issuer_namespace):
        protected = watch(kind.resource.model_copy(update={"optional": False}))
        # These need a grant, or whoever may create a Gateway could pin any namespace's Secrets.
        gateways = preset in ("secrets", "configmaps")
        rules.append(
            Rule(
                f"{name}/{kind.resource.resources}" if rules else name,
                protected,
                finalizer,
                [
                    Referrer(watch(use.resource), use.references, until_stopped=True)
                    for use in kind.uses
                ],
                grants=Grants(watch(catalog.REFERENCE_GRANTS), True) if gateways else None,
                may_dangle=True,
                skips=functools.partial(_skips, kind.skips),
                yields_to_teardown=True,
            )
        )
    return RuleSet(rules, watched)


def unprotected_rules(cluster_issuer_namespace: str) -> Iterator[RuleSet]:
    """Yield rules that only find referrers, for claims, volumes and service accounts.

    Kubernetes protects the first two itself, and no finalizer can save an account's tokens.
    """
    for plural, uses in (
        ("persistentvolumeclaims", catalog.of_claims()),
        ("persistentvolumes", catalog.of_volumes()),
        ("serviceaccounts", catalog.of_accounts(cluster_issuer_namespace)),
    ):
        named = {qualified_name(use.resource): use for use in uses}
        referrers = [Referrer(n, use.references, until_stopped=True) for n, use in named.items()]
        watched = {plural: resource(plural, ""), **{n: use.resource for n, use in named.items()}}
        yield RuleSet([Rule(plural, plural, "", referrers, may_dangle=True)], watched)


class _Kind(NamedTuple):
    resource: WatchedResource
    uses: Sequence[Use]
    skips: Callable[[Json], bool] | None = None


def _protected_by(preset: Preset, cluster_issuer_namespace: str) -> list[_Kind]:
    match preset:
        case "secrets":
            uses = catalog.of_secrets(cluster_issuer_namespace)
            return [_Kind(resource("secrets", ""), uses, _is_token)]
        case "configmaps":
            return [_Kind(resource("configmaps", ""), catalog.of_config_maps(), _is_root_ca)]
        case "storageclasses":
            return [_Kind(catalog.STORAGE_CLASSES, catalog.of_storage_classes())]
        case "priorityclasses":
            classes = resource("priorityclasses", "scheduling.k8s.io")
            return [_Kind(classes, catalog.of_priority_classes(), _is_built_in)]
        case "ingressclasses":
            return [_Kind(catalog.INGRESS_CLASSES, catalog.of_ingress_classes())]
        case "cert-manager-issuers":
            return [
                _Kind(catalog.ISSUERS, catalog.of_issuers(cluster_wide=False)),
                _Kind(catalog.CLUSTER_ISSUERS, catalog.of_issuers(cluster_wide=True)),
            ]


def _skips(own: Callable[[Json], bool] | None, obj: Json) -> bool:
    return _is_passing_hook(obj) or bool(own and own(obj))


def _is_passing_hook(obj: Json) -> bool:
    """Tell whether it is a hook that its tool deletes and waits for, while it is still in use."""
    annotations = annotations_of(obj)
    for tool, (default, on_success) in _HOOK_DELETIONS.items():
        if annotations.get(f"{tool}/hook", "Skip") != "Skip":
            policy = annotations.get(f"{tool}/hook-delete-policy", default)
            if default in policy or on_success in policy:
                return True
    return False


def _is_token(secret: Json) -> bool:
    """Tell whether it is an account's token, which a delete revokes despite any finalizer."""
    return "kubernetes.io/service-account.name" in annotations_of(secret)


def _is_root_ca(config_map: Json) -> bool:
    """Tell whether it is the root CA, which nearly every Pod mounts and Kubernetes makes anew."""
    return bool(config_map["metadata"]["name"] == "kube-root-ca.crt")


def _is_built_in(priority_class: Json) -> bool:
    """Tell whether it is a system class, which the API server refuses to delete."""
    return str(priority_class["metadata"]["name"]).startswith("system-")
