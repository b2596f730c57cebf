# Values that turn on every option of the chart.
image:
  repository: registry.example.com:5000/ml/poold
  tag: "1.10"
  pullSecrets: [registry]
resources:
  requests: {cpu: 500m}
  limits: {cpu: 1500m, memory: 3Gi}
drain: {delaySeconds: 2, timeoutSeconds: 100}
ipv6: true
logFormat: text
extraArgs: [--max-message-size, 64MiB]
podAnnotations: {example.com/note: "a: b # {{ c }}"}
podLabels: {team: "007"}
nodeSelector: {kubernetes.io/arch: amd64}
tolerations: [{key: batch, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 1
        preference: {matchExpressions: [{key: fast, operator: Exists}]}
priorityClassName: serving
podDisruptionBudget: {maxUnavailable: 25%}
networkPolicy:
  clientNamespaces: [vision, "2024"]
  monitoringNamespace: observability
tls:
  secretName: server-tls
  mutual: true
  client: {secretName: client-tls}
autoscaling: {enabled: true, queueMilliseconds: 5}
monitoring:
  labels: {release: prometheus}
  serviceMonitor: {enabled: true}
  prometheusRule: {enabled: true}
  dashboard: {enabled: true}
loadTest:
  enabled: true
