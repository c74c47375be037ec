{{- $instances := include "holdfast.instances" . | fromJsonArray }}
{{- $whole := dict "name" (include "holdfast.name" (list . "monitoring")) "component" "monitoring" }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "holdfast.metadata" (list . $whole (pick .Values.serviceMonitor "labels")) }}
spec:
  jobLabel: holdfast.dev/job
  selector:
    matchLabels: {{ omit (include "holdfast.selector" (list . "") | fromYaml) "app.kubernetes.io/component" | toJson }}
  endpoints:
    - {port: metrics, interval: {{ quote .Values.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $here := printf "namespace=%q" .Release.Namespace }}
{{- $jobs := `job=~"holdfast-.+"` }}
{{- $rules := .Files.Get "files/alerts.yaml" | replace $jobs (print $jobs "," $here) | fromYaml }}
{{- $group := first $rules.groups }}
{{- /* A Pod that is gone is no target any more, so only the chart knows that one is missing. */}}
{{- range $instances }}
{{- if int .values.replicaCount }}
{{- $absent := dict "expr" (printf `absent(up{job="holdfast-%s",%s})` .component $here) }}
{{- $_ := set $group "rules" (append $group.rules (merge $absent (first $group.rules))) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "holdfast.metadata" (list . $whole (pick .Values.prometheusRule "labels")) }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "holdfast.metadata" (list . $whole (pick .Values.dashboard "labels")) }}
data:
  holdfast.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
