{{- $role := dict "root" . "role" "gateway" }}
{{- $hosts := concat (include "myelin.serviceNames" $role | splitList ",") .Values.gateway.allowedHosts }}
{{- if .Values.ingress.enabled }}
{{- $hosts = append $hosts .Values.ingress.host }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
spec:
  {{- if not .Values.gateway.autoscaling.enabled }}
  replicas: {{ .Values.gateway.replicas }}
  {{- end }}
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
        - name: gateway
          {{- include "myelin.server" $role | nindent 10 }}
          args:
            - gateway
            - --host=0.0.0.0
            - --port={{ include "myelin.port" "gateway" }}
            # TLS ends at the Ingress.
            - --insecure-no-tls
            - --engine={{ include "myelin.grpcUrl" (dict "root" . "role" "engine") }}
            - --indexer={{ include "myelin.grpcUrl" (dict "root" . "role" "indexer") }}
            {{- range .Values.gateway.trustedProxies }}
            - {{ printf "--trusted-proxy=%s" . | quote }}
            {{- end }}
          env:
            - name: MYELIN_ALLOWED_HOSTS
              value: {{ join "," $hosts | quote }}
            {{- include "myelin.linkEnv" . | nindent 12 }}
            {{- include "myelin.env" $role | nindent 12 }}
          volumeMounts:
            {{- include "myelin.mounts" $role | nindent 12 }}
      volumes:
        {{- include "myelin.volumes" $role | nindent 8 }}
