{{/* Names, labels and the parts that the chart's pods share. */}}

{{/* Short enough to take a suffix and still be a DNS label. */}}
{{- define "poold.name" -}}
{{- $name := ternary .Release.Name (printf "%s-poold" .Release.Name) (contains "poold" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "poold.host" -}}
{{ include "poold.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "poold.headlessHost" -}}
{{ include "poold.name" . }}-headless.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "poold.job" -}}
{{ .Values.monitoring.job | default (printf "%s/%s" .Release.Namespace (include "poold.name" .)) }}
{{- end -}}

{{- define "poold.labels" -}}
app.kubernetes.io/name: poold
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Picks the servers, and not the pods that test them. */}}
{{- define "poold.selector" -}}
{{ include "poold.labels" . }}
app.kubernetes.io/component: server
{{- end -}}

{{/* Takes the root context, a suffix for the name, and a dict of further labels. */}}
{{- define "poold.metadata" -}}
{{- $root := index . 0 -}}
name: {{ print (include "poold.name" $root) (index . 1) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "poold.labels" $root | fromYaml) (index . 2) | toYaml | nindent 2 }}
{{- end -}}

{{- define "poold.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}

{{/* With poold.container, this meets the "restricted" Pod Security profile. */}}
{{- define "poold.pod" -}}
automountServiceAccountToken: false
# A Service named poold would fill the POOLD_* variables, which the programs read as flags.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "poold.container" -}}
image: {{ include "poold.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* The spec of a pod that runs `poolctl load`. Takes a dict: root, host, args and resources. */}}
{{- define "poold.loadPod" -}}
{{- $tls := .root.Values.tls -}}
{{- $files := dict -}}
{{- if and $tls.secretName (not $tls.client.publicRoots) -}}
{{- $_ := set $files "tls-ca" "ca.crt" -}}
{{- end -}}
{{- if $tls.mutual -}}
{{- $_ := merge $files (dict "tls-cert" "tls.crt" "tls-key" "tls.key") -}}
{{- end -}}
{{ include "poold.pod" .root }}
restartPolicy: Never
containers:
  - name: poolctl
    {{- include "poold.container" .root | nindent 4 }}
    command: [/usr/bin/poolctl]
    args:
      - load
      - --server={{ .host }}:50051
      {{- if $tls.secretName }}
      - {{ print "--tls-server-name=" ($tls.client.serverName | default (include "poold.host" .root)) | quote }}
      {{- end }}
      {{- range $flag, $file := $files }}
      - --{{ $flag }}=/etc/poold/client/{{ $file }}
      {{- end }}
      {{- toYaml .args | nindent 6 }}
    resources:
      {{- toYaml .resources | nindent 6 }}
{{- if $files }}
    volumeMounts:
      - {name: tls, mountPath: /etc/poold/client, readOnly: true}
volumes:
  - name: tls
    secret:
      secretName: {{ $tls.client.secretName | default $tls.secretName | quote }}
      items:
        {{- range $files }}
        - {key: {{ . }}, path: {{ . }}}
        {{- end }}
{{- end }}
{{- end -}}
