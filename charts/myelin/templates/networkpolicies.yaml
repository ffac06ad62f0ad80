{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- /* Which roles each one calls. Both ends' rules come from this. */}}
{{- $calls := dict "gateway" (list "engine" "indexer") "indexer" (list "engine") "engine" (list "engine") "relay" list }}
{{- range $name := include "myelin.roles" . | splitList " " }}
{{- $role := dict "root" $ "role" $name }}
{{- $callers := ternary $policy.grpcFrom $policy.httpFrom (eq (include "myelin.portName" $name) "grpc") }}
{{- range $caller, $callees := $calls }}
{{- if has $name $callees }}
{{- $labels := include "myelin.selector" (dict "root" $ "role" $caller) | fromYaml }}
{{- $callers = append $callers (dict "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "myelin.selector" $role | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would admit everyone. */}}
  {{- if or $callers $policy.metricsFrom }}
  ingress:
    {{- with $callers }}
    - ports: [{ port: {{ include "myelin.port" $name }} }]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with $policy.metricsFrom }}
    - ports: [{ port: {{ include "myelin.port" "ops" }} }]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- end }}
  egress:
    # To any address, since clusters put their resolver in a pod, on the node or outside.
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- range get $calls $name }}
    - ports: [{ port: {{ include "myelin.port" . }} }]
      to:
        - podSelector:
            matchLabels:
              {{- include "myelin.selector" (dict "root" $ "role" .) | nindent 14 }}
    {{- end }}
    {{- with $.Values.telemetry.otlpEndpoint }}
    - ports: [{ port: {{ regexFind "[0-9]+$" . }} }]
      to:
        {{- toYaml $policy.telemetryTo | nindent 8 }}
    {{- end }}
    {{- if eq $name "engine" }}
    {{- if eq $.Values.database.type "postgres" }}
    {{- $portInUrl := regexFind "^[a-z]+://[^/?]*" $.Values.database.url | regexFind ":[0-9]+$" | trimPrefix ":" }}
    - ports: [{ port: {{ $policy.database.port | default $portInUrl | default 5432 }} }]
      {{- with $policy.database.to }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- if $policy.engineInternet }}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 168.63.129.16/32 # Azure's host agent, which gives out the node's settings
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.168.0.0/16
              - 240.0.0.0/4 # Reserved, and so used for pods where private ranges have run out
    {{- end }}
    {{- with $policy.engineEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
