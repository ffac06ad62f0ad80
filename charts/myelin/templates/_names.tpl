{{/* Helpers that concern one role take (dict "root" $ "role" NAME). */}}

{{/* Short enough for the longest suffix to fit in a DNS label. */}}
{{- define "myelin.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-myelin" .Release.Name) (contains "myelin" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "myelin.name" -}}
{{ include "myelin.fullname" .root }}-{{ .role }}
{{- end -}}

{{/* The names under which a role's Service is known, separated by commas. */}}
{{- define "myelin.serviceNames" -}}
{{- $name := include "myelin.name" . -}}
{{- $qualified := printf "%s.%s" $name .root.Release.Namespace -}}
{{ $name }},{{ $qualified }},{{ $qualified }}.svc,{{ $qualified }}.svc.cluster.local
{{- end -}}

{{- define "myelin.roles" -}}
engine gateway indexer{{ if .Values.relay.enabled }} relay{{ end }}
{{- end -}}

{{- define "myelin.port" -}}
{{ get (dict "gateway" 58627 "engine" 58700 "indexer" 58701 "ops" 58710 "relay" 58720) . }}
{{- end -}}

{{- define "myelin.portName" -}}
{{ ternary "grpc" "http" (has . (list "engine" "indexer")) }}
{{- end -}}

{{- define "myelin.selector" -}}
app.kubernetes.io/name: myelin
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .role }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "myelin.labels" -}}
{{ include "myelin.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* An object's name and labels. With a "suffix", the object belongs to no role. */}}
{{- define "myelin.metadata" -}}
name: {{ include "myelin.fullname" .root }}-{{ .suffix | default .role }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "myelin.labels" . | nindent 2 }}
{{- end -}}

{{- define "myelin.tokenSecret" -}}
{{ .Values.token.existingSecret | default (printf "%s-token" (include "myelin.fullname" .)) }}
{{- end -}}

{{- define "myelin.relayTokenSecret" -}}
{{ .Values.relay.token.existingSecret | default (printf "%s-relay-token" (include "myelin.fullname" .)) }}
{{- end -}}

{{- define "myelin.grpcSecret" -}}
{{ .Values.grpc.tls.existingSecret | default (printf "%s-grpc" (include "myelin.fullname" .)) }}
{{- end -}}

{{- define "myelin.grpcScheme" -}}
{{ ternary "https" "http" .Values.grpc.tls.enabled }}
{{- end -}}

{{- define "myelin.grpcUrl" -}}
{{ include "myelin.grpcScheme" .root }}://{{ include "myelin.name" . }}:{{ include "myelin.port" .role }}
{{- end -}}
