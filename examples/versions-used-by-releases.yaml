# Keeps a SolAr ComponentVersion while a Release in any namespace names it.
apiVersion: config.holdfast.dev/v1alpha1
kind: RegistryProtectionConfiguration
rules:
  - name: versions
    protected: {resources: componentversions, apiVersion: solar.opendefense.cloud/v1alpha1}
    finalizer: holdfast.dev/used-by-release
    referrers:
      - resources: releases
        apiVersion: solar.opendefense.cloud/v1alpha1
        references:
          - name: spec.componentVersionRef.name
            namespace:
              - spec.componentVersionRef.namespace
              - spec.componentVersionNamespace # as older SolAr releases spell it
