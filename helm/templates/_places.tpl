{{/*
Lists of namespaces, in which "*" is the whole cluster:
  pods      those whose pods are watched
  owners    those, and watcher.owner_namespaces
  runs      those whose PodRuns' pods would be watched
  launched  those that such pods are created in
  reads     for what has no namespace, and can be done without
*/}}
{{- define "podwire.places" -}}
{{- $watched := dig "watcher" "namespaces" list .Values.settings }}
{{- $parts := include "podwire.podNamespace" . | fromJsonArray }}
{{- if $watched }}
  {{- $owners := concat $watched (dig "watcher" "owner_namespaces" list .Values.settings | default list) | uniq }}
  {{- $runs := list }}
  {{- $launched := list }}
  {{- range $owners }}
    {{- if has (join . $parts) $watched }}
      {{- $runs = append $runs . }}
      {{- $launched = append $launched (join . $parts) }}
    {{- end }}
  {{- end }}
  {{- $reads := .Values.rbac.clusterReads | ternary (list "*") list }}
  {{- dict "pods" (uniq $watched) "owners" $owners "runs" $runs "launched" (uniq $launched) "reads" $reads | toJson }}
{{- else }}
  {{- $all := list "*" }}
  {{- dict "pods" $all "owners" $all "runs" $all "launched" (eq (len $parts) 1 | ternary $parts $all) "reads" $all | toJson }}
{{- end }}
{{- end }}

{{/* launcher.pods.namespace as a list, which a PodRun's own namespace joins into its pods'. */}}
{{- define "podwire.podNamespace" -}}
{{- $template := dig "launcher" "pods" "namespace" "" .Values.settings | default "{{.namespace}}" }}
{{- regexSplit `(?i)\{\{\s*\.namespace\s*\}\}` $template -1 | toJson }}
{{- end }}

{{/* Not empty if the launcher's pods are in another cluster. */}}
{{- define "podwire.launchesRemotely" -}}
{{- with dig "launcher" "remote" dict .Values.settings }}{{ if or .kubeconfig .context }}true{{ end }}{{ end }}
{{- end }}
