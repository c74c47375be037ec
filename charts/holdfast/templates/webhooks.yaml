{{- $webhook := .Values.webhook }}
{{- range include "holdfast.instances" . | fromJsonArray }}
{{- if .webhooks }}
{{- $host := printf "%s.%s.svc" .name $.Release.Namespace }}
{{- $annotations := dict }}
{{- if $webhook.certManager.enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (print $.Release.Namespace "/" .name) }}
{{- if not $webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "holdfast.metadata" (list $ . dict) }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "holdfast.metadata" (list $ . dict) }}
spec:
  secretName: {{ quote .name }}
  secretTemplate:
    annotations: {{ include "holdfast.unprotected" $ | fromYaml | toJson }}
  dnsNames: [{{ quote $host }}]
  issuerRef: {{ $webhook.certManager.issuerRef | default (dict "kind" "Issuer" "name" .name) | toJson }}
{{- else }}
---
# The service fills it in, so every render of the chart is the same.
apiVersion: v1
kind: Secret
{{ include "holdfast.metadata" (list $ . (dict
  "name" .config.selfSigned.secretName "namespace" .config.leaderElection.resourceNamespace
  "annotations" (include "holdfast.unprotected" $ | fromYaml))) }}
{{- end }}
{{- $instance := . }}
{{- range $name := .webhooks }}
{{- with $instance }}
{{- $bin := eq .key "recycleBin" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "holdfast.metadata" (list $ . (dict "name" $name "namespace" "" "annotations" $annotations)) }}
webhooks:
  - name: {{ .service }}.holdfast.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: {{ quote .name }}, path: /{{ $bin | ternary "record" "validate" }}-delete}
    {{- if $bin }}
    {{- $.Files.Get "files/bin-webhook.yaml" | trim | nindent 4 }}
    {{- else }}
    sideEffects: None
    timeoutSeconds: {{ int $webhook.timeoutSeconds }}
    failurePolicy: {{ dig "deletionWebhook" "failurePolicy" "Ignore" .config }}
    {{- with and $webhook.enabled $webhook.namespaceSelector }}
    namespaceSelector: {{ toJson . }}
    {{- end }}
    {{- end }}
    {{- /* The service fills in the rules of the other one, from its ProtectionRules. */}}
    {{- if and (not $bin) (eq $name (print .name "." $.Release.Namespace)) }}
    rules:
      {{- $protected := list }}
      {{- if dig "registryRule" "enabled" true .config }}
      {{- $plural := eq .key "componentGc" | ternary "components" "registries" }}
      {{- $protected = list (dict "resources" $plural "apiVersion" "solar.opendefense.cloud/v1alpha1") }}
      {{- end }}
      {{- range .config.rules }}{{ $protected = append $protected .protected }}{{ end }}
      {{- range $protected }}
      - operations: [DELETE]
        apiGroups: {{ include "holdfast.groupsOf" . }}
        apiVersions: ["*"]
        resources: [{{ quote .resources }}]
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
