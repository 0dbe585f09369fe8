apiVersion: v1
kind: Service
metadata:
  {{- include "podwire.metadata" (list . "metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "podwire.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
{{- if include "podwire.webIsExposed" . }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "podwire.metadata" (list . "web") | nindent 2 }}
    app.kubernetes.io/component: web
  {{- with .Values.web.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.web.service.type }}
  selector:
    {{- include "podwire.selector" . | nindent 4 }}
    app.kubernetes.io/component: {{ include "podwire.webRole" . }}
  ports:
    - {name: http, port: {{ .Values.web.service.port }}, targetPort: web}
{{- end }}
