{{- $role := dict "root" . "role" "engine" }}
{{- $fullname := include "myelin.fullname" . }}
{{- $database := .Values.database }}
{{- $isPostgres := eq $database.type "postgres" }}
{{- $port := include "myelin.port" "engine" }}
{{- $settings := .Values.settings.existingSecret }}
{{- $annotations := dict }}
{{- with .Values.settings.files }}
{{- $settings = printf "%s-settings" $fullname }}
{{- $annotations = dict "checksum/settings" (toJson . | sha256sum) }}
{{- end }}
{{- $homeClaim := ternary "" (.Values.persistence.home.existingClaim | default (printf "%s-home" $fullname)) $isPostgres }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "myelin.metadata" $role | nindent 2 }}
spec:
  replicas: {{ .Values.engine.replicas }}
  strategy:
    {{- if $isPostgres }}
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- else }}
    # One engine at a time holds the store.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "myelin.selector" $role | nindent 6 }}
  template:
    metadata:
      {{- include "myelin.podMetadata" (merge (dict "annotations" $annotations) $role) | nindent 6 }}
    spec:
      {{- include "myelin.pod" $role | nindent 6 }}
      {{- if $settings }}
      initContainers:
        # Copies, since the engine rewrites these files. Its own container never has the Secret.
        - name: settings
          {{- include "myelin.container" $role | nindent 10 }}
          command: [sh, -c, install --mode=600 /run/settings/* /var/lib/myelin]
          volumeMounts:
            - { name: home, mountPath: /var/lib/myelin }
            - { name: settings, mountPath: /run/settings, readOnly: true }
      {{- end }}
      containers:
        - name: engine
          {{- include "myelin.server" $role | nindent 10 }}
          args:
            - engine
            - --listen=0.0.0.0:{{ $port }}
            # The whole folder, because an update puts a Secret's files at new paths.
            - --hide=/run/myelin
            {{- if not .Values.grpc.tls.enabled }}
            - --insecure-no-tls
            {{- end }}
          {{- with .Values.model.existingSecret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          env:
            {{- with .Values.model.name }}
            - name: MYELIN_MODEL
              value: {{ quote . }}
            {{- end }}
            {{- if $isPostgres }}
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: MYELIN_ADVERTISE
              value: {{ include "myelin.grpcScheme" . }}://$(POD_IP):{{ $port }}
            - name: MYELIN_DATABASE
              {{- if $database.url }}
              value: {{ quote $database.url }}
              {{- else }}
              valueFrom:
                secretKeyRef: {{ toJson $database.urlSecret }}
              {{- end }}
            {{- if $settings }}
            - name: MYELIN_APPLY_SETTINGS
              value: "true"
            {{- end }}
            {{- if $database.passwordSecret.name }}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {{ toJson $database.passwordSecret }}
            {{- end }}
            {{- end }}
            {{- include "myelin.linkEnv" . | nindent 12 }}
            {{- include "myelin.env" $role | nindent 12 }}
          volumeMounts:
            {{- include "myelin.mounts" $role | nindent 12 }}
            # The volume's root is never mounted: through it a command could reach other sessions' folders.
            - { name: workspaces, subPath: workspaces, mountPath: /workspace }
            - { name: workspaces, subPath: sessions, mountPath: /var/lib/myelin/sessions }
            - { name: user-home, mountPath: /home/myelin }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: workspaces
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.workspaces.existingClaim | default (printf "%s-workspaces" $fullname) | quote }}
        - { name: user-home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        {{- with $settings }}
        - name: settings
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- include "myelin.volumes" (merge (dict "homeClaim" $homeClaim) $role) | nindent 8 }}
