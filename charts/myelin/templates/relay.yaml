{{- if .Values.relay.enabled }}
{{- $role := dict "root" . "role" "relay" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
spec:
  # A device is connected to one process, so a second would report it offline.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "myelin.selector" $role | nindent 6 }}
  template:
    metadata:
      {{- include "myelin.podMetadata" $role | nindent 6 }}
    spec:
      {{- include "myelin.pod" $role | nindent 6 }}
      containers:
        - name: relay
          {{- include "myelin.server" $role | nindent 10 }}
          args:
            - relay
            - --listen=0.0.0.0:{{ include "myelin.port" "relay" }}
            # TLS ends at the Ingress.
            - --insecure-no-tls
            {{- if .Values.relay.singleOwner }}
            - --single-owner
            {{- else }}
            - --domain={{ .Values.relay.domain }}
            {{- end }}
            {{- range .Values.relay.trustedProxies }}
            - {{ printf "--trusted-proxy=%s" . | quote }}
            {{- end }}
          env:
            - name: MYELIN_RELAY_TOKEN_FILE
              value: /run/myelin/token
            {{- include "myelin.env" $role | nindent 12 }}
          volumeMounts:
            {{- include "myelin.mounts" $role | nindent 12 }}
      volumes:
        {{- include "myelin.volumes" $role | nindent 8 }}
{{- end }}
