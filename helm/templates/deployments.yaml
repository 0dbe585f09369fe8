{{- range $name, $role := include "podwire.roles" . | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podwire.metadata" (list $ $name) | nindent 2 }}
    app.kubernetes.io/component: {{ $name }}
spec:
  replicas: {{ $role.replicas }}
  {{- if has "watcher" $role.runs }}
  # A second watcher would fence the first.
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "podwire.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $name }}
  template:
    metadata:
      labels:
        {{- $labels := include "podwire.labels" $ | fromYaml }}
        {{- merge (dict "app.kubernetes.io/component" $name) $labels ($role.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ toYaml $.Values.settings | sha256sum | quote }}
        {{- with $role.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ quote $role.account }}
      automountServiceAccountToken: {{ include "podwire.rights" (list $ $role) | empty | not }}
      # A Service's variables, such as PODWIRE_WEB_PORT, would look like settings.
      enableServiceLinks: false
      securityContext:
        {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field, $value := pick $role "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        {{- if $role.runs }}
        - {{ include "podwire.pipelineContainer" (list $ $role) | indent 10 | trim }}
        {{- end }}
        {{- if and $.Values.web.enabled (eq $name (include "podwire.webRole" $)) }}
        - {{ include "podwire.webContainer" (list $ $role) | indent 10 | trim }}
        {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ include "podwire.fullname" $ }}-settings}
        - name: tmp
          emptyDir: {}
        {{- with $role.persistence }}
        - name: bus
          {{- if .enabled }}
          persistentVolumeClaim:
            claimName: {{ .existingClaim | default (printf "%s-bus" (include "podwire.fullname" $)) | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- end }}
        {{- with include "podwire.kafkaFiles" $role.kafka | trim }}
        - name: kafka
          projected:
            sources:
              {{- nindent 14 . }}
        {{- end }}
        {{- if and (has "webhook" $role.runs) $.Values.consumers.webhook.secret }}
        - name: webhooks
          secret: {secretName: {{ quote $.Values.consumers.webhook.secret }}}
        {{- end }}
        {{- with $role.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
