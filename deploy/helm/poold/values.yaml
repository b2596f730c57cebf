# The chart's settings. docs/kubernetes.md explains how to choose them.

# No image is published. Build deploy/Dockerfile, push the result, and name it here:
#   --set image.repository=registry.example.com/poold
# The default finds an image that was loaded straight into the nodes of a local cluster.
image:
  repository: poold
  # The chart's appVersion if empty. May end in @sha256:DIGEST.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets that hold the registry's credentials.
  pullSecrets: []

# Ignored while autoscaling is on.
replicas: 2

# poold runs one thread per core of the CPU limit, and half of the memory limit is its budget.
# Requests equal the limits unless they are given.
resources:
  limits:
    cpu: 1
    memory: 1Gi

# A stopping pod serves for delaySeconds while callers move away, and then gives open calls
# timeoutSeconds. The pod's grace period follows from the two.
drain:
  delaySeconds: 5
  timeoutSeconds: 20

# How long a new pod is ready before an old one stops. Keep it at or above the cluster's DNS cache
# time, so that callers of the headless Service always know a live address.
minReadySeconds: 30

# Listen on IPv6 as well as IPv4. Turn it on where pods have IPv6 addresses.
ipv6: false

logFormat: json
# Further flags of poold, such as --max-message-size=64MiB.
extraArgs: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Node labels to spread replicas over, as far as the cluster allows.
spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: true
  # Namespaces that may call poold, besides the release's own.
  clientNamespaces: []
  # The namespace that may read the metrics, besides the release's own.
  monitoringNamespace: monitoring

tls:
  # A Secret with tls.crt and tls.key. Naming one turns TLS on.
  secretName: ""
  # Admit only callers with a certificate that the Secret's ca.crt signed.
  mutual: false
  # How `helm test` and the load test connect.
  client:
    # A Secret with ca.crt, and for mutual TLS tls.crt and tls.key. The server's if empty.
    secretName: ""
    # Trust the image's public roots instead of ca.crt.
    publicRoots: false
    # A name in the server's certificate. SERVICE.NAMESPACE.svc if empty.
    serverName: ""

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Targets for the average replica; 0 turns one off.
  cpuPercent: 70
  # Needs a custom metrics API, as in deploy/examples/prometheus-adapter.yaml.
  queueMilliseconds: 0

monitoring:
  # The `job` label that the ServiceMonitor sets and the alerts select. NAMESPACE/SERVICE if empty.
  job: ""
  # Labels by which the Prometheus Operator finds the two resources below.
  labels: {}
  serviceMonitor:
    enabled: false
    interval: 15s
  prometheusRule:
    enabled: false
  # A ConfigMap for Grafana's dashboard sidecar. One release's serves them all.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# A Job that runs `poolctl load` against all replicas, once per install or upgrade.
loadTest:
  enabled: false
  args:
    - --shape=1,64,112,112
    - --layout=NCHW
    - --kernel=3
    - --strides=2
    - --pads=1
    - --concurrency=8
    - --duration=60s
    - --max-error-rate=0
  resources:
    limits:
      cpu: 2
      memory: 1Gi
