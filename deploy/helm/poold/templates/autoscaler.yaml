{{- /* Scales on CPU, on time spent in the queue, or on whichever asks for more. */ -}}
{{- with .Values.autoscaling }}
{{- if .enabled }}
{{- if not (or .cpuPercent .queueMilliseconds) }}
{{- fail "autoscaling has no target; set autoscaling.cpuPercent or autoscaling.queueMilliseconds" }}
{{- end }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "autoscaling.minReplicas is %v; raise autoscaling.maxReplicas from %v to at least that" .minReplicas .maxReplicas) }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "poold.metadata" (list $ "" dict) | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "poold.name" $ | quote }}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    {{- with int .cpuPercent }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ . }}}
    {{- end }}
    {{- with int .queueMilliseconds }}
    - type: Pods
      pods:
        metric: {name: poold_mean_queue_seconds}
        target: {type: AverageValue, averageValue: {{ . }}m}
    {{- end }}
  behavior:
    # Load reaches a new replica only as connections age out, so wait for that between steps.
    scaleUp:
      policies:
        - {type: Percent, value: 100, periodSeconds: 120}
{{- end }}
{{- end }}
