# For clusters without SolAr. As lenient as its API server: nothing is required, nothing is pruned.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: registries.solar.opendefense.cloud
spec:
  group: solar.opendefense.cloud
  scope: Namespaced
  names:
    kind: Registry
    listKind: RegistryList
    plural: registries
    singular: registry
    shortNames:
      - reg
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Hostname
          type: string
          jsonPath: .spec.hostname
        - name: Plain HTTP
          type: boolean
          jsonPath: .spec.plainHTTP
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: An OCI registry.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
              properties:
                hostname:
                  description: The registry's host and port.
                  type: string
                  nullable: true
                plainHTTP:
                  description: Connect without TLS.
                  type: boolean
                  nullable: true
                solarSecretRef:
                  description: The Secret with which SolAr pushes.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      nullable: true
                targetPullSecretName:
                  description: The Secret with which targets pull.
                  type: string
                  nullable: true
                webhookPath:
                  description: Where the registry's notifications arrive.
                  type: string
                  nullable: true
                flavor:
                  description: The registry's product; goes with webhookPath.
                  type: string
                  nullable: true
                scanInterval:
                  description: A Go duration.
                  type: string
                  nullable: true
            status:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
