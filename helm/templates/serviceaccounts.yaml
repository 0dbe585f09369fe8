{{- range $name, $role := include "podwire.roles" . | fromYaml }}
{{- if $role.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $role.account }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "podwire.labels" $ | nindent 4 }}
  {{- with $role.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
