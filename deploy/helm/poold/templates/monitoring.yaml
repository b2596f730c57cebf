{{- /* Scraping, alerts and the dashboard. deploy/compose.yaml uses the same two files. */ -}}
{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "poold.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "poold.labels" $ | nindent 6 }}
  endpoints:
    # Only the headless Service has this port, so each replica is scraped once.
    - port: metrics
      interval: {{ .serviceMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "poold.job" $ | quote }}}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- if .prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "poold.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  {{- $.Files.Get "files/alerts.yml" | replace "job=\"poold\"" (printf "job=%q" (include "poold.job" $)) | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "poold.metadata" (list $ "-dashboard" .dashboard.labels) | nindent 2 }}
data:
  poold.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
