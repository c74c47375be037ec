"""The names that SAP component-operator fixed, and Holdfast's own annotations."""

#: The finalizer, the field manager, upstream's Lease, and the prefix of its annotations.
OPERATOR = "component-operator.cs.sap.com"
GROUP = "core.cs.sap.com"
API_VERSION = f"{GROUP}/v1alpha1"
FLUX_PLURALS = ("gitrepositories", "ocirepositories", "buckets", "helmcharts")

#: The API server adds it for `--cascade=orphan`.
ORPHAN_FINALIZER = "orphan"

OWNER_ID = f"{OPERATOR}/owner-id"
DIGEST = f"{OPERATOR}/digest"
DISABLE_EVENTS = f"{OPERATOR}/disable-events"
DISABLE_SUBSTITUTION = f"{OPERATOR}/disableSubstitution"

#: Holds the fields that a manifest has given up, but that must keep their value.
KEEPER = "holdfast-handover"
HELM_HOOK = "helm.sh/hook"
RESOURCE_POLICY = "helm.sh/resource-policy"
FLUX_PRUNE = "kustomize.toolkit.fluxcd.io/prune"
ARGO_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
ARGO_HOOK = "argocd.argoproj.io/hook"
FLUX_RECONCILE = "kustomize.toolkit.fluxcd.io/reconcile"
#: The annotations by which other tools are told not to delete an object.
KEEP_MARKERS = (RESOURCE_POLICY, FLUX_PRUNE, ARGO_SYNC_OPTIONS)

# These annotations are set on a Component.
ALLOW_EMPTY = "holdfast.dev/allow-empty"
PRUNE_LIMIT = "holdfast.dev/prune-limit"
CONFIRM_PRUNE = "holdfast.dev/confirm-prune"
PRUNE_IN_USE = "holdfast.dev/prune-in-use"
APPROVE = "holdfast.dev/approve"
ROLLBACK_TO = "holdfast.dev/rollback-to"
DELETE_DATA = "holdfast.dev/delete-data"
RENDER_LIKE = "holdfast.dev/render-like"
HELM_STORAGE = "holdfast.dev/helm-storage-namespace"
TAKEN_OVER = "holdfast.dev/taken-over"
TAKEN_OVER_CONTENT = "holdfast.dev/taken-over-content"
REQUESTED_AT = "reconcile.fluxcd.io/requestedAt"
#: `VERB TIME USER`, beside a change. The chart's admission policy checks the user's name.
ACTED_BY = {
    verb: f"acted-by.holdfast.dev/{verb}"
    for verb in ("approve", "rollback", "release", "prune", "remove", "suspend", "resume")
}
#: Answers and requests, which people set on the live object and not in its manifest.
CONTROLS = (
    REQUESTED_AT,
    CONFIRM_PRUNE,
    PRUNE_IN_USE,
    APPROVE,
    ROLLBACK_TO,
    DELETE_DATA,
    *ACTED_BY.values(),
)

SET_API_VERSION = "holdfast.dev/v1alpha1"
# These labels are on a set's members. Unlike an annotation, a label counts no revision of theirs.
SET = "holdfast.dev/set"
SET_WAVE = "holdfast.dev/set-wave"
SET_REVISION = "holdfast.dev/set-revision"
SET_DIGEST = "holdfast.dev/set-digest"

# These are used on the Secrets that hold revisions and large inventories.
REVISION_TYPE = "holdfast.dev/revision"
SET_REVISION_TYPE = "holdfast.dev/set-revision"
STORES = "holdfast.dev/stores"
STORED_FOR = "holdfast.dev/component"
INVENTORY_FINALIZER = "holdfast.dev/inventory"
SAVED_STATUS = "holdfast.dev/saved-status"
SAVED_AT = "holdfast.dev/saved-at"

# These are set on a dependent.
LEFT_BEHIND = "holdfast.dev/retained"
DECRYPT = "holdfast.dev/decrypt"
PAUSED = "holdfast.dev/paused"
DELETE_FAILED = "holdfast.dev/delete-failed"
IGNORE_FIELDS = "holdfast.dev/ignore-fields"
#: What users set by hand on a live object, for Holdfast's other services.
FOR_OTHER_SERVICES = tuple(
    f"holdfast.dev/{name}" for name in ("restart-on", "keep", "allow-delete", "unprotected")
)
# Marks what was left behind by a Component whose install had never been Ready.
UNFINISHED_INSTALL = "holdfast.dev/unfinished-install"
