apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apiwatches.holdfast.dev
spec:
  group: holdfast.dev
  scope: Namespaced
  names:
    kind: APIWatch
    listKind: APIWatchList
    plural: apiwatches
    singular: apiwatch
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Revision, type: integer, jsonPath: .status.revision}
        - {name: Unavailable, type: string, jsonPath: .status.unavailable}
        - {name: Features, type: string, jsonPath: .status.activeFeatures}
        - name: Message
          type: string
          priority: 1
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: The APIs that a controller uses. crdwatch keeps its status current.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [watchedResources]
              x-kubernetes-validations:
                - message: a feature requires a name that is not in watchedResources
                  rule: >-
                    !has(self.features) || self.features.all(f, !has(self.features[f].requires) ||
                    self.features[f].requires.all(name, name in self.watchedResources))
              properties:
                watchedResources:
                  description: Resources, by names of your choice.
                  type: object
                  maxProperties: 1024
                  additionalProperties:
                    type: object
                    required: [resources]
                    x-kubernetes-validations:
                      - message: set exactly one of apiVersion and apiVersions
                        rule: has(self.apiVersion) != has(self.apiVersions)
                    properties:
                      resources:
                        description: The plural.
                        type: string
                        pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      apiVersion:
                        description: The one version to use.
                        type: string
                        maxLength: 317
                        pattern: ^(v1|[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                      apiVersions:
                        description: Versions in order of preference; the first that is served wins.
                        type: array
                        minItems: 1
                        maxItems: 32
                        items:
                          type: string
                          maxLength: 317
                          pattern: ^(v1|[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                      optional:
                        description: Whether the APIWatch is Ready without it.
                        type: boolean
                features:
                  description: Named conditions on what is served.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: object
                    properties:
                      requires:
                        description: Names in watchedResources.
                        type: array
                        maxItems: 32
                        items: {type: string, maxLength: 253}
                      requiresFields:
                        description: Each a name in watchedResources and a path, joined by dots.
                        type: array
                        maxItems: 32
                        items:
                          type: string
                          maxLength: 317
                          pattern: ^[^.\s\[\]]+(\.[^.\s\[\]]+)+$
            status:
              type: object
              properties:
                resolved:
                  description: The version in use for each served resource.
                  type: object
                  additionalProperties: {type: string}
                unavailable:
                  description: The resources that are not served in any listed version.
                  type: array
                  items: {type: string}
                activeFeatures:
                  type: array
                  items: {type: string}
                digest:
                  description: A hash of what is served and of the active features.
                  type: string
                revision:
                  description: Rises by one for each reload that is asked for.
                  type: integer
                  format: int64
                observedGeneration:
                  type: integer
                  format: int64
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
