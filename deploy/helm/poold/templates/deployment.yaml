{{- /* The servers. */ -}}
{{- $tls := .Values.tls }}
{{- if and (not $tls.secretName) (or $tls.mutual $tls.client.secretName) }}
{{- fail "tls.mutual or tls.client.secretName is set, but TLS is off; name the server's Secret in tls.secretName" }}
{{- end }}
{{- /* The kubelet's probes speak no TLS, so with TLS they get a port of their own. */}}
{{- $probePort := ternary 50051 50052 (empty $tls.secretName) }}
{{- $host := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "poold.metadata" (list . "" dict) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  minReadySeconds: {{ int .Values.minReadySeconds }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  selector:
    matchLabels:
      {{- include "poold.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "poold.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "poold.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "poold.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: poold
          {{- include "poold.container" . | nindent 10 }}
          args:
            - --listen={{ $host }}:50051
            - --metrics-listen={{ $host }}:9464
            - --drain-delay={{ int .Values.drain.delaySeconds }}s
            - --drain-timeout={{ int .Values.drain.timeoutSeconds }}s
            - --log-format={{ .Values.logFormat }}
            {{- if $tls.secretName }}
            - --health-listen={{ $host }}:{{ $probePort }}
            - --tls-cert=/etc/poold/tls/tls.crt
            - --tls-key=/etc/poold/tls/tls.key
            {{- end }}
            {{- if $tls.mutual }}
            - --tls-client-ca=/etc/poold/tls/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
            {{- if $tls.secretName }}
            - {name: health, containerPort: {{ $probePort }}}
            {{- end }}
          readinessProbe:
            grpc: {port: {{ $probePort }}, service: poold.v1.PoolingService}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: {{ $probePort }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
      {{- if $tls.secretName }}
          volumeMounts:
            - {name: tls, mountPath: /etc/poold/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ quote $tls.secretName }}
      {{- end }}
