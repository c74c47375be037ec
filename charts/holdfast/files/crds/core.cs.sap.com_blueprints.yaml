apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: blueprints.core.cs.sap.com
spec:
  group: core.cs.sap.com
  scope: Namespaced
  names:
    kind: Blueprint
    listKind: BlueprintList
    plural: blueprints
    singular: blueprint
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A source for Components that holds its files itself.
          type: object
          properties:
            spec:
              type: object
              properties:
                files:
                  description: Each file's text, by its clean relative path.
                  type: object
                  additionalProperties: {type: string}
