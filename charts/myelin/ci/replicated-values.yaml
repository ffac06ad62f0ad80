# A replicated install with every option on. The checks use it, and it is a fair start for your own values.
model:
  name: MODEL_NAME
  existingSecret: provider-keys

settings:
  files:
    config.toml: |
      [loop_control]
      max_steps_per_turn = 200

database:
  type: postgres
  url: postgres://myelin@postgres/myelin
  passwordSecret: { name: database }

persistence:
  workspaces: { accessMode: ReadWriteMany }

grpc:
  tls: { mutual: true }

engine: { replicas: 2 }
indexer: { replicas: 2 }
gateway:
  autoscaling: { enabled: true }
  trustedProxies: [10.244.0.0/16]

ingress:
  enabled: true
  className: nginx
  host: myelin.example.com
  tls: { secretName: myelin-tls }

relay:
  enabled: true
  domain: relay.example.net
  trustedProxies: [10.244.0.0/16]
  ingress:
    enabled: true
    className: nginx
    tls: { secretName: relay-tls }

networkPolicy:
  httpFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: ingress-nginx }
  metricsFrom:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }

serviceMonitor: { enabled: true }
