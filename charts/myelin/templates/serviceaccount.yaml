# It has no rights. It keeps the pods from inheriting a cloud identity that is bound to the default account.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "myelin.metadata" (dict "root" . "suffix" "pods") | nindent 2 }}
automountServiceAccountToken: false
