apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: notifiers.holdfast.dev
spec:
  group: holdfast.dev
  scope: Namespaced
  names:
    kind: Notifier
    listKind: NotifierList
    plural: notifiers
    singular: notifier
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Type, type: string, jsonPath: .spec.type}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Waiting, type: integer, jsonPath: .status.waiting}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Tells a chat or a forge of the Components and sets in its namespace.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [type, secretRef]
              x-kubernetes-validations:
                - message: a forge gets commit statuses, and so takes no events
                  rule: "!has(self.events) || !(self.type in ['GitHub', 'GitLab', 'Gitea'])"
              properties:
                type:
                  type: string
                  enum: [Slack, Teams, Discord, Webhook, GitHub, GitLab, Gitea]
                secretRef:
                  description: The Secret with the key address, and token for a forge or a signed webhook.
                  type: object
                  required: [name]
                  properties:
                    name: {type: string, minLength: 1}
                selector:
                  description: The Components and sets to hear, by their labels. By default all.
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
                events:
                  description: What to tell. By default all but Deployed and Drift.
                  type: array
                  minItems: 1
                  items:
                    type: string
                    enum: [Failed, Recovered, RolledBack, AwaitingApproval, Retained, Deployed, Drift]
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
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
                      lastTransitionTime: {type: string, format: date-time}
                waiting: {type: integer, description: How many changes have yet to be told.}
                ledger: {type: string, description: 'What has been told, and what waits, compressed.'}
