{{- /* One address for the release, and a name that lists the replicas for client-side balancing. */ -}}
{{- $protocol := ternary "grpc" "tls" (empty .Values.tls.secretName) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "poold.metadata" (list . "" dict) | nindent 2 }}
spec:
  selector:
    {{- include "poold.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $protocol }}}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "poold.metadata" (list . "-headless" dict) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "poold.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: {{ $protocol }}}
    - {name: metrics, port: 9464, targetPort: metrics, appProtocol: http}
