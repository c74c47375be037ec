{{/* Each helper gets a list: the name of the function that was called, then its arguments. */}}

{{/* If no template holds the answer yet, helm's error carries the question to Holdfast. */}}
{{- define "holdfast.ask" -}}
  {{- include (toJson . | b64enc | printf "holdfast.answer:%s") nil -}}
{{- end -}}

{{/* helm's own fail would name only the outermost template. */}}
{{- define "holdfast.fail" -}}
  {{- list "fail" . | include "holdfast.ask" -}}
{{- end -}}

{{- define "holdfast.tpl" -}}
  {{- $text := index . 1 -}}
  {{- if regexMatch (include "holdfast.needsRewriting" nil) $text -}}
    {{- $text = list "tpl" $text | include "holdfast.ask" | b64dec -}}
  {{- end -}}
  {{- tpl $text (index . 2) -}}
{{- end -}}

{{/* This one gets a file's text, and fails for a stand-in: see stand_ins.py. */}}
{{- define "holdfast.present" -}}
  {{- if hasPrefix "holdfast-gap-" . }}{{ include "holdfast.fail" . }}{{ end -}}
  {{- . -}}
{{- end -}}

{{/* helm's tpl would erase what a missing value prints. */}}
{{- define "holdfast.strictTpl" -}}
  {{- $text := index . 1 -}}
  {{- if not (regexMatch `\b(define|block)\b` $text) -}}
    {{- $text = print `{{ define "holdfast.text" }}` $text `{{ end }}{{ include "holdfast.text" . | replace "<no value>" "<no-value>" }}` -}}
  {{- end -}}
  {{- list "tpl" $text (index . 2) | include "holdfast.tpl" | replace "<no-value>" "<no value>" -}}
{{- end -}}

{{/* This one gets a field's name and its value. layout.py looks for what it prints. */}}
{{- define "holdfast.given" -}}
  {{- if kindIs "invalid" (index . 1) }}<no value>({{ first . }}){{ end -}}
{{- end -}}

{{- define "holdfast.encoded" -}}
  {{- $text := index . 1 -}}
  {{- if kindIs "invalid" $text }}<no value>
  {{- else }}{{ regexFind `<no value>(\([$.\w]+\))?|%!\w\(<nil>\)` $text | default (b64enc $text) }}
  {{- end -}}
{{- end -}}

{{- define "holdfast.quoted" -}}
  {{- $single := eq (first .) "squote" -}}
  {{- range $at, $value := rest . -}}
    {{- if $at }} {{ end -}}
    {{- if kindIs "invalid" $value }}<no value>
    {{- else if $single }}{{ squote $value }}
    {{- else }}{{ quote $value }}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- define "holdfast.toYaml" -}}
  {{- index . 1 | toYaml -}}
{{- end -}}

{{- define "holdfast.parsable" -}}
  {{- $function := first . -}}
  {{- $text := index . 1 -}}
  {{- $error := "" -}}
  {{- if contains "Json" $function -}}
    {{- $kind := kindOf (mustFromJson $text) -}}
    {{- if not (has $kind (list "invalid" "slice")) -}}
      {{- $error = printf "the JSON is a %s" $kind -}}
    {{- end -}}
  {{- else if hasSuffix "Array" $function -}}
    {{- $error = fromYamlArray $text | first -}}
    {{- if not (regexMatch "^error (converting|unmarshaling) " (toString $error)) }}{{ $error = "" }}{{ end -}}
  {{- else -}}
    {{- $error = get (fromYaml $text) "Error" -}}
  {{- end -}}
  {{- if and $error (kindIs "string" $error) (not (contains (toString $error) $text)) -}}
    {{- include "holdfast.fail" (printf "%s: %s" $function $error) -}}
  {{- end -}}
  {{- $text -}}
{{- end -}}

{{/* helm's own parsers take only mappings. This gives any value, as JSON in a list of one. */}}
{{- define "holdfast.parsed" -}}
  {{- $text := index . 1 -}}
  {{- $value := dict -}}
  {{- if contains "Json" (first .) -}}
    {{- $value = mustFromJson $text -}}
  {{- else -}}
    {{- $value = fromYaml $text | default dict -}}
    {{- $found := get $value "Error" | toString | regexFind `cannot unmarshal \w+ into Go value` -}}
    {{- if or (not $found) (contains $found $text) -}}
      {{- $_ := include "holdfast.parsable" . -}}
    {{- else if contains "array" $found -}}
      {{- $value = fromYamlArray $text -}}
    {{- else -}}
      {{- $value = (regexReplaceAll `^\s*---\s` $text "" | nindent 2 | print "v:" | fromYaml).v -}}
    {{- end -}}
  {{- end -}}
  {{- kindIs "invalid" $value | ternary dict $value | list | mustToJson -}}
{{- end -}}

{{- define "holdfast.compute" -}}
  {{- $function := first . -}}
  {{- if eq $function "parseIPv4Address" -}}
    {{- $result := 0 -}}
    {{- $address := toString (index . 1) -}}
    {{- if not (regexMatch `^((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)\.){4}$` (print $address ".")) -}}
      {{- include "holdfast.fail" (printf "parseIPv4Address: %q is no IPv4 address" $address) -}}
    {{- end -}}
    {{- range splitList "." $address }}{{ $result = add (mul $result 256) (atoi .) }}{{ end -}}
    {{- $result -}}
  {{- else -}}
    {{- $numbers := list -}}
    {{- range rest . -}}
      {{- if or (lt (int64 .) 0) (and (eq (int64 .) 0) (ne (toString .) "0")) -}}
        {{- include "holdfast.fail" (printf "%s takes whole numbers from 0 to 2^63 - 1" $function) -}}
      {{- end -}}
      {{- $numbers = append $numbers (int64 .) -}}
    {{- end -}}
    {{- include (printf "holdfast.%s" (regexFind "Shift|format" $function | default "logic")) (list $function $numbers) -}}
  {{- end -}}
{{- end -}}

{{- define "holdfast.format" -}}
  {{- $n := index . 1 0 -}}
  {{- if gt $n 4294967295 }}{{ include "holdfast.fail" "formatIPv4Address takes a 32-bit number" }}{{ end -}}
  {{- div $n 16777216 }}.{{ mod (div $n 65536) 256 }}.{{ mod (div $n 256) 256 }}.{{ mod $n 256 -}}
{{- end -}}

{{- define "holdfast.Shift" -}}
  {{- $left := hasSuffix "Left" (first .) -}}
  {{- $result := index . 1 1 -}}
  {{- range until (int (min 64 (index . 1 0))) -}}
    {{- $result = ternary (mul $result 2) (div $result 2) $left -}}
    {{- if lt $result 0 }}{{ include "holdfast.fail" "bitwiseShiftLeft: the result is past 2^63 - 1" }}{{ end -}}
  {{- end -}}
  {{- $result -}}
{{- end -}}

{{- define "holdfast.logic" -}}
  {{- $function := first . -}}
  {{- $numbers := last . -}}
  {{- $result := 0 -}}
  {{- $bit := 1 -}}
  {{- range until 63 -}}
    {{- $ones := 0 -}}
    {{- range $numbers }}{{ $ones = add $ones (mod (div . $bit) 2) }}{{ end -}}
    {{- $isSet := dict "bitwiseAnd" (eq $ones (len $numbers)) "bitwiseOr" (gt $ones 0) "bitwiseXor" (eq (mod $ones 2) 1) -}}
    {{- if get $isSet $function }}{{ $result = add $result $bit }}{{ end -}}
    {{- $bit = mul $bit 2 -}}
  {{- end -}}
  {{- $result -}}
{{- end -}}
