{{- /* Sockets and `:wait` stay open for long, and uploads of up to 1 GiB are streamed. */}}
{{- $defaults := dict
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "3700"
  "nginx.ingress.kubernetes.io/proxy-send-timeout" "3700"
  "nginx.ingress.kubernetes.io/proxy-body-size" "0"
  "nginx.ingress.kubernetes.io/proxy-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off" }}
{{- $exposed := list }}
{{- if .Values.ingress.enabled }}
{{- $exposed = append $exposed (dict "role" "gateway" "ingress" .Values.ingress "hosts" (list .Values.ingress.host)) }}
{{- end }}
{{- with .Values.relay }}
{{- if and .enabled .ingress.enabled }}
{{- $hosts := ternary (list .domain) (list .domain (printf "*.%s" .domain)) .singleOwner }}
{{- $exposed = append $exposed (dict "role" "relay" "ingress" .ingress "hosts" $hosts) }}
{{- end }}
{{- end }}

{{- range $exposed }}
{{- $role := dict "root" $ "role" .role }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
  annotations:
    {{- merge dict .ingress.annotations $defaults | toYaml | nindent 4 }}
spec:
  {{- with .ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .ingress.tls.secretName }}
  tls:
    - secretName: {{ quote .ingress.tls.secretName }}
      hosts: {{ toJson .hosts }}
  {{- end }}
  rules:
    {{- range .hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "myelin.name" $role }}
                port: { name: http }
    {{- end }}
{{- end }}
