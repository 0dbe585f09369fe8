{{- include "podwire.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podwire.metadata" (list . "settings") | nindent 2 }}
data:
  settings.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
