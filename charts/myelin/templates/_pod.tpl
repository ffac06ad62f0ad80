{{/* What every role's pod has in common. Each takes (dict "root" $ "role" NAME). */}}

{{- define "myelin.podMetadata" -}}
labels:
  {{- include "myelin.labels" . | nindent 2 }}
{{- with merge (.annotations | default dict) (get .root.Values .role).podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "myelin.pod" -}}
{{- $values := .root.Values -}}
serviceAccountName: {{ include "myelin.fullname" .root }}-pods
automountServiceAccountToken: false
# A Service named myelin would set MYELIN_PORT.
enableServiceLinks: false
# The pause before the signal, and then an engine's drain of up to 12 s.
terminationGracePeriodSeconds: 30
securityContext:
  runAsNonRoot: true
  {{- with $values.user.uid }}
  runAsUser: {{ int64 . }}
  {{- end }}
  {{- with $values.user.gid }}
  runAsGroup: {{ int64 . }}
  fsGroup: {{ int64 . }}
  {{- end }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "myelin.selector" . | nindent 8 }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (get $values .role) "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "myelin.container" -}}
{{- $image := .root.Values.image -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
resources:
  {{- toYaml (get .root.Values .role).resources | nindent 2 }}
{{- end -}}

{{- define "myelin.server" -}}
{{ include "myelin.container" . }}
terminationMessagePolicy: FallbackToLogsOnError
ports:
  - name: {{ include "myelin.portName" .role }}
    containerPort: {{ include "myelin.port" .role }}
  - name: ops
    containerPort: {{ include "myelin.port" "ops" }}
startupProbe:
  httpGet: { path: /livez, port: ops }
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: { path: /livez, port: ops }
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: /readyz, port: ops }
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3
lifecycle:
  # Goes on serving until the Service has stopped sending it new connections.
  preStop:
    sleep: { seconds: 5 }
{{- end -}}

{{/* These three end a role's lists, so that the user's own entries come last. */}}
{{- define "myelin.env" -}}
- name: MYELIN_OPS_LISTEN
  value: 0.0.0.0:{{ include "myelin.port" "ops" }}
- name: MYELIN_LOG
  value: {{ quote .root.Values.telemetry.log }}
- name: MYELIN_LOG_FORMAT
  value: json
{{- with .root.Values.telemetry.otlpEndpoint }}
- name: OTEL_EXPORTER_OTLP_TRACES_ENDPOINT
  value: {{ quote . }}
{{- end }}
{{- with (get .root.Values .role).extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "myelin.mounts" -}}
- name: home
  mountPath: /var/lib/myelin
- name: secrets
  mountPath: /run/myelin
  readOnly: true
{{- with (get .root.Values .role).extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The home is thrown away with the pod, unless a "homeClaim" is given. */}}
{{- define "myelin.volumes" -}}
{{- $isRelay := eq .role "relay" -}}
- name: home
  {{- with .homeClaim }}
  persistentVolumeClaim:
    claimName: {{ quote . }}
  {{- else }}
  emptyDir: {}
  {{- end }}
- name: secrets
  projected:
    defaultMode: 288 # 0440
    sources:
      - secret:
          name: {{ include (ternary "myelin.relayTokenSecret" "myelin.tokenSecret" $isRelay) .root | quote }}
          items:
            - { key: token, path: token }
      {{- if and .root.Values.grpc.tls.enabled (not $isRelay) }}
      - secret:
          name: {{ include "myelin.grpcSecret" .root | quote }}
          items:
            - { key: tls.crt, path: tls.crt }
            - { key: tls.key, path: tls.key }
            - { key: ca.crt, path: ca.crt }
      {{- end }}
{{- with (get .root.Values .role).extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* How the engine, the gateway and the indexer know each other. Takes the root. */}}
{{- define "myelin.linkEnv" -}}
{{- $tls := .Values.grpc.tls -}}
- name: MYELIN_TOKEN_FILE
  value: /run/myelin/token
{{- if $tls.enabled }}
- name: MYELIN_GRPC_CERT
  value: /run/myelin/tls.crt
- name: MYELIN_GRPC_KEY
  value: /run/myelin/tls.key
- name: MYELIN_GRPC_CA
  value: /run/myelin/ca.crt
- name: MYELIN_GRPC_SERVER_NAME
  value: {{ $tls.serverName | default (include "myelin.name" (dict "root" . "role" "engine")) | quote }}
{{- if $tls.mutual }}
- name: MYELIN_GRPC_MUTUAL
  value: "true"
{{- end }}
{{- end }}
{{- end -}}
