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
{{- if eq .key "notifier" }}
{{- /* Pushes have a Service of their own, so that exposing it shows no metrics. */}}
{{- $receiver := dict "name" (include "holdfast.name" (list $ "receiver")) "component" "receiver" }}
{{- $service := .values.service | default dict }}
---
apiVersion: v1
kind: Service
{{ include "holdfast.metadata" (list $ $receiver (pick $service "annotations")) }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  selector: {{ $selector }}
  ports:
    - {name: receiver, port: 80, targetPort: receiver}
{{- with .values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "holdfast.metadata" (list $ $receiver (pick . "annotations")) }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecretName }}}
  {{- end }}
  rules:
    - host: {{ required "notifier.ingress.enabled needs notifier.ingress.host" .host | quote }}
      http:
        paths:
          - path: /push
            pathType: Prefix
            backend: {service: {name: {{ quote $receiver.name }}, port: {name: receiver}}}
{{- end }}
{{- end }}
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
    - ports: [{port: probes}{{ if .webhooks }}, {port: webhook}{{ end }}{{ if eq .key "notifier" }}, {port: receiver}{{ end }}]
  {{- with $.Values.networkPolicy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
