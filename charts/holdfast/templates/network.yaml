{{- range include "holdfast.instances" . | fromJsonArray }}
{{- $selector := include "holdfast.selector" (list $ .component) | fromYaml | toJson }}
---
apiVersion: v1
kind: Service
{{ include "holdfast.metadata" (list $ . (dict "labels" (dict "holdfast.dev/job" (print "holdfast-" .component)))) }}
spec:
  selector: {{ $selector }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if .webhooks }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
{{- if $.Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "holdfast.metadata" (list $ . dict) }}
spec:
  podSelector:
    matchLabels: {{ $selector }}
  policyTypes: [Ingress{{ if $.Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: metrics}]
      {{- with $.Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: probes}{{ if .webhooks }}, {port: webhook}{{ end }}]
  {{- with $.Values.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
