{{/*
One entry for each Deployment, by name. An entry holds the shared values with the role's own laid
over them, and also:
  args     podwire's arguments
  runs     the watcher and the consumers that run in it
  account  the name of its ServiceAccount
*/}}
{{- define "podwire.roles" -}}
{{- $consumers := dict }}
{{- range $name, $values := .Values.consumers }}
  {{- if eq $name "webhook" | ternary $.Values.settings.webhooks $values.enabled }}
    {{- $_ := set $consumers $name $values }}
  {{- end }}
{{- end }}

{{- $own := dict }}
{{- if .Values.kafka.brokers }}
  {{- $_ := set $own "watcher" (merge (dict "args" (list "watcher") "runs" (list "watcher") "replicas" 1) .Values.watcher) }}
  {{- range $name, $values := $consumers }}
    {{- $_ := set $own $name (merge (dict "args" (list "consumer" $name) "runs" (list $name)) $values) }}
  {{- end }}
  {{- if .Values.web.enabled }}
    {{- $_ := set $own "web" (merge (dict "runs" list) .Values.web) }}
  {{- end }}
{{- else }}
  {{- $args := list "up" "--output=json" }}
  {{- range list "writeback" "webhook" }}
    {{- if hasKey $consumers . }}{{ $args = append $args (printf "--with=%s" .) }}{{ end }}
  {{- end }}
  {{- $runs := prepend (keys $consumers | sortAlpha) "watcher" }}
  {{- $_ := set $own "embedded" (merge (dict "args" $args "runs" $runs "replicas" 1) .Values.embedded) }}
{{- end }}

{{- $shared := pick .Values "resources" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "podAnnotations" "podLabels" "extraEnv" "extraVolumes" "extraVolumeMounts" "serviceAccount" "kafka" }}
{{- $roles := dict }}
{{- range $name, $values := $own }}
  {{- $role := mergeOverwrite (deepCopy $shared) (deepCopy $values) }}
  {{- $usual := $role.serviceAccount.create | ternary (printf "%s-%s" (include "podwire.fullname" $) $name) "default" }}
  {{- $_ := set $role "account" ($role.serviceAccount.name | default $usual) }}
  {{- $_ := set $roles $name $role }}
{{- end }}
{{- toYaml $roles }}
{{- end }}

{{/* Not empty if the page listens beyond its pod. */}}
{{- define "podwire.webIsExposed" -}}
{{- with .Values.web }}{{ if and .enabled (or .token.secret .behindProxy) }}true{{ end }}{{ end }}
{{- end }}

{{- define "podwire.webRole" -}}
{{ .Values.kafka.brokers | empty | ternary "embedded" "web" }}
{{- end }}
