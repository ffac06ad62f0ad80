{{- /* What the chart generates is read back from the cluster, so that an upgrade keeps it. */}}
{{- $fullname := include "myelin.fullname" . }}

{{- $tokens := dict "token" (not .Values.token.existingSecret) }}
{{- $_ := set $tokens "relay-token" (and .Values.relay.enabled (not .Values.relay.token.existingSecret)) }}
{{- range $suffix, $isGenerated := $tokens }}
{{- if $isGenerated }}
{{- $current := lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $fullname $suffix) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "myelin.metadata" (dict "root" $ "suffix" $suffix) | nindent 2 }}
data:
  token: {{ dig "data" "token" "" $current | default (randAlphaNum 43 | b64enc) | quote }}
{{- end }}
{{- end }}

{{- if and .Values.grpc.tls.enabled (not .Values.grpc.tls.existingSecret) }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (include "myelin.grpcSecret" .)).data }}
{{- if not $data }}
{{- $names := list }}
{{- range list "engine" "indexer" }}
{{- $names = concat $names (include "myelin.serviceNames" (dict "root" $ "role" .) | splitList ",") }}
{{- end }}
{{- $authority := genCA (printf "%s-ca" $fullname) 3650 }}
{{- $identity := genSignedCert $fullname nil $names 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $identity.Cert) "tls.key" (b64enc $identity.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "myelin.metadata" (dict "root" . "suffix" "grpc") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}

{{- with .Values.settings.files }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "myelin.metadata" (dict "root" $ "suffix" "settings") | nindent 2 }}
data:
  {{- range $name, $text := . }}
  {{ $name }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
