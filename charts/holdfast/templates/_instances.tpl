{{/*
One entry for each Deployment, as JSON: its names, its values, and its whole configuration.
Shards share their service's account and roles.
*/}}
{{- define "holdfast.instances" -}}
{{- $instances := list -}}
{{- range list
  (list "componentGc" "component-gc" "ComponentGC")
  (list "registryProtection" "registry-protection" "RegistryProtection")
  (list "crdwatch" "crdwatch" "CRDWatch")
  (list "componentReconciler" "component-reconciler" "ComponentReconciler")
  (list "recycleBin" "recycle-bin" "RecycleBin")
  (list "notifier" "notifier" "Notifier") -}}
  {{- $key := index . 0 }}{{ $service := index . 1 }}{{ $kind := index . 2 -}}
  {{- $values := get $.Values $key | default dict | deepCopy -}}
  {{- if has $key (list "recycleBin" "notifier") }}{{ include "holdfast.defaultsOfNewer" $values }}{{ end -}}
  {{- if $values.enabled -}}
    {{- range $shard := prepend ($values.shards | default list) dict -}}
      {{- $component := list $service $shard.name | compact | join "-" -}}
      {{- $own := deepCopy $values -}}
      {{- $_ := mergeOverwrite $own (omit $shard "name" | deepCopy) -}}
      {{- include "holdfast.restoreEmpty" $own -}}
      {{- if regexMatch `(^| )--(config|leader-elect|dry-run|namespace|watch-label-selector|default-service-account)` (join " " $own.extraArgs) -}}
        {{- fail (print $key ".extraArgs has a setting that the chart must know of: put it in config") -}}
      {{- end -}}
      {{- $config := deepCopy ($values.config | default dict) -}}
      {{- $_ := set $config "apiVersion" "config.holdfast.dev/v1alpha1" -}}
      {{- $_ := set $config "kind" (print $kind "Configuration") -}}
      {{- $instance := dict
        "key" $key "service" $service "component" $component "shard" ($shard.name | default "")
        "name" (include "holdfast.name" (list $ $component))
        "account" (include "holdfast.account" (list $ $values $service))
        "values" $own "config" $config -}}
      {{- include "holdfast.configureLease" (list $ $instance) -}}
      {{- if eq $key "componentReconciler" -}}
        {{- include "holdfast.configureReconciler" (list $ $instance) -}}
      {{- else if eq $key "crdwatch" -}}
        {{- $_ := set $config "restartWorkloads" $values.restartWorkloads -}}
      {{- else if eq $key "recycleBin" -}}
        {{- $_ := set $config "serveWebhook" (dig "serveWebhook" true $config) -}}
        {{- $_ := set $instance "webhooks" ($config.serveWebhook | ternary (list (print $instance.name "." $.Release.Namespace)) list) -}}
      {{- else if ne $key "notifier" -}}
        {{- include "holdfast.configureWebhook" (list $ $instance) -}}
      {{- end -}}
      {{- include "holdfast.configureCertificate" (list $ $instance) -}}
      {{- $instances = append $instances $instance -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $instances -}}
{{- end -}}

{{/* `helm upgrade --reuse-values` from a release without the service brings none of its values. */}}
{{- define "holdfast.defaultsOfNewer" -}}
{{- range $field, $value := dict
  "replicaCount" 1 "terminationGracePeriodSeconds" 40 "serviceAccount" (dict "create" true)
  "podDisruptionBudget" (dict "enabled" true)
  "resources" (dict "requests" (dict "cpu" "25m" "memory" "112Mi") "limits" (dict "memory" "512Mi")) -}}
  {{- if not (hasKey $ $field) }}{{ $_ := set $ $field $value }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Helm drops a key whose value is null, which for these means empty. */}}
{{- define "holdfast.restoreEmpty" -}}
{{- range $field := list "strategy" "podLabels" "podAnnotations" "podSecurityContext" "securityContext" "livenessProbe" "readinessProbe" -}}
  {{- $_ := set $ $field (get $ $field | default dict) -}}
{{- end -}}
{{- $_ := set . "extraArgs" (.extraArgs | default list) -}}
{{- end -}}

{{- define "holdfast.account" -}}
{{- (index . 1).serviceAccount.name | default (include "holdfast.name" (list (first .) (last .))) -}}
{{- end -}}

{{/* The service's usual name, except that adding a shard must not rename the others' Leases. */}}
{{- define "holdfast.configureLease" -}}
{{- $instance := last . }}{{ $config := $instance.config -}}
{{- $election := $config.leaderElection | default dict -}}
{{- $name := $election.resourceName | default (list "holdfast" $instance.service $config.namespace | compact | join "-") -}}
{{- with $instance.shard }}{{ $name = print $name "-shard-" (sha256sum . | trunc 8) }}{{ end -}}
{{- $_ := set $election "resourceName" $name -}}
{{- $_ := set $election "resourceNamespace" ($election.resourceNamespace | default (first .).Release.Namespace) -}}
{{- $_ := set $config "leaderElection" $election -}}
{{- $_ := set $instance "elects" (and (dig "leaderElect" true $election) (not $config.dryRun)) -}}
{{- if and (not $instance.elects) (not $config.dryRun) (gt (int $instance.values.replicaCount) 1) -}}
  {{- fail (print $instance.key ": more than one replica needs leader election") -}}
{{- end -}}
{{- end -}}

{{- define "holdfast.configureReconciler" -}}
{{- $tenancy := (first .).Values.multitenancy -}}
{{- $instance := last . }}{{ $config := $instance.config }}{{ $values := $instance.values -}}
{{- if $tenancy.enabled -}}
  {{- if or $config.defaultServiceAccount (not (dig "noCrossNamespaceRefs" true $config)) -}}
    {{- fail "multitenancy sets componentReconciler.config.defaultServiceAccount and noCrossNamespaceRefs itself" -}}
  {{- end -}}
  {{- $_ := set $config "defaultServiceAccount" $tenancy.defaultServiceAccount -}}
  {{- $_ := set $config "noCrossNamespaceRefs" true -}}
{{- end -}}
{{- $names := list }}{{ range $values.shards }}{{ $names = append $names .name }}{{ end -}}
{{- if ne (len $names) (len (uniq $names)) -}}
  {{- fail "componentReconciler.shards has a name twice" -}}
{{- else if $names -}}
  {{- $others := printf "%s notin (%s)" $values.shardLabel (sortAlpha $names | join ",") -}}
  {{- $selector := empty $instance.shard | ternary $others (print $values.shardLabel "=" $instance.shard) -}}
  {{- $_ := set $config "watchLabelSelector" (list $config.watchLabelSelector $selector | compact | join ",") -}}
{{- end -}}
{{- end -}}

{{- define "holdfast.configureWebhook" -}}
{{- $root := first . }}{{ $webhook := $root.Values.webhook -}}
{{- $instance := last . }}{{ $config := $instance.config -}}
{{- $own := $config.deletionWebhook | default dict -}}
{{- $off := list "off" "false" -}}
{{- if and $webhook.enabled (not $config.dryRun) -}}
  {{- $own = mergeOverwrite (pick $webhook "mode" "failurePolicy") $own -}}
  {{- if and (eq $instance.key "registryProtection") $root.Values.componentGc.enabled -}}
    {{- $collector := include "holdfast.account" (list $root $root.Values.componentGc "component-gc") -}}
    {{- $user := printf "system:serviceaccount:%s:%s" $root.Release.Namespace $collector -}}
    {{- $_ := set $own "exemptUsers" (append ($own.exemptUsers | default list) $user) -}}
  {{- end -}}
  {{- $_ := set $config "deletionWebhook" $own -}}
  {{- if not (has (toString $own.mode) $off) -}}
    {{- $_ := set $instance "webhooks" (list (print $instance.name "." $root.Release.Namespace)) -}}
  {{- end -}}
{{- else if and (not $config.dryRun) (not (has (toString (dig "mode" "off" $own)) $off)) -}}
  {{- fail (print $instance.key ".config.deletionWebhook.mode needs webhook.enabled") -}}
{{- end -}}
{{- /* This registration has no rules until a ProtectionRule needs them. */}}
{{- if and (eq $instance.key "registryProtection") (not $config.dryRun) (dig "protectionRules" "enabled" true $config) -}}
  {{- $name := print $instance.name "-rules." $root.Release.Namespace -}}
  {{- if ne $name (dig "protectionRules" "webhookConfiguration" $name $config) -}}
    {{- fail "the chart sets registryProtection.config.protectionRules.webhookConfiguration itself" -}}
  {{- end -}}
  {{- $_ := set $config "protectionRules" (merge (dict "webhookConfiguration" $name) ($config.protectionRules | default dict)) -}}
  {{- $_ := set $instance "webhooks" (append ($instance.webhooks | default list) $name) -}}
  {{- $_ := set $instance "guards" true -}}
{{- end -}}
{{- end -}}

{{/* An instance's `webhooks` are the names of its ValidatingWebhookConfigurations. */}}
{{- define "holdfast.configureCertificate" -}}
{{- $root := first . }}{{ $instance := last . -}}
{{- if $instance.webhooks -}}
  {{- $_ := set $instance.config "certDir" "/etc/holdfast-tls" -}}
  {{- if not $root.Values.webhook.certManager.enabled -}}
    {{- $_ := set $instance.config "selfSigned" (dict
      "secretName" (print $instance.name "-webhook")
      "dnsName" (printf "%s.%s.svc" $instance.name $root.Release.Namespace)
      "webhookConfigurations" $instance.webhooks) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The API groups of a resource in a protection rule, as JSON. */}}
{{- define "holdfast.groupsOf" -}}
{{- $groups := list -}}
{{- range .apiVersions | default (list .apiVersion) -}}
  {{- $groups = append $groups (contains "/" . | ternary (splitList "/" . | first) "") -}}
{{- end -}}
{{- uniq $groups | toJson -}}
{{- end -}}
