{{- define "podwire.name" -}}
{{ .Values.nameOverride | default .Chart.Name }}
{{- end }}

{{/* Short enough that a role's name fits after it in 63 characters. */}}
{{- define "podwire.fullname" -}}
{{- $name := include "podwire.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" }}
{{- end }}

{{/* For an object outside the release's namespace. Takes the root, and the suffix of its name. */}}
{{- define "podwire.sharedName" -}}
{{ (first .).Release.Namespace }}:{{ include "podwire.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "podwire.selector" -}}
app.kubernetes.io/name: {{ include "podwire.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podwire.labels" -}}
{{ include "podwire.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of an object. Takes the root, and the suffix of its name. */}}
{{- define "podwire.metadata" -}}
{{- $ := first . -}}
name: {{ include "podwire.fullname" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "podwire.labels" $ | nindent 2 }}
{{- end }}

{{- define "podwire.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}
{{- else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end }}
{{- end }}
{{- end }}
