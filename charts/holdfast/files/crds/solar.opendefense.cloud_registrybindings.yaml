# For clusters without SolAr. As lenient as its API server: nothing is required, nothing is pruned.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: registrybindings.solar.opendefense.cloud
spec:
  group: solar.opendefense.cloud
  scope: Namespaced
  names:
    kind: RegistryBinding
    listKind: RegistryBindingList
    plural: registrybindings
    singular: registrybinding
    shortNames:
      - rb
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Target
          type: string
          jsonPath: .spec.targetRef.name
        - name: Registry
          type: string
          jsonPath: .spec.registryRef.name
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Lets a Target pull from a Registry.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
              properties:
                targetRef:
                  description: The Target that pulls.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      nullable: true
                    namespace:
                      description: Empty means this object's own namespace.
                      type: string
                      nullable: true
                targetNamespace:
                  description: The older spelling of targetRef.namespace.
                  type: string
                  nullable: true
                registryRef:
                  description: The Registry in this namespace.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      nullable: true
            status:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
