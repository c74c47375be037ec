{{- $switches := dict
  "solar.opendefense.cloud_*" (list .Values.crds.solar false)
  "core.cs.sap.com_*" (list .Values.crds.componentOperator .Values.componentReconciler.enabled)
  "holdfast.dev_apiwatches" (list .Values.crds.holdfast .Values.crdwatch.enabled)
  "holdfast.dev_componentsets" (list .Values.crds.holdfast .Values.componentReconciler.enabled)
  "holdfast.dev_notifiers" (list .Values.crds.holdfast (dig "enabled" false (.Values.notifier | default dict)))
  "holdfast.dev_protectionrules" (list .Values.crds.holdfast .Values.registryProtection.enabled) }}
{{- /* Deleting a CRD deletes every object of its kind. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- range $files, $switch := $switches }}
{{- if eq (toString (first $switch)) "auto" | ternary (last $switch) (first $switch) }}
{{- range $path, $_ := $.Files.Glob (printf "files/crds/%s.yaml" $files) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $labels := include "holdfast.labels" (list $ "crds") | fromYaml }}
{{- $_ := merge $crd.metadata (dict "annotations" (merge dict $keep ($.Values.commonAnnotations | default dict)) "labels" $labels) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
