apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: componentsets.holdfast.dev
spec:
  group: holdfast.dev
  scope: Namespaced
  names:
    kind: ComponentSet
    listKind: ComponentSetList
    plural: componentsets
    singular: componentset
    shortNames: [hfs]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Members, type: integer, jsonPath: .status.members}
        - {name: Updated, type: integer, jsonPath: .status.updated}
        - {name: Ready, type: integer, jsonPath: .status.ready}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Components from one template, which get each revision wave by wave.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # It is the value of a label on the members.
                name: {type: string, maxLength: 63}
            spec:
              type: object
              required: [generators, template]
              properties:
                generators:
                  description: Each gives rows of variables. The members are their product.
                  type: array
                  minItems: 1
                  maxItems: 8
                  items:
                    type: object
                    x-kubernetes-validations:
                      - message: give exactly one of list, folders, clusters
                        rule: >-
                          [has(self.list), has(self.folders), has(self.clusters)].exists_one(given, given)
                    properties:
                      list:
                        description: The rows themselves. A value is text or a whole number.
                        type: array
                        maxItems: 10000
                        items:
                          type: object
                          additionalProperties: {x-kubernetes-int-or-string: true}
                      folders:
                        description: Folders of the template's source. Gives folder and path.
                        type: object
                        required: [glob]
                        properties:
                          glob: {type: string, minLength: 1, maxLength: 1000, description: Such as apps/*.}
                          exclude:
                            description: The patterns of folders to leave out.
                            type: array
                            maxItems: 100
                            items: {type: string, minLength: 1, maxLength: 1000}
                      clusters:
                        description: Secrets with a kubeconfig, in this namespace. Gives cluster and labels.KEY.
                        type: object
                        required: [selector]
                        properties:
                          selector:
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
                template:
                  description: A Component. ${set.NAME} in any of its strings is replaced by that variable.
                  type: object
                  required: [metadata, spec]
                  properties:
                    metadata:
                      type: object
                      required: [name]
                      properties:
                        name: {type: string, minLength: 1}
                        labels:
                          type: object
                          additionalProperties: {type: string}
                        annotations:
                          type: object
                          additionalProperties: {type: string}
                    spec:
                      description: A Component's spec, with a source of the kind git, helm or oci.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                waves:
                  description: The order of a rollout. Members that match no wave go last.
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    properties:
                      match:
                        description: For each variable, the value that it must have, or a list of values.
                        type: object
                        additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
                      maxParallel:
                        description: How many members may be under way at once. By default all.
                        type: integer
                        minimum: 1
                      soak:
                        description: How long all its members have to stay Ready before the next wave.
                        type: string
                        pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                failurePolicy:
                  description: RollBack also takes the members that had a failed revision back. By default Halt.
                  type: string
                  enum: [Halt, RollBack]
                suspend:
                  description: Change no member. The members go on running, and repairing drift.
                  type: boolean
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64}
                state:
                  type: string
                  enum: [Ready, Pending, Processing, Error]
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
                revision: {type: integer, description: The number of the latest revision.}
                sourceRevision: {type: string, description: 'Its commit, version or digest.'}
                members: {type: integer, description: How many members it generates.}
                updated: {type: integer, description: How many of them have the latest revision.}
                ready: {type: integer, description: How many are Ready at that revision.}
                wave: {type: integer, description: 'The wave that a rollout is at, counted from 1.'}
                waves:
                  type: array
                  items:
                    type: object
                    properties:
                      members: {type: integer}
                      updated: {type: integer}
                      ready: {type: integer}
                waitingFor:
                  description: The first ten members that keep the rollout from going on.
                  type: array
                  items: {type: string}
                removals:
                  description: The first 1,000 members that are no longer generated. holdfast prune deletes them.
                  type: array
                  items: {type: string}
                history:
                  description: The revisions that members have or may get, newest first.
                  type: array
                  items:
                    type: object
                    required: [revision, digest]
                    properties:
                      revision: {type: integer}
                      digest: {type: string}
                      sourceRevision: {type: string}
                      startedAt: {type: string, format: date-time}
                      passed: {type: integer, description: How many waves it has passed.}
                      complete: {type: boolean, description: It has reached every member.}
                      failure: {type: string, description: Why it was rolled back.}
                wavesDigest: {type: string}
                lastHandledReconcileAt: {type: string}
                actions:
                  description: The last 20 things that people have done, newest first.
                  type: array
                  items:
                    type: object
                    required: [verb, at]
                    properties:
                      verb: {type: string}
                      at: {type: string, format: date-time}
                      user: {type: string, description: None if the change came without holdfast.dev/acted-by.}
                      revision: {type: integer, format: int64}
                      token: {type: string}
                actedByDigest: {type: string}
                repositories:
                  description: Those of its sources, for which a push makes it poll.
                  type: array
                  items: {type: string}
                lastFailure:
                  description: How it last began to fail. It stays after a recovery.
                  type: object
                  required: [at, message]
                  properties:
                    at: {type: string, format: date-time}
                    message: {type: string}
                    sourceRevision: {type: string}
