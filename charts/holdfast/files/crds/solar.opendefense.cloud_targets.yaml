# For clusters without SolAr. As lenient as its API server: nothing is required, nothing is pruned.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: targets.solar.opendefense.cloud
spec:
  group: solar.opendefense.cloud
  scope: Namespaced
  names:
    kind: Target
    listKind: TargetList
    plural: targets
    singular: target
    shortNames:
      - tgt
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Registry
          type: string
          jsonPath: .spec.renderRegistryRef.name
        - name: Registry Namespace
          type: string
          jsonPath: .spec.renderRegistryRef.namespace
        - name: Bootstrap Version
          type: integer
          jsonPath: .status.bootstrapVersion
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A place to deploy to.
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
              properties:
                renderRegistryRef:
                  description: The Registry that receives rendered charts.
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
                renderRegistryNamespace:
                  description: The older spelling of renderRegistryRef.namespace.
                  type: string
                  nullable: true
                userdata:
                  description: Any JSON.
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              nullable: true
              x-kubernetes-preserve-unknown-fields: true
