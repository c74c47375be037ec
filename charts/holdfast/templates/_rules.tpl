{{/* Each service's rights in the whole cluster. They take the root and an instance. */}}

{{- define "holdfast.rules.componentGc" }}
- apiGroups: [solar.opendefense.cloud]
  resources: [components]
  verbs: [get, list, watch, patch, delete, create]
- apiGroups: [solar.opendefense.cloud]
  resources: [componentversions]
  verbs: [list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [get]
{{- end }}

{{- define "holdfast.rules.registryProtection" }}
{{- $config := (last .).config }}
{{- if dig "registryRule" "enabled" true $config }}
- apiGroups: [solar.opendefense.cloud]
  resources: [registries]
  verbs: [get, list, watch, patch]
- apiGroups: [solar.opendefense.cloud]
  resources: [registrybindings]
  verbs: [list, watch, patch]
- apiGroups: [solar.opendefense.cloud]
  resources: [targets, referencegrants]
  verbs: [list, watch]
{{- end }}
{{- range $config.rules }}
- apiGroups: {{ include "holdfast.groupsOf" .protected }}
  resources: [{{ quote .protected.resources }}]
  verbs: [get, list, watch, patch]
{{- range .referrers }}
- apiGroups: {{ include "holdfast.groupsOf" . }}
  resources: [{{ quote .resources }}]
  verbs: [list, watch]
{{- end }}
{{- end }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
{{- if dig "protectionRules" "enabled" true $config }}
- apiGroups: [holdfast.dev]
  resources: [protectionrules]
  verbs: [list, watch, patch]
- apiGroups: [holdfast.dev]
  resources: [protectionrules/status]
  verbs: [update]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
{{- with dig "protectionRules" "webhookConfiguration" "" $config }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ quote . }}]
  verbs: [list, watch, patch]
{{- end }}
{{- if dig "guardRights" true (last .).values }}
{{- /* Only a list tells whether a CRD has instances, and RBAC cannot say "all custom kinds". */}}
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [namespaces, persistentvolumeclaims]
  verbs: [get, patch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [patch]
{{- end }}
{{- if (last .).values.presetRights }}
{{- include "holdfast.rules.presets" . }}
{{- end }}
{{- else if (last .).values.presetRights }}
{{- fail "registryProtection.presetRights needs config.protectionRules.enabled" }}
{{- end }}
{{- end }}

{{- define "holdfast.rules.presets" }}
{{- range $group, $protected := dict
  "" "secrets, configmaps"
  "storage.k8s.io" "storageclasses"
  "scheduling.k8s.io" "priorityclasses"
  "networking.k8s.io" "ingressclasses"
  "cert-manager.io" "issuers, clusterissuers" }}
- apiGroups: [{{ quote $group }}]
  resources: [{{ $protected }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- range $group, $referrers := dict
  "" "pods, podtemplates, replicationcontrollers, serviceaccounts, persistentvolumes, persistentvolumeclaims"
  "apps" "deployments, statefulsets, daemonsets, replicasets"
  "batch" "cronjobs, jobs"
  "storage.k8s.io" "volumeattachments"
  "networking.k8s.io" "ingresses"
  "gateway.networking.k8s.io" "gateways, gatewayclasses, listenersets, backendtlspolicies, referencegrants"
  "cert-manager.io" "certificates"
  "holdfast.dev" "notifiers"
  "core.cs.sap.com" "components" }}
- apiGroups: [{{ quote $group }}]
  resources: [{{ $referrers }}]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "holdfast.rules.recycleBin" }}
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get, patch]
{{- end }}

{{- define "holdfast.rules.notifier" }}
- apiGroups: [core.cs.sap.com]
  resources: [components]
  verbs: [list, watch]
- apiGroups: [holdfast.dev]
  resources: [componentsets, notifiers]
  verbs: [get, list, watch]
- apiGroups: [holdfast.dev]
  resources: [notifiers/status]
  verbs: [patch]
{{- /* It reads the Secrets of Notifiers, and watches those of receivers. RBAC cannot tell them from others. */}}
- apiGroups: [""]
  resources: [secrets, events]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}

{{- define "holdfast.rules.crdwatch" }}
- apiGroups: [holdfast.dev]
  resources: [apiwatches]
  verbs: [get, list, watch]
- apiGroups: [holdfast.dev]
  resources: [apiwatches/status]
  verbs: [update]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [get, list, watch]
{{- if (last .).values.restartWorkloads }}
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
{{- end }}
{{- end }}

{{- define "holdfast.rules.componentReconciler" }}
- apiGroups: [core.cs.sap.com]
  resources: [components, blueprints]
  verbs: [get, list, watch, patch]
- apiGroups: [core.cs.sap.com]
  resources: [components/status]
  verbs: [update, patch]
{{- /* It writes the members of ComponentSets, and never deletes one. */}}
- apiGroups: [core.cs.sap.com]
  resources: [components]
  verbs: [create, update]
- apiGroups: [holdfast.dev]
  resources: [componentsets]
  verbs: [get, list, watch]
- apiGroups: [holdfast.dev]
  resources: [componentsets/status]
  verbs: [update]
- apiGroups: [core.cs.sap.com]
  resources: [blueprintversions]
  verbs: [get, list, watch, create, delete]
- apiGroups: [source.toolkit.fluxcd.io]
  resources: [gitrepositories, ocirepositories, buckets, helmcharts]
  verbs: [get, list, watch]
{{- /*
It reads the Secrets that Components name. It also stores rendered revisions as Secrets of type
holdfast.dev/revision in each Component's namespace, as itself, since a tenant's account need not
have any right to Secrets. RBAC cannot narrow a right to one type of Secret.
*/}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [get]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [component-operator.cs.sap.com]
  verbs: [list, watch]
{{- if (last .).config.defaultServiceAccount }}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
{{- end }}
{{- /*
Before it deletes an object, it looks for users and for data that would go along. It does that as
itself wherever a Component's account may not.
*/}}
- apiGroups: [""]
  resources: [pods, podtemplates, replicationcontrollers, persistentvolumeclaims, persistentvolumes]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch]
- apiGroups: [snapshot.storage.k8s.io]
  resources: [volumesnapshots, volumesnapshotcontents]
  verbs: [list]
{{- if and (last .).values.clusterAdmin (not (first .).Values.multitenancy.enabled) }}
- apiGroups: ["*"]
  resources: ["*"]
  verbs: ["*"]
- nonResourceURLs: ["*"]
  verbs: ["*"]
{{- end }}
{{- end }}
