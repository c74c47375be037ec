{{/* A label selector's text, as the matchExpressions of a LabelSelector in JSON. */}}
{{- define "holdfast.matchExpressions" -}}
{{- $expressions := list -}}
{{- range regexFindAll `[^,(]+(\([^)]*\))?` . -1 -}}
  {{- $term := trim . }}{{ $words := regexFindAll `[^\s!=(),]+` $term -1 -}}
  {{- $expression := dict "key" (first $words) "operator" (hasPrefix "!" $term | ternary "DoesNotExist" "Exists") -}}
  {{- if contains "(" $term -}}
    {{- $_ := set $expression "operator" (eq (index $words 1) "in" | ternary "In" "NotIn") -}}
    {{- $_ := set $expression "values" (rest (rest $words) | default (list "")) -}}
  {{- else if contains "=" $term -}}
    {{- $_ := set $expression "operator" (contains "!=" $term | ternary "NotIn" "In") -}}
    {{- $_ := set $expression "values" (rest $words | default (list "")) -}}
  {{- end -}}
  {{- if $words }}{{ $expressions = append $expressions $expression }}{{ end -}}
{{- end -}}
{{- toJson $expressions -}}
{{- end -}}

{{/*
The rights that it takes to decide what a Component deploys, as a policy's variables and
validations. Takes the root, the instance, and the CEL name of the Component or of a set's template.
*/}}
{{- define "holdfast.authorRights" }}
{{- $root := first . }}{{ $instance := index . 1 }}{{ $component := last . }}
{{- $config := $instance.config }}
{{- $isSet := eq $component "object.spec.template" }}
{{- $subject := $isSet | ternary "'ComponentSet ' + object.metadata.name + " (printf "'Component ' + %s.metadata.name + " $component) }}
{{- $verb := "the verb deploy-as-service on components.core.cs.sap.com from a ClusterRoleBinding" }}
variables:
  - name: spec
    expression: dyn({{ $component }}).?spec.orValue({})
  - name: source
    expression: variables.spec.?sourceRef.orValue({})
  - name: account
    expression: >-
      variables.spec.?serviceAccountName.orValue('') != ''
      ? variables.spec.serviceAccountName : {{ $config.defaultServiceAccount | default "" | quote }}
  {{- /*
  The verb is asked for in the whole cluster, because that is how far the service's rights reach.
  Within a namespace, every Role with the verb "*" would give it.
  The service itself writes only the nested Components of a Component that has its rights already.
  */}}
  - name: trusted
    expression: >-
      request.userInfo.username == 'system:serviceaccount:{{ $root.Release.Namespace }}:{{ $instance.account }}'
      || authorizer.group('core.cs.sap.com').resource('components').check('deploy-as-service').allowed()
validations:
  {{- /* A kubeConfig makes no difference, since templates can still read the service's own cluster. */}}
  - reason: Forbidden
    expression: variables.account != '' || variables.trusted
    messageExpression: >-
      {{ $subject }}' deploys with the rights of Holdfast itself. Set its spec.serviceAccountName
      {{ get (dict "object" "(holdfast create --service-account NAME)" "params" "before you change its source") $component | default "in the template" }},
      or ask an administrator for {{ $verb }}'
  - reason: Forbidden
    expression: >-
      request.namespace != {{ quote $root.Release.Namespace }}
      || !(variables.account == {{ quote $instance.account }}
      || variables.account.contains('${set.')
      || variables.account.startsWith('{{ include "holdfast.fullname" $root }}-'))
      || variables.trusted
    messageExpression: >-
      {{ $subject }}' deploys as an account of Holdfast itself. Set another spec.serviceAccountName,
      or ask an administrator for {{ $verb }}'
  {{- if not $config.noCrossNamespaceRefs }}
  - reason: Forbidden
    expression: >-
      variables.source.all(kind, variables.source[kind].?namespace.orValue('') in ['', request.namespace])
      || variables.trusted
    messageExpression: >-
      {{ $subject }}' names a source in another namespace. Use one in its own namespace,
      or ask an administrator for {{ $verb }}'
  {{- end }}
  {{- /* The service reads these as itself, and gives them to templates or to the source's server. */}}
  - reason: Forbidden
    expression: >-
      !(variables.spec.?valuesFrom.orValue([]).exists(entry, entry.?kind.orValue('') != 'ConfigMap')
      || variables.spec.?postBuild.?substituteFrom.orValue([]).exists(entry, entry.?kind.orValue('') != 'ConfigMap')
      || variables.spec.?valuesFiles.orValue([]).exists(entry, entry.?git.?secretRef.hasValue())
      || has(variables.spec.decryption)
      || variables.source.exists(kind, has(variables.source[kind].secretRef)))
      || authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
      || variables.trusted
    messageExpression: >-
      {{ $subject }}' reads Secrets, which you may not. Remove its references to them,
      or ask an administrator for the verb get on secrets in the namespace ' + request.namespace
  {{- if $isSet }}
  - reason: Forbidden
    expression: >-
      request.?subResource.orValue('') != '' || ['create', 'patch'].all(verb,
        authorizer.group('core.cs.sap.com').resource('components').namespace(request.namespace).check(verb).allowed())
    messageExpression: >-
      {{ $subject }}' writes Components, which you may not. Ask an administrator
      for the verbs create and patch on components.core.cs.sap.com in the namespace ' + request.namespace
  - reason: Forbidden
    expression: >-
      !object.spec.generators.exists(generator, has(generator.clusters))
      || authorizer.group('').resource('secrets').namespace(request.namespace).check('list').allowed()
      || variables.trusted
    messageExpression: >-
      {{ $subject }}' lists Secrets, which you may not. Name the clusters in a list,
      or ask an administrator for the verb list on secrets in the namespace ' + request.namespace
  {{- /* The status vouches for the stored templates that members are rolled back to. */}}
  - reason: Forbidden
    expression: request.?subResource.orValue('') == '' || variables.trusted
    message: Only Holdfast writes the status of a ComponentSet
  {{- end }}
{{- end }}
