# For clusters without SolAr. As lenient as its API server: nothing is required, nothing is pruned.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: referencegrants.solar.opendefense.cloud
spec:
  group: solar.opendefense.cloud
  scope: Namespaced
  names:
    kind: ReferenceGrant
    listKind: ReferenceGrantList
    plural: referencegrants
    singular: referencegrant
    shortNames:
      - rg
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - name: From Kind
          type: string
          jsonPath: .spec.from[0].kind
        - name: From Namespace
          type: string
          jsonPath: .spec.from[0].namespace
        - name: To Kind
          type: string
          jsonPath: .spec.to[0].kind
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: Allows references from other namespaces to objects in this one.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
              properties:
                from:
                  description: Who may refer.
                  type: array
                  nullable: true
                  items:
                    type: object
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      group:
                        type: string
                        nullable: true
                      kind:
                        type: string
                        nullable: true
                      namespace:
                        type: string
                        nullable: true
                to:
                  description: What they may refer to.
                  type: array
                  nullable: true
                  items:
                    type: object
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      group:
                        type: string
                        nullable: true
                      kind:
                        type: string
                        nullable: true
            status:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
