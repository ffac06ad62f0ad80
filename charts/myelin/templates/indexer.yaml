{{- $role := dict "root" . "role" "indexer" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
spec:
  replicas: {{ .Values.indexer.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "myelin.selector" $role | nindent 6 }}
  template:
    metadata:
      {{- include "myelin.podMetadata" $role | nindent 6 }}
    spec:
      {{- include "myelin.pod" $role | nindent 6 }}
      containers:
        - name: indexer
          {{- include "myelin.server" $role | nindent 10 }}
          args:
            - indexer
            - --listen=0.0.0.0:{{ include "myelin.port" "indexer" }}
            - --engine={{ include "myelin.grpcUrl" (dict "root" . "role" "engine") }}
            {{- if not .Values.grpc.tls.enabled }}
            - --insecure-no-tls
            {{- end }}
          env:
            {{- include "myelin.linkEnv" . | nindent 12 }}
            {{- include "myelin.env" $role | nindent 12 }}
          volumeMounts:
            {{- include "myelin.mounts" $role | nindent 12 }}
      volumes:
        {{- include "myelin.volumes" $role | nindent 8 }}
