{{- range $instance := include "holdfast.instances" . | fromJsonArray }}
{{- $values := .values }}
{{- $selector := include "holdfast.selector" (list $ .component) | fromYaml }}
{{- $config := toYaml .config }}
{{- $several := gt (int $values.replicaCount) 1 }}
{{- $reconciler := eq .key "componentReconciler" }}
{{- $bundle := include "holdfast.caVolume" $ }}
---
apiVersion: v1
kind: ConfigMap
{{ include "holdfast.metadata" (list $ . (dict "annotations" (include "holdfast.unprotected" $ | fromYaml))) }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "holdfast.metadata" (list $ . (dict "annotations" $values.deploymentAnnotations)) }}
spec:
  replicas: {{ int $values.replicaCount }}
  selector:
    matchLabels: {{ toJson $selector }}
  {{- /* Without a Lease, an old and a new Pod would both write. */}}
  {{- /* The defaults are spelt out, or they would stay and forbid a change to Recreate. */}}
  {{- $strategy := merge dict $values.strategy (dict "type" (.elects | ternary "RollingUpdate" "Recreate")) }}
  {{- if eq $strategy.type "RollingUpdate" }}
  {{- $strategy = mergeOverwrite (dict "rollingUpdate" (dict "maxSurge" "25%" "maxUnavailable" "25%")) $strategy }}
  {{- end }}
  strategy: {{ toJson $strategy }}
  template:
    metadata:
      {{- /* Without the chart's version, which is no reason to roll. */}}
      labels: {{ merge dict $selector $values.podLabels ($.Values.commonLabels | default dict) | toJson }}
      annotations: {{ merge (dict "checksum/config" (sha256sum $config)) $values.podAnnotations ($.Values.commonAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: {{ quote .account }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int $values.terminationGracePeriodSeconds }}
      {{- $pod := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ mergeOverwrite $pod $values.podSecurityContext | toJson }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $field, $value := pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if or $several $values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range $values.topologySpreadConstraints | default (list
          (dict "topologyKey" "kubernetes.io/hostname")
          (dict "topologyKey" "topology.kubernetes.io/zone")) }}
        - {{ merge . (dict "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (.labelSelector | default (dict "matchLabels" $selector))) | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .service }}
          image: {{ include "holdfast.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [holdfast-{{ .service }}]
          args: {{ prepend $values.extraArgs "--config=/etc/holdfast/config.yaml" | toJson }}
          {{- with include "holdfast.env" (list $ $values.extraEnv) | fromJsonArray }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            {{- if eq .key "notifier" }}
            - {name: receiver, containerPort: 8082}
            {{- end }}
            {{- if .webhooks }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          {{- /* A restart installs no missing CRD. */}}
          {{- $live := dict "path" "/healthz?exclude=iteration" "port" "probes" }}
          livenessProbe: {{ mergeOverwrite (dict "httpGet" $live "timeoutSeconds" 5 "failureThreshold" 6) $values.livenessProbe | toJson }}
          {{- $ready := dict "path" "/readyz" "port" "probes" }}
          readinessProbe: {{ mergeOverwrite (dict "httpGet" $ready "timeoutSeconds" 5 "periodSeconds" 5) $values.readinessProbe | toJson }}
          resources: {{ toJson ($values.resources | default dict) }}
          {{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{ mergeOverwrite $confined $values.securityContext | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/holdfast, readOnly: true}
            {{- if $reconciler }}
            - {name: work, mountPath: /tmp}
            {{- end }}
            {{- if .webhooks }}
            - {name: certificate, mountPath: /etc/holdfast-tls, readOnly: {{ empty .config.selfSigned }}}
            {{- end }}
            {{- if $bundle }}
            - {name: holdfast-ca, mountPath: /etc/holdfast-ca, readOnly: true}
            {{- end }}
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ quote .name }}}}
        {{- if $reconciler }}
        - {name: work, emptyDir: {{ toJson ($values.workVolume | default dict) }}}
        {{- end }}
        {{- if .config.selfSigned }}
        - {name: certificate, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        {{- else if .webhooks }}
        - {name: certificate, secret: {secretName: {{ quote .name }}}}
        {{- end }}
        {{- with $bundle }}
        - {{ . }}
        {{- end }}
        {{- range $values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if .elects }}
{{- $election := .config.leaderElection }}
---
# Part of the release so that it goes with it, and takes along the APIWatch that it owns.
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "holdfast.metadata" (list $ . (dict "name" $election.resourceName "namespace" $election.resourceNamespace)) }}
{{- end }}
{{- if and $several $values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "holdfast.metadata" (list $ . dict) }}
spec:
  {{- $bound := hasKey $values.podDisruptionBudget "minAvailable" | ternary "minAvailable" "maxUnavailable" }}
  {{ $bound }}: {{ dig $bound 1 $values.podDisruptionBudget | toJson }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $selector }}
{{- end }}
{{- end }}
