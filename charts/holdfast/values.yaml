image:
  # Where you have pushed your build of the Dockerfile, without a tag. Only a chart that the
  # release workflow has packaged knows an image of its own.
  repository: ""
  # Empty: the chart's appVersion.
  tag: ""
  # It wins over the tag, so set and change the two together.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""
commonLabels: {}
commonAnnotations: {}

# CRDs are upgraded with the chart, and kept when it is uninstalled or a switch goes off.
crds:
  # solar.opendefense.cloud. They would shadow SolAr's own aggregated API, so switch them on only
  # on a cluster without SolAr.
  solar: false
  # core.cs.sap.com. auto: while componentReconciler is enabled.
  componentOperator: auto
  # holdfast.dev. auto: APIWatch while crdwatch is enabled, ProtectionRule while
  # registryProtection is.
  holdfast: auto

# HTTPS_PROXY, HTTP_PROXY and NO_PROXY of every service. For a URL with a password, set the
# variable from a Secret in <service>.extraEnv, which wins over these.
proxy:
  httpsProxy: ""
  httpProxy: ""
  # Names, addresses and ranges, with commas between them. The API server, .svc and .cluster.local
  # are always added.
  noProxy: ""

# Further CAs for downloads, notifications and an https proxy, as PEM in a ConfigMap or a Secret of
# the release's namespace. Restart the Pods after you change its content.
caBundle:
  configMap: ""
  secret: ""
  key: ca.crt

rbac:
  create: true

# ValidatingAdmissionPolicies that keep a Component's author from gaining component-reconciler's
# own rights. Using those takes the verb deploy-as-service on components, in the whole cluster.
admissionPolicy:
  enabled: true

# component-reconciler acts as a service account of each Component's namespace, in place of
# componentReconciler.clusterAdmin, and refuses references across namespaces.
multitenancy:
  enabled: false
  defaultServiceAccount: default

componentGc:
  enabled: true
  # One leads, and the others stand by with warm caches.
  replicaCount: 1
  # The service's configuration file, without apiVersion and kind.
  config: {}
  resources:
    requests: {cpu: 25m, memory: 112Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    create: true
    # Empty: the Deployment's name.
    name: ""
    annotations: {}
  # Added to its ClusterRole.
  extraRules: []
  # Only with more than one replica. minAvailable takes the place of maxUnavailable.
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  # Empty, with more than one replica: spread over nodes and zones where possible.
  topologySpreadConstraints: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  strategy: {}
  # Longer than config.gracefulShutDown, so that the Lease is handed over.
  terminationGracePeriodSeconds: 40
  deploymentAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  # These four are merged over the chart's own.
  podSecurityContext: {}
  securityContext: {}
  livenessProbe: {}
  readinessProbe: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# The values that it shares with componentGc are explained there, as for the next two.
registryProtection:
  # The rights that the presets of ProtectionRules need. With them the service may read and patch
  # every Secret. For other ProtectionRules, label a ClusterRole with
  # holdfast.dev/aggregate-to-registry-protection: "true".
  presetRights: false
  # The rights that the presets namespaces, crds and claims need. To find a CRD's instances, the
  # service may list and watch every kind, which includes Secrets.
  guardRights: true
  enabled: true
  replicaCount: 1
  # Each entry of config.rules brings the RBAC that it needs.
  config: {}
  resources:
    requests: {cpu: 25m, memory: 112Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  extraRules: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  strategy: {}
  terminationGracePeriodSeconds: 40
  deploymentAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  securityContext: {}
  livenessProbe: {}
  readinessProbe: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

crdwatch:
  # The right to roll annotated workloads. Whoever may patch a workload can run anything as its
  # service account.
  restartWorkloads: false
  enabled: true
  replicaCount: 1
  config: {}
  resources:
    requests: {cpu: 25m, memory: 80Mi}
    limits: {memory: 256Mi}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  extraRules: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  strategy: {}
  terminationGracePeriodSeconds: 40
  deploymentAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  securityContext: {}
  livenessProbe: {}
  readinessProbe: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

componentReconciler:
  # The right to do anything, for Components that name no service account. See admissionPolicy.
  # multitenancy.enabled withdraws it. With both off, it can deploy what extraRules allow.
  clusterAdmin: true
  # Each is a further Deployment for the Components whose shardLabel has its name, such as
  # {name: a, replicaCount: 2, resources: {}}. These are merged over the values below. The main
  # Deployment takes all other Components.
  shards: []
  shardLabel: holdfast.dev/shard
  # Holds artifacts and renders. With medium Memory, decrypted files never reach the node's disk.
  workVolume:
    sizeLimit: 4Gi
  enabled: true
  replicaCount: 1
  # The service's settings, such as healthCheckExprs for all Components.
  config: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    # rendering.maxProcesses times rendering.maxMemory, and 512Mi for the service itself.
    limits: {memory: 4608Mi}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  extraRules: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  strategy: {}
  terminationGracePeriodSeconds: 40
  deploymentAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  securityContext: {}
  livenessProbe: {}
  readinessProbe: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Records what anyone deletes, for `holdfast restore`. It may list and watch every kind.
recycleBin:
  enabled: false
  replicaCount: 1
  # The service's settings, such as retention, maxSize and volumeRetention.
  config: {}
  resources:
    requests: {cpu: 25m, memory: 112Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  extraRules: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  strategy: {}
  terminationGracePeriodSeconds: 40
  deploymentAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  securityContext: {}
  livenessProbe: {}
  readinessProbe: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Tells chats and forges of changes of state, and takes push webhooks. It may read Secrets.
notifier:
  enabled: true
  replicaCount: 1
  # The service's settings, such as clusterName and globalNotifiers.
  config: {}
  # The Service and the Ingress by which forges and registries reach /push.
  service:
    type: ClusterIP
    annotations: {}
  ingress:
    enabled: false
    host: ""
    className: ""
    tlsSecretName: ""
    annotations: {}
  resources:
    requests: {cpu: 25m, memory: 112Mi}
    limits: {memory: 512Mi}
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  extraRules: []
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  topologySpreadConstraints: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  strategy: {}
  terminationGracePeriodSeconds: 40
  deploymentAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  securityContext: {}
  livenessProbe: {}
  readinessProbe: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# component-gc and registry-protection answer the DELETE of an object that is in use. A
# ProtectionRule that refuses does so without this.
webhook:
  enabled: false
  # deny or warn. A service's config.deletionWebhook.mode wins.
  mode: deny
  # With Fail, such deletions are refused while no replica answers.
  failurePolicy: Ignore
  timeoutSeconds: 5
  namespaceSelector: {}
  # For all webhooks. Without cert-manager, each service signs its own certificate.
  certManager:
    enabled: false
    # Empty: a self-signed Issuer of the chart's own.
    issuerRef: {}

networkPolicy:
  enabled: false
  # Who may read /metrics. Empty: anyone.
  metricsFrom: []
  # Egress rules, which must let through the API server, DNS and the sources. Empty: no limit.
  egress: []

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
