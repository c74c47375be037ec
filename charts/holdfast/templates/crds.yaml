{{- $groups := dict
  "solar.opendefense.cloud" (list .Values.crds.solar false)
  "core.cs.sap.com" (list .Values.crds.componentOperator .Values.componentReconciler.enabled)
  "holdfast.dev" (list .Values.crds.holdfast .Values.crdwatch.enabled) }}
{{- /* Deleting a CRD deletes every object of its kind. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Delete=false,Prune=false" }}
{{- range $group, $switch := $groups }}
{{- if eq (toString (first $switch)) "auto" | ternary (last $switch) (first $switch) }}
{{- range $path, $_ := $.Files.Glob (printf "files/crds/%s_*.yaml" $group) }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $labels := include "holdfast.labels" (list $ "crds") | fromYaml }}
{{- $_ := merge $crd.metadata (dict "annotations" (merge dict $keep ($.Values.commonAnnotations | default dict)) "labels" $labels) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
