apiVersion: core.cs.sap.com/v1alpha1
kind: Blueprint
metadata:
  name: hello
spec:
  files:
    hello.yaml: |
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: {{ name }}
      data:
        greeting: {{ .greeting | quote }}
      {{- if .job }}
      ---
      apiVersion: batch/v1
      kind: Job
      metadata:
        name: {{ name }}
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - {name: greet, image: "busybox:{{ .job }}", command: [echo, hello]}
      {{- end }}
---
apiVersion: core.cs.sap.com/v1alpha1
kind: Component
metadata:
  name: hello
spec:
  sourceRef:
    blueprint:
      name: hello
  values:
    greeting: Hello
  sticky: true
  timeout: 1m
