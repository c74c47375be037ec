{{- range include "holdfast.instances" . | fromJsonArray }}
{{- if .guards }}
{{- $guard := dict "name" (print .name "-guard." $.Release.Namespace) "namespace" "" }}
{{- $spec := ($.Files.Get "files/guard-policy.yaml" | fromYaml).spec }}
{{- with dig "deletionWebhook" "exemptUsers" list .config }}
{{- $exempt := dict "name" "is-not-exempt" "expression" (printf "!(request.userInfo.username in %s)" (toJson .)) }}
{{- $_ := set $spec "matchConditions" (append $spec.matchConditions $exempt) }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "holdfast.metadata" (list $ . $guard) }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- $policies := list $guard }}
{{- if dig "guardRights" true .values }}
{{- $marks := dict "name" (print .name "-marks." $.Release.Namespace) "namespace" "" }}
{{- $policies = append $policies $marks }}
---
# RBAC cannot narrow `patch` to marks and finalizers, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "holdfast.metadata" (list $ . $marks) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [namespaces, persistentvolumeclaims], operations: [UPDATE], scope: "*"}
      - {apiGroups: [apiextensions.k8s.io], apiVersions: ["*"], resources: [customresourcedefinitions], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: is-registry-protection
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:%s" $.Release.Namespace .account | squote }}
  validations:
    - message: registry-protection may change only its marks and finalizers on this kind
      expression: >-
        dyn(object).?spec == dyn(oldObject).?spec
        && dyn(object).metadata.?labels == dyn(oldObject).metadata.?labels
        && dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences
        && [dyn(object), dyn(oldObject)].all(side, side.metadata.?annotations.orValue({}).all(name,
          name.startsWith('guard.holdfast.dev/')
          || dyn(object).metadata.?annotations[?name] == dyn(oldObject).metadata.?annotations[?name]))
{{- end }}
{{- $instance := . }}
{{- range $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "holdfast.metadata" (list $ $instance .) }}
spec:
  policyName: {{ quote .name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
{{- end }}
