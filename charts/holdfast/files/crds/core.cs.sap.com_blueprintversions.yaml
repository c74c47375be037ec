apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: blueprintversions.core.cs.sap.com
spec:
  group: core.cs.sap.com
  scope: Namespaced
  names:
    kind: BlueprintVersion
    listKind: BlueprintVersionList
    plural: blueprintversions
    singular: blueprintversion
  versions:
    - name: v1alpha1
      served: true
      storage: true
      selectableFields:
        - jsonPath: .spec.blueprint
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A state of a Blueprint, which the controller keeps while a Component uses it.
          type: object
          properties:
            spec:
              type: object
              required: [blueprint, digest, revision]
              properties:
                blueprint: {type: string, description: The Blueprint's name.}
                digest: {type: string, description: The SHA-256 of the files.}
                revision: {type: string, description: "`generation:N` of the Blueprint."}
                files:
                  type: object
                  additionalProperties: {type: string}
