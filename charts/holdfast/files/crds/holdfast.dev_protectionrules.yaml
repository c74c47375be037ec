apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: protectionrules.holdfast.dev
spec:
  group: holdfast.dev
  scope: Cluster
  names:
    kind: ProtectionRule
    listKind: ProtectionRuleList
    plural: protectionrules
    singular: protectionrule
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Preset, type: string, jsonPath: .spec.preset}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Protected, type: integer, jsonPath: .status.protectedCount}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Keeps objects while they are in use, with the finalizer protection.holdfast.dev/<name>,
            or refuses their deletion.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}
            spec:
              type: object
              x-kubernetes-validations:
                - message: set either preset, or protected and referrers
                  rule: >-
                    has(self.protected) != has(self.preset) && has(self.referrers) != has(self.preset)
                - message: the presets namespaces, crds and claims always refuse, so remove the action
                  rule: >-
                    !has(self.action) || self.action == 'Refuse' || !has(self.preset)
                    || !(self.preset in ['namespaces', 'crds', 'claims'])
              properties:
                action:
                  description: Hold, the default, postpones a deletion. Refuse also rejects it.
                  type: string
                  enum: [Hold, Refuse]
                preset:
                  description: A kind to protect, whose referrers Holdfast knows.
                  type: string
                  enum:
                    - secrets
                    - configmaps
                    - storageclasses
                    - priorityclasses
                    - ingressclasses
                    - cert-manager-issuers
                    - namespaces
                    - crds
                    - claims
                protected:
                  description: The kind to protect.
                  type: object
                  required: [resources]
                  properties:
                    resources: {type: string, description: The resource's plural name.}
                    apiVersion: {type: string}
                    apiVersions:
                      description: In order of preference.
                      type: array
                      maxItems: 10
                      items: {type: string}
                referrers:
                  description: The kinds that use it.
                  type: array
                  maxItems: 50
                  items:
                    type: object
                    required: [resources, references]
                    properties:
                      resources: {type: string, description: The resource's plural name.}
                      apiVersion: {type: string}
                      apiVersions:
                        description: In order of preference.
                        type: array
                        maxItems: 10
                        items: {type: string}
                      optional: {type: boolean, description: Whether its CRD may be missing.}
                      untilStopped:
                        description: >-
                          Count a Pod until it has stopped, and no finished Pod or Job or empty
                          ReplicaSet.
                        type: boolean
                      references:
                        type: array
                        maxItems: 100
                        items:
                          type: object
                          required: [name]
                          properties:
                            name:
                              description: The path to the name, such as spec.tls[*].secretName.
                              type: string
                              maxLength: 1000
                            namespace:
                              description: >-
                                The path to its namespace, or several of which the first with a
                                value wins. By default the referrer's own.
                              x-kubernetes-preserve-unknown-fields: true
                            when:
                              description: It counts only if the field at path has one of the values.
                              type: object
                              required: [path, values]
                              properties:
                                path: {type: string, maxLength: 1000}
                                values:
                                  type: array
                                  items: {x-kubernetes-preserve-unknown-fields: true}
                selector:
                  description: Protect only objects with these labels.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
                namespaceSelector:
                  description: Protect only in namespaces with these labels.
                  type: object
                  x-kubernetes-map-type: atomic
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values: {type: array, items: {type: string}}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                protectedCount:
                  description: How many objects have the rule's finalizer or mark.
                  type: integer
                protectedResources:
                  description: The resources whose objects may have the rule's finalizer or mark.
                  type: array
                  items: {type: string}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
