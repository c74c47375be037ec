{{- /* `helm upgrade --reuse-values` from a release without this value must still get the policies. */}}
{{- if dig "enabled" true (.Values.admissionPolicy | default dict) }}
{{- range include "holdfast.instances" . | fromJsonArray }}
{{- if and (eq .key "componentReconciler") (not .shard) }}
{{- /* Shards share one account and, between them, take all that the configured selector matches. */}}
{{- $selector := include "holdfast.matchExpressions" (dig "watchLabelSelector" "" (.values.config | default dict)) | fromJsonArray }}
{{- $labels := list }}{{ range $selector }}{{ $labels = append $labels .key }}{{ end }}
{{- $namespaces := dict }}
{{- with .config.namespace }}{{ $namespaces = dict "matchLabels" (dict "kubernetes.io/metadata.name" .) }}{{ end }}
{{- $components := dict "name" (print .name "-components." $.Release.Namespace) "namespace" "" }}
{{- $sets := dict "name" (print .name "-sets." $.Release.Namespace) "namespace" "" }}
{{- $names := dict "name" (print .name "-names." $.Release.Namespace) "namespace" "" }}
{{- $sources := dict "name" (print .name "-sources." $.Release.Namespace) "namespace" "" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "holdfast.metadata" (list $ . $components) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {{ toJson $namespaces }}
    objectSelector: {{ empty $selector | ternary dict (dict "matchExpressions" $selector) | toJson }}
    resourceRules:
      - {apiGroups: [core.cs.sap.com], apiVersions: ["*"], resources: [components], operations: [CREATE, UPDATE], scope: "*"}
  matchConditions:
    {{- /*
    Holdfast's annotations count unless they are listed, since most of them let more be deleted.
    A selected label counts because it can bring a Component over from another release.
    */}}
    - name: changes-what-is-deployed-or-deleted
      expression: >-
        oldObject == null
        || [dyn(object), dyn(oldObject)].exists(side,
          side.?spec.orValue({}).exists(field,
            field != 'suspend'
            && !(field == 'deletePolicy' && dyn(object).?spec.?deletePolicy.orValue('') == 'Orphan')
            && dyn(object).?spec[?field] != dyn(oldObject).?spec[?field])
          || side.metadata.?annotations.orValue({}).exists(name,
            name.startsWith('holdfast.dev/')
            && !(name in ['holdfast.dev/approve', 'holdfast.dev/rollback-to', 'holdfast.dev/paused'])
            && dyn(object).metadata.?annotations[?name] != dyn(oldObject).metadata.?annotations[?name]))
        {{- range uniq $labels }}
        || dyn(object).metadata.?labels[?{{ quote . }}] != dyn(oldObject).metadata.?labels[?{{ quote . }}]
        {{- end }}
  {{- include "holdfast.authorRights" (list $ . "object") | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "holdfast.metadata" (list $ . $components) }}
spec:
  policyName: {{ quote $components.name }}
  validationActions: [Deny]
---
# Holdfast writes a set's members, so the set takes the rights that writing them by hand would.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "holdfast.metadata" (list $ . $sets) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {{ toJson $namespaces }}
    objectSelector: {{ empty $selector | ternary dict (dict "matchExpressions" $selector) | toJson }}
    resourceRules:
      - {apiGroups: [holdfast.dev], apiVersions: ["*"], resources: [componentsets, componentsets/status], operations: [CREATE, UPDATE], scope: "*"}
  matchConditions:
    - name: changes-what-is-deployed
      expression: >-
        oldObject == null
        || request.?subResource.orValue('') != ''
        || [dyn(object), dyn(oldObject)].exists(side, side.spec.exists(field,
          field != 'suspend' && dyn(object).spec[?field] != dyn(oldObject).spec[?field]))
        {{- range uniq $labels }}
        || dyn(object).metadata.?labels[?{{ quote . }}] != dyn(oldObject).metadata.?labels[?{{ quote . }}]
        {{- end }}
  {{- include "holdfast.authorRights" (list $ . "object.spec.template") | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "holdfast.metadata" (list $ . $sets) }}
spec:
  policyName: {{ quote $sets.name }}
  validationActions: [Deny]
---
# Nobody can put another's name into a history. A new object is not checked, since a restore brings
# its annotations back, and the service takes no name from one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "holdfast.metadata" (list $ . $names) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {{ toJson $namespaces }}
    objectSelector: {{ empty $selector | ternary dict (dict "matchExpressions" $selector) | toJson }}
    resourceRules:
      - {apiGroups: [core.cs.sap.com], apiVersions: ["*"], resources: [components, components/status], operations: [UPDATE], scope: "*"}
      - {apiGroups: [holdfast.dev], apiVersions: ["*"], resources: [componentsets, componentsets/status], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: is-not-holdfasts-own-status
      expression: >-
        request.?subResource.orValue('') == ''
        || request.userInfo.username != 'system:serviceaccount:{{ $.Release.Namespace }}:{{ .account }}'
  validations:
    - reason: Forbidden
      expression: >-
        dyn(object).metadata.?annotations.orValue({}).all(name,
          !name.startsWith('acted-by.holdfast.dev/')
          || dyn(object).metadata.?annotations[?name] == dyn(oldObject).metadata.?annotations[?name]
          || dyn(object).metadata.annotations[name].split(' ', 3)[?2].orValue('') == request.userInfo.username)
      messageExpression: >-
        'an annotation under acted-by.holdfast.dev must be a revision, a time and your own name, which is ' + request.userInfo.username
    - reason: Forbidden
      expression: dyn(object).?status.?actions == dyn(oldObject).?status.?actions
      message: Only Holdfast writes status.actions
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "holdfast.metadata" (list $ . $names) }}
spec:
  policyName: {{ quote $names.name }}
  validationActions: [Deny]
---
# Changing a source takes the same rights as writing each Component beside it that deploys it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "holdfast.metadata" (list $ . $sources) }}
spec:
  {{- /*
  With Fail, nobody could write any source, or remove its finalizer, while the API server does not
  know the Component CRD. That is so for up to 30 seconds after a first install.
  */}}
  failurePolicy: Ignore
  paramKind: {apiVersion: core.cs.sap.com/v1alpha1, kind: Component}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {{ toJson $namespaces }}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [core.cs.sap.com], apiVersions: ["*"], resources: [blueprints], operations: [CREATE, UPDATE], scope: "*"}
      - {apiGroups: [source.toolkit.fluxcd.io], apiVersions: ["*"], resources: [gitrepositories, ocirepositories, buckets, helmcharts], operations: [CREATE, UPDATE], scope: "*"}
  matchConditions:
    - name: is-the-components-source
      expression: >-
        params != null && dyn(params).?spec.?sourceRef.orValue({}).exists(field,
          field.lowerAscii() in [request.kind.kind.lowerAscii(), 'flux' + request.kind.kind.lowerAscii()]
          && dyn(params).spec.sourceRef[field].?name.orValue('') == object.metadata.name
          && dyn(params).spec.sourceRef[field].?namespace.orValue('') in ['', request.namespace])
    - name: changes-what-is-deployed
      expression: >-
        oldObject == null
        || [dyn(object), dyn(oldObject)].exists(side, side.?spec.orValue({}).exists(field,
          field != 'suspend' && dyn(object).?spec[?field] != dyn(oldObject).?spec[?field]))
  {{- include "holdfast.authorRights" (list $ . "params") | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "holdfast.metadata" (list $ . $sources) }}
spec:
  policyName: {{ quote $sources.name }}
  validationActions: [Deny]
  paramRef:
    selector: {{ empty $selector | ternary dict (dict "matchExpressions" $selector) | toJson }}
    parameterNotFoundAction: Allow
{{- else if eq .key "notifier" }}
{{- $secrets := dict "name" (print .name "-secrets." $.Release.Namespace) "namespace" "" }}
---
# Whoever names a Secret in a Notifier can send to its address, with its token.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "holdfast.metadata" (list $ . $secrets) }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [holdfast.dev], apiVersions: ["*"], resources: [notifiers], operations: [CREATE, UPDATE], scope: "*"}
  validations:
    - reason: Forbidden
      expression: >-
        (oldObject != null && object.spec == oldObject.spec)
        || authorizer.group('').resource('secrets').namespace(request.namespace).name(object.spec.secretRef.name).check('get').allowed()
      messageExpression: >-
        'Notifier ' + object.metadata.name + ' reads the Secret ' + object.spec.secretRef.name + ', which you may not'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "holdfast.metadata" (list $ . $secrets) }}
spec:
  policyName: {{ quote $secrets.name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
{{- end }}
