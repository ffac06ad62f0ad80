# docs/kubernetes.md explains these values, and values.schema.json refuses the mixes that are unsafe.

image:
  # No image is published: build the Dockerfile and push it to your registry.
  repository: myelin
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Replaces the prefix of every object's name. Changed later, it starts over with new claims and Secrets.
fullnameOverride: ""

model:
  # The provider's name for the model.
  name: ""
  # A Secret whose keys become the engine's variables, such as ANTHROPIC_API_KEY.
  existingSecret: ""

# Files that are copied into the engine's home whenever one of its pods starts.
settings:
  # Text by name: config.toml, mcp.json or AGENTS.md.
  files: {}
  # Or a Secret with those keys.
  existingSecret: ""

token:
  # A Secret with the server token under the key `token`. Default: one is made at install and kept by upgrades.
  existingSecret: ""

database:
  # sqlite for one engine, or postgres for any number.
  type: sqlite
  # postgres: an address without a password, and the Secret that holds the password.
  url: ""
  passwordSecret: { name: "", key: password }
  # Or a Secret that holds the whole address.
  urlSecret: { name: "", key: uri }

# Claims that the chart makes outlast `helm uninstall`.
persistence:
  # The engine's home, with the SQLite store. It needs a block device, not a network file system. Unused with postgres.
  home:
    existingClaim: ""
    storageClass: ""
    accessMode: ReadWriteOnce
    size: 10Gi
  # /workspace and the sessions' folders. With postgres it must be ReadWriteMany.
  workspaces:
    existingClaim: ""
    storageClass: ""
    accessMode: ReadWriteOnce
    size: 20Gi

# The links between roles, and the engine's address for your own services.
grpc:
  tls:
    enabled: true
    # Demand a client certificate too.
    mutual: false
    # A Secret with tls.crt, tls.key and ca.crt. Default: one is made at install, for ten years.
    existingSecret: ""
    # A name in that certificate. Default: the engine's Service.
    serverName: ""

engine:
  replicas: 1
  # The agent's commands run inside these limits.
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 4Gi }
  # The agent's commands can read any variable that does not look like a credential, and any volume.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

gateway:
  replicas: 1
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    targetCPUUtilization: 70
  # Names that clients use, besides the Service's and the Ingress's.
  allowedHosts: []
  # Address ranges of the proxies whose X-Forwarded-For is believed: the ingress controller's pods.
  trustedProxies: []
  resources:
    requests: { cpu: 100m, memory: 64Mi }
    limits: { memory: 1Gi }
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Each replica builds its own index when it starts.
indexer:
  replicas: 1
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 1Gi }
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # The certificate's Secret, or `upstream: true` if a load balancer in front provides TLS.
  tls: { secretName: "", upstream: false }
  # Added to the chart's own, which suit ingress-nginx.
  annotations: {}

# Remote Control's meeting point, for workstations outside the cluster. It always has one replica.
relay:
  enabled: false
  # Devices are at DEVICE.domain, so DNS and the certificate must cover *.domain too.
  domain: ""
  # Put devices at paths of the domain instead. Their pages then share an origin, so all must be one person's.
  singleOwner: false
  token:
    # A Secret with the relay credential under the key `token`. Default: one is made at install.
    existingSecret: ""
  trustedProxies: []
  ingress:
    enabled: false
    className: ""
    tls: { secretName: "", upstream: false }
    annotations: {}
  resources:
    requests: { cpu: 50m, memory: 64Mi }
    limits: { memory: 512Mi }
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the gateway and the relay, such as the ingress controller.
  httpFrom: []
  # Peers that may call the engine and the indexer over gRPC.
  grpcFrom: []
  # Peers that may scrape metrics.
  metricsFrom: []
  # Lets the engine, and so the agent's commands, reach public addresses. Private and link-local ones stay closed.
  engineInternet: true
  # Further egress rules for the engine, such as one for a model server in the cluster.
  engineEgress: []
  # With postgres, the engine may reach this port at these peers, or anywhere if there are none.
  # The default port is that of database.url, or else 5432.
  database: { port: null, to: [] }
  # Peers at which each role may reach the port of telemetry.otlpEndpoint. A collector outside the cluster needs an ipBlock.
  telemetryTo: [{ namespaceSelector: {} }]

# A role with more than one replica loses at most this many to a node drain at a time.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

telemetry:
  log: info
  # Where spans go, over OTLP/gRPC, such as http://collector.monitoring:4317.
  otlpEndpoint: ""

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# Who the processes run as, and who owns the volumes' files. With null, the platform chooses.
user:
  uid: 1000
  gid: 1000
