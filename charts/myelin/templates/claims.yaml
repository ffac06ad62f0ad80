{{- range $name := ternary (list "workspaces") (list "home" "workspaces") (eq .Values.database.type "postgres") }}
{{- $claim := get $.Values.persistence $name }}
{{- if not $claim.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "myelin.metadata" (dict "root" $ "suffix" $name) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $claim.accessMode }}]
  {{- with $claim.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $claim.size }}
{{- end }}
{{- end }}
