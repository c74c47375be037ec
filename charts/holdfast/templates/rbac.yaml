{{- $instances := include "holdfast.instances" . | fromJsonArray }}
{{- range $instance := $instances }}
{{- if not .shard }}
{{- if .values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "holdfast.metadata" (list $ . (dict "name" .account "annotations" .values.serviceAccount.annotations)) }}
{{- end }}
{{- if $.Values.rbac.create }}
{{- /* With the namespace, so that releases of one name in two namespaces do not collide. */}}
{{- $cluster := dict "name" (print .name ":" $.Release.Namespace) "namespace" "" }}
{{- $local := dict "name" .name "namespace" .config.leaderElection.resourceNamespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "holdfast.metadata" (list $ . $cluster) }}
rules:
{{- include (print "holdfast.rules." .key) (list $ .) }}
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- if .webhooks }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- end }}
{{- with .config.selfSigned }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: {{ toJson .webhookConfigurations }}
  verbs: [list, watch, patch]
{{- end }}
{{- with .values.extraRules }}
{{ toYaml . }}
{{- end }}
{{- $leases := list }}
{{- range $instances }}
{{- if eq .key $instance.key }}{{ $leases = append $leases .config.leaderElection.resourceName }}{{ end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "holdfast.metadata" (list $ . $local) }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: {{ toJson $leases }}
  verbs: [get, list, watch, update]
- apiGroups: [holdfast.dev]
  resources: [apiwatches]
  resourceNames: {{ toJson $leases }}
  verbs: [list, watch, create, patch]
{{- with .config.selfSigned }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ quote .secretName }}]
  verbs: [list, watch, patch]
{{- end }}
{{- if eq .key "recycleBin" }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, update, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ print .config.leaderElection.resourceName ".checkpoint" | quote }}]
  verbs: [get, patch]
{{- end }}
{{- if has .key (list "componentGc" "notifier") }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ eq .key "notifier" | ternary "holdfast-pushes" (print .config.leaderElection.resourceName "-keep") | quote }}]
  verbs: [get, patch]
{{- end }}
{{- $roles := list (list "ClusterRole" $cluster) (list "Role" $local) }}
{{- if and (eq .key "registryProtection") (dig "protectionRules" "enabled" true .config) }}
{{- $aggregated := dict "name" (print .name "-rules:" $.Release.Namespace) "namespace" "" }}
{{- $roles = append $roles (list "ClusterRole" $aggregated) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "holdfast.metadata" (list $ . $aggregated) }}
aggregationRule:
  clusterRoleSelectors:
  - matchLabels: {holdfast.dev/aggregate-to-registry-protection: "true"}
{{- end }}
{{- range $roles }}
{{- $kind := first . }}{{ $role := last . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "holdfast.metadata" (list $ $instance $role) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $role.name }}}
subjects:
- {kind: ServiceAccount, name: {{ quote $instance.account }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
