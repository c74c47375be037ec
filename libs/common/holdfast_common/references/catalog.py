"""The catalogue of references: every place in which a kind that we know names another object."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from holdfast_common.config.watched import WatchedResource
from holdfast_common.references.implied import ClaimOfAStatefulSet, DefaultAccount, EphemeralClaim
from holdfast_common.references.pod_specs import VOLUMES_WITH_SECRET, WORKLOADS
from holdfast_common.references.reference import Reference

#: Where cert-manager looks for a ClusterIssuer's Secrets, unless it was told otherwise.
CLUSTER_ISSUER_NAMESPACE = "cert-manager"
#: The fields of a Component's `spec.sourceRef` that have a `secretRef`.
POLLED_SOURCES = ("git", "helm", "oci")


class Use(NamedTuple):
    """A kind of referrer, and the places in which it names objects of one kind."""

    resource: WatchedResource
    references: Sequence[Reference]


def resource(plural: str, group: str, *older_versions: str) -> WatchedResource:
    versions = [f"{group}/{version}".removeprefix("/") for version in ("v1", *older_versions)]
    return WatchedResource(resources=plural, api_versions=versions, optional=True)


_GATEWAY_API = "gateway.networking.k8s.io"
_CERT_MANAGER = "cert-manager.io"

REFERENCE_GRANTS = resource("referencegrants", _GATEWAY_API, "v1beta1")
ISSUERS = resource("issuers", _CERT_MANAGER)
CLUSTER_ISSUERS = resource("clusterissuers", _CERT_MANAGER)
STORAGE_CLASSES = resource("storageclasses", "storage.k8s.io")
INGRESS_CLASSES = resource("ingressclasses", "networking.k8s.io")
_CERTIFICATES = resource("certificates", _CERT_MANAGER)
_INGRESSES = resource("ingresses", "networking.k8s.io")
_GATEWAYS = resource("gateways", _GATEWAY_API, "v1beta1")
_LISTENER_SETS = resource("listenersets", _GATEWAY_API)
_VOLUMES = resource("persistentvolumes", "")
_NOTIFIERS = WatchedResource(
    resources="notifiers", api_version="holdfast.dev/v1alpha1", optional=True
)
COMPONENTS = WatchedResource(
    resources="components", api_version="core.cs.sap.com/v1alpha1", optional=True
)

_CSI_STEPS = {
    "controllerPublish": "controller-publish",
    "controllerExpand": "controller-expand",
    "nodeStage": "node-stage",
    "nodePublish": "node-publish",
    "nodeExpand": "node-expand",
}
_SOLVER = "spec.acme.solvers[*]"
_SOLVER_PODS = [
    f"{_SOLVER}.http01.{solver}.podTemplate.spec" for solver in ("ingress", "gatewayHTTPRoute")
]
_DNS_CREDENTIALS = (
    *("acmeDNS.account", "azureDNS.clientSecret", "cloudDNS.serviceAccount", "digitalocean.token"),
    *("akamai.accessToken", "akamai.clientSecret", "akamai.clientToken"),
    *("cloudflare.apiKey", "cloudflare.apiToken", "rfc2136.tsigSecret"),
    *("route53.accessKeyID", "route53.secretAccessKey"),
)
#: Where an issuer names an account whose tokens it logs in with.
_ISSUER_LOGINS = (
    "spec.vault.auth.kubernetes",
    "spec.vault.auth.aws",
    "spec.acme.solvers[*].dns01.route53.auth.kubernetes",
)
_ISSUER_SECRETS = (
    "spec.ca.secretName",
    "spec.acme.privateKeySecretRef.name",
    "spec.acme.externalAccountBinding.keySecretRef.name",
    *(f"{_SOLVER}.dns01.{credential}SecretRef.name" for credential in _DNS_CREDENTIALS),
    *(f"{pod}.imagePullSecrets[*].name" for pod in _SOLVER_PODS),
    *(f"spec.vault.{stem}SecretRef.name" for stem in ("caBundle", "clientCert", "clientKey")),
    "spec.vault.auth.tokenSecretRef.name",
    "spec.vault.auth.appRole.secretRef.name",
    "spec.vault.auth.kubernetes.secretRef.name",
    "spec.vault.auth.clientCertificate.secretName",
    "spec.venafi.cloud.apiTokenSecretRef.name",
    "spec.venafi.ngts.credentialsRef.name",
    "spec.venafi.tpp.caBundleSecretRef.name",
    "spec.venafi.tpp.credentialsRef.name",
)


def of_secrets(cluster_issuer_namespace: str = CLUSTER_ISSUER_NAMESPACE) -> list[Use]:
    sources = (*POLLED_SOURCES, "helm.verify", "oci.verify")
    return [
        *in_workloads("Secret"),
        _plain(resource("serviceaccounts", ""), "secrets[*].name", "imagePullSecrets[*].name"),
        _plain(_INGRESSES, "spec.tls[*].secretName"),
        *_by_kind("Secret"),
        *_secrets_of_storage(),
        _plain(ISSUERS, *_ISSUER_SECRETS),
        Use(
            CLUSTER_ISSUERS,
            [
                Reference(secret, default_namespace=cluster_issuer_namespace)
                for secret in _ISSUER_SECRETS
            ],
        ),
        # Its `secretName` is an output: deleting that Secret asks for a new certificate.
        _plain(
            _CERTIFICATES,
            *(
                f"spec.keystores.{keystore}.passwordSecretRef.name"
                for keystore in ("jks", "pkcs12")
            ),
        ),
        Use(
            COMPONENTS,
            [
                *(Reference(f"spec.sourceRef.{source}.secretRef.name") for source in sources),
                Reference("spec.decryption.secretRef.name"),
                Reference("spec.valuesFiles[*].git.secretRef.name"),
                *_inputs("Secret", ""),
                # Without it, a Component could not delete what it deployed.
                Reference("spec.kubeConfig.secretRef.name", until_gone=True),
            ],
        ),
        Use(_NOTIFIERS, [Reference("spec.secretRef.name")]),
    ]


def of_config_maps() -> list[Use]:
    components = Use(COMPONENTS, _inputs("ConfigMap"))
    return [*in_workloads("ConfigMap"), *_by_kind("ConfigMap"), components]


def of_storage_classes() -> list[Use]:
    places = "spec.storageClassName", _annotation("volume.beta.kubernetes.io/storage-class")
    templates = [Reference(f"spec.volumeClaimTemplates[*].{place}") for place in places]
    return [
        *(
            Use(use.resource, [*use.references, *templates])
            if use.resource.resources == "statefulsets"
            else use
            for use in in_workloads("StorageClass")
        ),
        _plain(resource("persistentvolumeclaims", ""), *places),
        _plain(_VOLUMES, *places),
    ]


def of_priority_classes() -> list[Use]:
    solvers = [f"{pod}.priorityClassName" for pod in _SOLVER_PODS]
    return [
        *in_workloads("PriorityClass"),
        *(_plain(watched, *solvers) for watched in (ISSUERS, CLUSTER_ISSUERS)),
    ]


def of_ingress_classes() -> list[Use]:
    solver = f"{_SOLVER}.http01.ingress.ingressClassName"
    return [
        _plain(_INGRESSES, "spec.ingressClassName"),
        *(_plain(watched, solver) for watched in (ISSUERS, CLUSTER_ISSUERS)),
    ]


def of_issuers(*, cluster_wide: bool) -> list[Use]:
    kinds, groups = ["ClusterIssuer"] if cluster_wide else ["Issuer", ""], [_CERT_MANAGER, ""]
    direct = Reference(
        "spec.issuerRef.name", when={"spec.issuerRef.kind": kinds, "spec.issuerRef.group": groups}
    )
    issuer = f"{_CERT_MANAGER}/issuer"
    when = {_annotation(f"{issuer}-kind"): kinds, _annotation(f"{issuer}-group"): groups}
    annotated = [Reference(_annotation(issuer), when=when)]
    if cluster_wide:
        annotated.append(Reference(_annotation(f"{_CERT_MANAGER}/cluster-issuer")))
    return [
        Use(_CERTIFICATES, [direct]),
        *(Use(watched, annotated) for watched in (_INGRESSES, _GATEWAYS, _LISTENER_SETS)),
    ]


def of_claims() -> list[Use]:
    implied: dict[str | None, list[Reference]] = {
        "statefulsets": [ClaimOfAStatefulSet("spec.volumeClaimTemplates[*].metadata.name")],
        "pods": [EphemeralClaim("spec.volumes[*].name")],
    }
    clones = [
        Reference(f"{source}.name", when={f"{source}.kind": ["PersistentVolumeClaim"]})
        for source in ("spec.dataSource", "spec.dataSourceRef")
    ]
    mounts = [
        Use(use.resource, [*use.references, *implied.get(use.resource.resources, ())])
        for use in in_workloads("PersistentVolumeClaim")
    ]
    return [*mounts, Use(resource("persistentvolumeclaims", ""), clones)]


def of_volumes() -> list[Use]:
    return [_plain(resource("persistentvolumeclaims", ""), "spec.volumeName")]


def of_accounts(cluster_issuer_namespace: str) -> list[Use]:
    subject = Reference(
        "subjects[*].name",
        namespaces=["subjects[*].namespace"],
        when={"subjects[*].kind": ["ServiceAccount"]},
    )
    logins = [f"{login}.serviceAccountRef.name" for login in _ISSUER_LOGINS]
    return [
        *(
            Use(use.resource, [*use.references, DefaultAccount(f"{w.pod_spec}.serviceAccountName")])
            for use, w in zip(in_workloads("ServiceAccount"), WORKLOADS, strict=True)
        ),
        Use(COMPONENTS, [Reference("spec.serviceAccountName", until_gone=True)]),
        *(
            Use(resource(plural, "rbac.authorization.k8s.io"), [subject])
            for plural in ("rolebindings", "clusterrolebindings")
        ),
        *(
            Use(kind, [Reference(login, default_namespace=home) for login in logins])
            for kind, home in ((ISSUERS, ""), (CLUSTER_ISSUERS, cluster_issuer_namespace))
        ),
    ]


def in_workloads(kind: str) -> list[Use]:
    """List where each kind of workload names objects of `kind`, a key of `POD_SPEC_PATHS`."""
    return [
        Use(resource(workload.resource.plural, workload.resource.group), workload.references(kind))
        for workload in WORKLOADS
    ]


def _by_kind(kind: str) -> Iterator[Use]:
    """Yield the references that say which kind of the core group they mean."""

    def ref(
        at: str, *, group: str = "group", usually: str = "", anywhere: bool = True
    ) -> Reference:
        when = {f"{at}.kind": [kind, ""] if usually == kind else [kind], f"{at}.{group}": [""]}
        return Reference(f"{at}.name", namespaces=[f"{at}.namespace"] * anywhere, when=when)

    certificates = ref("spec.listeners[*].tls.certificateRefs[*]", usually="Secret")
    yield Use(
        _GATEWAYS,
        [
            certificates,
            ref("spec.tls.backend.clientCertificateRef", usually="Secret"),
            ref("spec.tls.frontend.default.validation.caCertificateRefs[*]"),
            ref("spec.tls.frontend.perPort[*].tls.validation.caCertificateRefs[*]"),
            ref("spec.infrastructure.parametersRef", anywhere=False),
        ],
    )
    yield Use(_LISTENER_SETS, [certificates])
    yield Use(
        resource("backendtlspolicies", _GATEWAY_API, "v1alpha3"),
        [ref("spec.validation.caCertificateRefs[*]", anywhere=False)],
    )
    yield Use(resource("gatewayclasses", _GATEWAY_API, "v1beta1"), [ref("spec.parametersRef")])
    yield Use(INGRESS_CLASSES, [ref("spec.parameters", group="apiGroup")])


def _secrets_of_storage() -> Iterator[Use]:
    """Yield where storage names Secrets. A deleted volume needs its own to detach and go."""

    def in_volume(at: str) -> list[Reference]:
        refs = [
            *(f"{at}.csi.{step}SecretRef" for step in _CSI_STEPS),
            *(f"{at}.{volume}.secretRef" for volume in VOLUMES_WITH_SECRET),
        ]
        pairs = [(f"{ref}.name", f"{ref}.namespace") for ref in refs]
        pairs.append((f"{at}.azureFile.secretName", f"{at}.azureFile.secretNamespace"))
        return [
            Reference(name, namespaces=[namespace, f"{at}.claimRef.namespace"], until_gone=True)
            for name, namespace in pairs
        ]

    def by_keys(within: str, stem: str) -> Reference:
        name, namespace = (f'{within}["{stem}-secret-{part}"]' for part in ("name", "namespace"))
        return Reference(name, namespaces=[namespace], until_gone=True)

    deletion = by_keys("metadata.annotations", "volume.kubernetes.io/provisioner-deletion")
    yield Use(_VOLUMES, [*in_volume("spec"), deletion])
    yield Use(
        resource("volumeattachments", "storage.k8s.io"), in_volume("spec.source.inlineVolumeSpec")
    )
    steps = "provisioner", *_CSI_STEPS.values()
    yield Use(
        STORAGE_CLASSES, [by_keys("parameters", f"csi.storage.k8s.io/{step}") for step in steps]
    )


def _inputs(*kinds: str) -> list[Reference]:
    lists = "spec.postBuild.substituteFrom[*]", "spec.valuesFrom[*]"
    return [Reference(f"{entry}.name", when={f"{entry}.kind": kinds}) for entry in lists]


def _annotation(name: str) -> str:
    return f'metadata.annotations["{name}"]'


def _plain(referrer: WatchedResource, *paths: str) -> Use:
    return Use(referrer, [Reference(path) for path in paths])
