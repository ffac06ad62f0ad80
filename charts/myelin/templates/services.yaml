{{- range $name := include "myelin.roles" . | splitList " " }}
{{- $role := dict "root" $ "role" $name }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
spec:
  selector:
    {{- include "myelin.selector" $role | nindent 4 }}
  ports:
    - name: {{ include "myelin.portName" $name }}
      port: {{ include "myelin.port" $name }}
      {{- if and $.Values.grpc.tls.enabled (eq (include "myelin.portName" $name) "grpc") }}
      # A service mesh would otherwise expect plain HTTP/2 on a port of this name.
      appProtocol: tls
      {{- end }}
    - name: ops
      port: {{ include "myelin.port" "ops" }}
{{- end }}
