{{/*
The image's reference. A released chart names its own in Chart.yaml, as REPOSITORY@DIGEST. As a
value, that digest would outlive its release under `helm upgrade --reuse-values`.
*/}}
{{- define "holdfast.image" -}}
{{- $image := .Values.image -}}
{{- $released := index .Chart.Annotations "holdfast.dev/image" | splitList "@" -}}
{{- $repository := $image.repository | default (first $released) -}}
{{- $tag := kindIs "float64" $image.tag | ternary (int64 $image.tag) $image.tag | default .Chart.AppVersion | toString -}}
{{- $digest := $image.digest -}}
{{- $host := `([\w-]+(\.[\w-]+)+(:\d+)?|([\w-]+|\[[0-9a-fA-F:]+\]):\d+)` -}}
{{- $name := `[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*` -}}
{{- if not $repository -}}
  {{- fail "set image.repository to where you have pushed the image, such as registry.example.com/holdfast. See docs/getting-started/install.md" -}}
{{- else if not (regexMatch (printf "^(%s/)?%s(/%s)*$" $host $name $name) $repository) -}}
  {{- fail (printf "image.repository is %q. Set it to your registry and a path in lower case, such as registry.example.com/holdfast. A tag belongs in image.tag, and a digest in image.digest" $repository) -}}
{{- else if not (regexMatch `^\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?$` $tag) -}}
  {{- fail (printf "image.tag is %q. Set it to a tag alone, such as %s, and quote one that looks like a number" $tag .Chart.AppVersion) -}}
{{- else if and $digest (not $image.tag) -}}
  {{- fail "image.digest would keep its image running under the tag of every later chart. Set image.tag to that image's version, or remove image.digest" -}}
{{- else if and (not $digest) (eq $repository (first $released)) (eq $tag .Chart.AppVersion) -}}
  {{- $digest = last $released -}}
{{- end -}}
{{- list (print $repository ":" $tag) $digest | compact | join "@" -}}
{{- end -}}
