# Keeps each labelled Secret while a Deployment's Pod template names it.
apiVersion: config.holdfast.dev/v1alpha1
kind: RegistryProtectionConfiguration
registryRule:
  enabled: false # leave it on where SolAr runs
rules:
  - name: secrets
    protected: {resources: secrets, apiVersion: v1}
    finalizer: holdfast.dev/used-by-deployment
    selector: # without it, every Secret in use is protected
      matchLabels: {holdfast.dev/protect: "true"}
    referrers:
      - resources: deployments
        apiVersion: apps/v1
        references:
          - name: spec.template.spec.volumes[*].secret.secretName
          - name: spec.template.spec.volumes[*].projected.sources[*].secret.name
          - name: spec.template.spec.containers[*].env[*].valueFrom.secretKeyRef.name
          - name: spec.template.spec.containers[*].envFrom[*].secretRef.name
          - name: spec.template.spec.initContainers[*].env[*].valueFrom.secretKeyRef.name
          - name: spec.template.spec.initContainers[*].envFrom[*].secretRef.name
          - name: spec.template.spec.imagePullSecrets[*].name
