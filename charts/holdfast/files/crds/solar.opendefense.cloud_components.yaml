# For clusters without SolAr. As lenient as its API server: nothing is required, nothing is pruned.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: components.solar.opendefense.cloud
spec:
  group: solar.opendefense.cloud
  scope: Namespaced
  names:
    kind: Component
    listKind: ComponentList
    plural: components
    singular: component
    shortNames:
      - comp
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Registry
          type: string
          jsonPath: .spec.registry
        - name: Repository
          type: string
          jsonPath: .spec.repository
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: An entry of the catalog. ComponentVersions refer to it.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
              properties:
                name:
                  description: The component's full name.
                  type: string
                  nullable: true
                scheme:
                  description: How the registry is reached.
                  type: string
                  nullable: true
                registry:
                  description: The registry's host.
                  type: string
                  nullable: true
                repository:
                  description: The repository within the registry.
                  type: string
                  nullable: true
            status:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
