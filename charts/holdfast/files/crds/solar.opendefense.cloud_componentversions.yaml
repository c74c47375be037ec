# For clusters without SolAr. As lenient as its API server: nothing is required, nothing is pruned.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: componentversions.solar.opendefense.cloud
spec:
  group: solar.opendefense.cloud
  scope: Namespaced
  names:
    kind: ComponentVersion
    listKind: ComponentVersionList
    plural: componentversions
    singular: componentversion
    shortNames:
      - cv
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: Component
          type: string
          jsonPath: .spec.componentRef.name
        - name: Tag
          type: string
          jsonPath: .spec.tag
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: One published version of a catalog Component.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
              properties:
                componentRef:
                  description: The Component in this namespace that this is a version of.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      nullable: true
                tag:
                  description: The version's tag.
                  type: string
                  nullable: true
                resources:
                  description: The version's artifacts by name.
                  type: object
                  nullable: true
                  additionalProperties:
                    type: object
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      repository:
                        type: string
                        nullable: true
                      tag:
                        type: string
                        nullable: true
                      insecure:
                        type: boolean
                        nullable: true
                      helm:
                        description: Facts about a chart.
                        type: object
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                entrypoint:
                  description: The artifact that gets deployed.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    resourceName:
                      type: string
                      nullable: true
                    type:
                      description: helm or kro.
                      type: string
                      nullable: true
            status:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
