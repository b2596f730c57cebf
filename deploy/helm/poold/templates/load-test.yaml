{{- /* The optional load test. A Job cannot be changed, so each revision gets its own. */ -}}
{{- with .Values.loadTest }}
{{- if .enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "poold.metadata" (list $ (printf "-load-%d" $.Release.Revision) dict) | nindent 2 }}
spec:
  # poolctl exits with 1 while no server is ready; bad flags or a missed threshold are final.
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [2, 3]}
  template:
    metadata:
      labels:
        {{- include "poold.labels" $ | nindent 8 }}
        app.kubernetes.io/component: load-test
    spec:
      {{- include "poold.loadPod" (dict "root" $ "host" (include "poold.headlessHost" $) "args" .args "resources" .resources) | nindent 6 }}
{{- end }}
{{- end }}
