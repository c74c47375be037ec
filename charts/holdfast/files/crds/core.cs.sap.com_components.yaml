apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: components.core.cs.sap.com
spec:
  group: core.cs.sap.com
  scope: Namespaced
  names:
    kind: Component
    listKind: ComponentList
    plural: components
    singular: component
    shortNames: [hfc]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Revision, type: string, jsonPath: .status.lastAppliedRevision}
        - {name: Attempted, type: string, priority: 1, jsonPath: .status.lastAttemptedRevision}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Ready")].message'
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Manifests from a source, kept deployed.
          type: object
          properties:
            spec:
              type: object
              required: [sourceRef]
              properties:
                sourceRef:
                  description: Where the manifests come from.
                  type: object
                  x-kubernetes-validations:
                    - message: exactly one source must be given
                      rule: >-
                        [has(self.blueprint), has(self.httpRepository), has(self.fluxGitRepository),
                        has(self.fluxOciRepository), has(self.fluxBucket),
                        has(self.fluxHelmChart), has(self.git), has(self.helm),
                        has(self.oci)].exists_one(given, given)
                  properties:
                    blueprint:
                      description: A Blueprint.
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        namespace: {type: string}
                    httpRepository:
                      description: A gzipped tar on a web server.
                      type: object
                      properties:
                        url: {type: string}
                        digestHeader: {type: string, description: By default ETag.}
                        revisionHeader: {type: string, description: By default the digestHeader.}
                    fluxGitRepository:
                      description: A Flux GitRepository.
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        namespace: {type: string}
                    fluxOciRepository:
                      description: A Flux OCIRepository.
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        namespace: {type: string}
                    fluxBucket:
                      description: A Flux Bucket.
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        namespace: {type: string}
                    fluxHelmChart:
                      description: A Flux HelmChart.
                      type: object
                      required: [name]
                      properties:
                        name: {type: string}
                        namespace: {type: string}
                    git:
                      description: A git repository. By default its default branch.
                      type: object
                      required: [url]
                      x-kubernetes-validations:
                        - message: give only one of branch, tag, semver, commit
                          rule: >-
                            [has(self.branch), has(self.tag), has(self.semver), has(self.commit)]
                            .filter(given, given).size() <= 1
                      properties:
                        url: {type: string, description: 'http(s)://, ssh:// or user@host:path.'}
                        branch: {type: string}
                        tag: {type: string}
                        semver: {type: string, description: The highest tag in this range.}
                        commit: {type: string, description: A whole hash.}
                        submodules: {type: boolean, description: Fetch them too.}
                        secretRef:
                          description: Credentials and certificates, under the keys that Flux uses.
                          type: object
                          required: [name]
                          properties:
                            name: {type: string}
                        interval:
                          description: How often to ask for a change. By default 1m.
                          type: string
                          pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                    helm:
                      description: A chart in a Helm repository.
                      type: object
                      required: [repository, chart]
                      properties:
                        repository: {type: string, description: 'http(s):// or oci://.'}
                        chart: {type: string}
                        version: {type: string, description: A version or range. By default the latest.}
                        digest:
                          description: The chart's digest, in place of the one in index.yaml.
                          type: string
                          pattern: '^sha256:[0-9a-f]{64}$'
                        passCredentials:
                          description: Send the credentials to any server that index.yaml names for the chart.
                          type: boolean
                        secretRef:
                          description: Credentials and certificates, under the keys that Flux uses.
                          type: object
                          required: [name]
                          properties:
                            name: {type: string}
                        interval:
                          description: How often to ask for a change. By default 5m.
                          type: string
                          pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                        insecure: {type: boolean, description: Speak plain HTTP to a registry.}
                        verify:
                          description: Deploy only what cosign has signed in the registry.
                          type: object
                          required: [secretRef]
                          properties:
                            secretRef:
                              description: Its keys that end in .pub are the public keys.
                              type: object
                              required: [name]
                              properties:
                                name: {type: string}
                    oci:
                      description: An artifact in a registry. By default the tag latest.
                      type: object
                      required: [url]
                      x-kubernetes-validations:
                        - message: give only one of tag, semver, digest
                          rule: >-
                            [has(self.tag), has(self.semver), has(self.digest)]
                            .filter(given, given).size() <= 1
                      properties:
                        url: {type: string, description: 'oci://HOST/NAME.'}
                        tag: {type: string}
                        semver: {type: string, description: The highest tag in this range.}
                        digest: {type: string}
                        secretRef:
                          description: Credentials and certificates, under the keys that Flux uses.
                          type: object
                          required: [name]
                          properties:
                            name: {type: string}
                        interval:
                          description: How often to ask for a change. By default 5m.
                          type: string
                          pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                        insecure: {type: boolean, description: Speak plain HTTP to a registry.}
                        verify:
                          description: Deploy only what cosign has signed in the registry.
                          type: object
                          required: [secretRef]
                          properties:
                            secretRef:
                              description: Its keys that end in .pub are the public keys.
                              type: object
                              required: [name]
                              properties:
                                name: {type: string}
                namespace: {type: string, description: For objects that name none.}
                name: {type: string, description: The release's name in templates.}
                path: {type: string, description: The folder to render.}
                digest: {type: string, description: Wait until the source has this digest.}
                revision: {type: string, description: Wait until the source has this revision.}
                sticky:
                  description: Stay on a revision until it is Ready or has timed out.
                  type: boolean
                historyLimit:
                  description: How many revisions to keep. By default 5.
                  type: integer
                  minimum: 1
                  maximum: 100
                rollbackPolicy:
                  description: Whether a failed revision gives way to the last Ready one. By default Never.
                  type: string
                  enum: [Never, OnFailure]
                approvalPolicy:
                  description: >-
                    Manual holds each revision that changes an object, and Deletions one that deletes
                    or recreates any. By default Automatic.
                  type: string
                  enum: [Automatic, Deletions, Manual]
                suspend: {type: boolean, description: Apply and prune nothing.}
                wait:
                  description: >-
                    With false it is Ready once its objects are applied. Waves and hooks still wait.
                  type: boolean
                requeueInterval:
                  description: The time between reconciles when Ready. By default 10m.
                  type: string
                  pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                retryInterval:
                  description: The time after a retriable error. By default requeueInterval.
                  type: string
                  pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                timeout:
                  description: How long objects may take to be ready. By default requeueInterval.
                  type: string
                  pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                reapplyInterval:
                  description: How often unchanged objects are written again. By default 60m.
                  type: string
                serviceAccountName: {type: string, description: The account to act as.}
                kubeConfig:
                  description: Deploy to the cluster of this Secret's kubeconfig.
                  type: object
                  required: [secretRef]
                  properties:
                    secretRef:
                      type: object
                      required: [name]
                      properties:
                        name: {type: string, minLength: 1}
                        key: {type: string, minLength: 1}
                templating:
                  description: >-
                    Whether files outside charts are Go templates. Enabled by default, but for git,
                    helm and oci only with values or a .component-config.yaml.
                  type: string
                  enum: [Enabled, Disabled]
                values:
                  description: For templates. They win over valuesFrom.
                  x-kubernetes-preserve-unknown-fields: true
                valuesFrom:
                  description: Secrets and ConfigMaps with values in YAML. Later ones win.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1}
                      key: {type: string, minLength: 1}
                      kind:
                        description: Secret by default.
                        type: string
                        enum: [Secret, ConfigMap]
                      targetPath:
                        description: Put the key's text at this place, such as db.hosts[0].name.
                        type: string
                        minLength: 1
                      optional:
                        description: Go on without it if the object or the key is missing.
                        type: boolean
                valuesFiles:
                  description: Files with values. Later ones win, and valuesFrom wins over all.
                  type: array
                  maxItems: 50
                  items:
                    type: object
                    required: [path]
                    properties:
                      path:
                        description: From spec.path, or with a leading / or git from the root.
                        type: string
                        minLength: 1
                      optional: {type: boolean, description: Go on without it if it is missing.}
                      git:
                        description: Another repository that has the file.
                        type: object
                        required: [url]
                        x-kubernetes-validations:
                          - message: give only one of branch, tag, semver, commit
                            rule: >-
                              [has(self.branch), has(self.tag), has(self.semver), has(self.commit)]
                              .filter(given, given).size() <= 1
                        properties:
                          url: {type: string, description: 'http(s)://, ssh:// or user@host:path.'}
                          branch: {type: string}
                          tag: {type: string}
                          semver: {type: string, description: The highest tag in this range.}
                          commit: {type: string, description: A whole hash.}
                          submodules: {type: boolean, description: Fetch them too.}
                          secretRef:
                            description: Credentials and certificates, under the keys that Flux uses.
                            type: object
                            required: [name]
                            properties:
                              name: {type: string}
                          interval:
                            description: How often to ask for a change. By default 1m.
                            type: string
                            pattern: '^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$'
                kustomize:
                  description: An overlay over the render, applied before postBuild.
                  type: object
                  properties:
                    namespace: {type: string, description: Replaces every object's namespace.}
                    components:
                      description: Folders with kustomize components, from spec.path.
                      type: array
                      items: {type: string}
                    namePrefix: {type: string}
                    nameSuffix: {type: string}
                    patches:
                      type: array
                      items:
                        type: object
                        properties:
                          patch: {type: string}
                          target:
                            type: object
                            properties:
                              group: {type: string}
                              version: {type: string}
                              kind: {type: string}
                              name: {type: string}
                              namespace: {type: string}
                              labelSelector: {type: string}
                              annotationSelector: {type: string}
                    images:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          newName: {type: string}
                          newTag: {type: string}
                          digest: {type: string}
                    labels:
                      description: For each object's own metadata, not for selectors or templates.
                      type: object
                      additionalProperties: {type: string}
                    annotations:
                      description: For each object's own metadata.
                      type: object
                      additionalProperties: {type: string}
                decryption:
                  description: A Secret whose .agekey and .asc entries open SOPS files.
                  type: object
                  required: [secretRef]
                  properties:
                    provider: {type: string}
                    secretRef:
                      type: object
                      required: [name]
                      properties:
                        name: {type: string, minLength: 1}
                postBuild:
                  description: Changes to the rendered objects.
                  type: object
                  properties:
                    substitute:
                      type: object
                      additionalProperties: {type: string}
                    substituteFrom:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string, minLength: 1}
                          kind:
                            description: Secret by default.
                            type: string
                            enum: [Secret, ConfigMap]
                          optional: {type: boolean, description: Go on without it if it is missing.}
                    patches:
                      type: array
                      items:
                        type: object
                        properties:
                          patch: {type: string}
                          target:
                            type: object
                            properties:
                              group: {type: string}
                              version: {type: string}
                              kind: {type: string}
                              name: {type: string}
                              namespace: {type: string}
                              labelSelector: {type: string}
                              annotationSelector: {type: string}
                    images:
                      type: array
                      items:
                        type: object
                        required: [name]
                        properties:
                          name: {type: string}
                          newName: {type: string}
                          newTag: {type: string}
                          digest: {type: string}
                dependencies:
                  description: Components that must be Ready first, and are deleted after this one.
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      namespace: {type: string}
                adoptionPolicy:
                  description: Which existing objects are taken. By default IfUnowned.
                  type: string
                  enum: [Never, IfUnowned, Always]
                updatePolicy:
                  description: How objects are changed. By default SsaOverride.
                  type: string
                  enum: [Recreate, Replace, SsaMerge, SsaOverride]
                deletePolicy:
                  description: What happens to objects that are no longer wanted. By default Delete.
                  type: string
                  enum: [Delete, Orphan]
                dataPolicy:
                  description: What happens to data that is no longer wanted, such as a bound claim. By default Retain.
                  type: string
                  enum: [Retain, Delete]
                missingNamespacesPolicy:
                  description: By default Create.
                  type: string
                  enum: [Create, DoNotCreate]
                healthCheckExprs:
                  description: CEL expressions that say when objects of a kind are ready.
                  type: array
                  items:
                    type: object
                    required: [apiVersion, current]
                    properties:
                      apiVersion: {type: string, minLength: 1, description: Only its group counts.}
                      kind: {type: string, description: By default every kind of the group.}
                      inProgress: {type: string, description: True while it is not ready. Tried first.}
                      failed: {type: string, description: True if it has failed. Tried second.}
                      current: {type: string, description: True if it is ready. Tried last.}
                additionalManagedTypes:
                  description: Kinds whose foreign instances block this Component's deletion.
                  type: array
                  items:
                    type: object
                    required: [group, kind]
                    properties:
                      group: {type: string}
                      kind: {type: string}
            status:
              type: object
              default: {observedGeneration: -1}
              required: [observedGeneration]
              properties:
                observedGeneration: {type: integer, format: int64}
                appliedGeneration: {type: integer, format: int64}
                revision: {type: integer, format: int64}
                lastObservedAt: {type: string, format: date-time}
                lastAppliedAt: {type: string, format: date-time}
                processingSince: {type: string, format: date-time}
                processingDigest: {type: string}
                lastProcessingDigest: {type: string}
                lastAttemptedDigest: {type: string}
                lastAttemptedRevision: {type: string}
                lastAppliedDigest: {type: string}
                lastAppliedRevision: {type: string}
                lastHandledReconcileAt: {type: string}
                state:
                  type: string
                  enum: [Ready, Pending, Processing, DeletionPending, Deleting, Error]
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                sourceRef:
                  description: The artifact being worked on; for a sticky Component, its pin.
                  type: object
                  properties:
                    digest: {type: string}
                    artifact:
                      type: object
                      properties:
                        url: {type: string}
                        digest: {type: string}
                        revision: {type: string}
                        valuesRevisions:
                          description: Of the repositories in spec.valuesFiles.
                          type: array
                          items: {type: string}
                history:
                  description: The stored revisions that have been applied, newest first.
                  type: array
                  items:
                    type: object
                    required: [revision, digest]
                    properties:
                      revision: {type: integer, format: int64}
                      digest: {type: string}
                      sourceRevision: {type: string}
                      sourceDigest: {type: string}
                      inputsDigest: {type: string}
                      appliedAt: {type: string, format: date-time}
                      result: {type: string, description: 'Ready, Failed or Superseded; none while it rolls out.'}
                      cause: {type: string, description: Why it has failed.}
                      failedBefore:
                        description: The kinds that had a failed object when it was applied.
                        type: array
                        items: {type: string}
                      subject: {type: string, description: That of its commit.}
                      author: {type: string}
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
                lastAttemptedCommit:
                  type: object
                  properties:
                    subject: {type: string}
                    author: {type: string}
                    seenAt: {type: string, format: date-time}
                lastFailure:
                  description: How it last began to fail. It stays after a recovery.
                  type: object
                  required: [at, message]
                  properties:
                    at: {type: string, format: date-time}
                    message: {type: string}
                    sourceRevision: {type: string}
                    commit:
                      type: object
                      properties:
                        subject: {type: string}
                        author: {type: string}
                        seenAt: {type: string, format: date-time}
                lastReadyRevision: {type: integer, format: int64}
                rollbacks: {type: integer, format: int64}
                plan:
                  description: What the revision that awaits approval would do.
                  type: object
                  required: [revision, digest, create, change, recreate, delete]
                  properties:
                    revision: {type: integer, format: int64}
                    digest: {type: string}
                    create: {type: integer}
                    change: {type: integer}
                    recreate: {type: integer}
                    delete: {type: integer}
                    objects:
                      description: The first 200, with deletions first.
                      type: array
                      items:
                        type: object
                        required: [action, kind, name]
                        properties:
                          action: {type: string, description: 'Delete, Recreate, Retain, Change, Create or Run.'}
                          group: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          uid: {type: string, description: Set for data that the approval would delete.}
                          note: {type: string}
                rejected:
                  description: The revision that has failed, and is not tried again by itself.
                  type: object
                  required: [revision]
                  properties:
                    revision: {type: integer, format: int64}
                    requestedAt: {type: string}
                rollback:
                  description: The earlier revision that runs in place of the latest.
                  type: object
                  required: [revision, replaces]
                  properties:
                    revision: {type: integer, format: int64}
                    replaces: {type: integer, format: int64}
                    held: {type: boolean, description: holdfast.dev/rollback-to asks for it.}
                    occasion: {type: string}
                    requestedAt: {type: string}
                    result: {type: string, description: Ready or Failed; none while it is under way.}
                inventory:
                  description: The objects that are deployed, or about to be. Of very many, only the unready.
                  type: array
                  items:
                    type: object
                    required:
                      - group
                      - version
                      - kind
                      - name
                      - adoptionPolicy
                      - reconcilePolicy
                      - updatePolicy
                      - deletePolicy
                      - applyOrder
                      - deleteOrder
                      - digest
                    properties:
                      group: {type: string}
                      version: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      adoptionPolicy: {type: string}
                      reconcilePolicy: {type: string}
                      updatePolicy: {type: string}
                      deletePolicy: {type: string}
                      digest: {type: string}
                      phase: {type: string}
                      status: {type: string}
                      applyOrder: {type: integer}
                      deleteOrder: {type: integer}
                      lastAppliedAt: {type: string, format: date-time}
                      managedTypes:
                        type: array
                        items:
                          type: object
                          required: [group, version, kind]
                          properties:
                            group: {type: string}
                            version: {type: string}
                            kind: {type: string}
