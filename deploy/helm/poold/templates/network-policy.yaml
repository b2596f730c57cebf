{{- /* Who may reach the servers. A node always reaches its own pods, so probes need no rule. */ -}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "poold.metadata" (list . "" dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "poold.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- $monitoring := compact (list .Values.networkPolicy.monitoringNamespace) }}
    {{- range $port, $namespaces := dict "grpc" .Values.networkPolicy.clientNamespaces "metrics" $monitoring }}
    - ports:
        - port: {{ $port }}
      from:
        - podSelector: {}
        {{- range $namespaces }}
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote . }}
        {{- end }}
    {{- end }}
{{- end }}
