{{- /* `helm test`: pools a small tensor through the Service for a second. */ -}}
{{- $args := splitList " " "--shape=1,3,32,32 --layout=NCHW --kernel=2 --strides=2 --rate=10 --warmup=0s --duration=1s --max-attempts=8 --max-error-rate=0" }}
{{- $resources := dict "limits" (dict "cpu" "250m" "memory" "128Mi") }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "poold.metadata" (list . "-test" (dict "app.kubernetes.io/component" "test")) | nindent 2 }}
  annotations:
    helm.sh/hook: test
spec:
  {{- include "poold.loadPod" (dict "root" . "host" (include "poold.host" .) "args" $args "resources" $resources) | nindent 2 }}
