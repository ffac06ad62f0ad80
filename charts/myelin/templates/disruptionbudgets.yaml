{{- if .Values.podDisruptionBudget.enabled }}
{{- range $name := list "engine" "gateway" "indexer" }}
{{- $values := get $.Values $name }}
{{- if or (gt (int $values.replicas) 1) (dig "autoscaling" "enabled" false $values) }}
{{- $role := dict "root" $ "role" $name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "myelin.selector" $role | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
