{{- if .Values.rbac.create }}
{{- range $name, $role := include "podwire.roles" . | fromYaml }}
  {{- include "podwire.grant" (dict "root" $ "name" $name "account" $role.account "rights" (include "podwire.rights" (list $ $role))) }}
{{- end }}

{{- with .Values.rbac.kueue }}
{{- if and $.Values.consumers.admission.enabled .serviceAccountName }}
  {{- $rule := dict "apiGroups" (list "podwire.dev") "resources" (list "podruns") "verbs" (list "get" "list" "watch") }}
  {{- $rights := dict "in" (list "*") "rules" (list $rule) | list | toYaml }}
  {{- include "podwire.grant" (dict "root" $ "name" "kueue" "account" .serviceAccountName "home" .namespace "rights" $rights) }}
{{- end }}
{{- end }}

{{- if and .Values.consumers.launcher.enabled .Values.rbac.userRoles }}
{{- $verbs := dict "view" "get, list, watch" }}
{{- /* With no policy to check authors, whoever may write a PodRun has the launcher's rights. */}}
{{- if not (dig "launcher" "trust_authors" false .Values.settings) }}
  {{- $_ := set $verbs "edit" "get, list, watch, create, update, patch, delete, deletecollection" }}
{{- end }}
{{- range $builtIn, $verbs := $verbs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "podwire.sharedName" (list $ $builtIn) | quote }}
  labels:
    {{- include "podwire.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $builtIn }}: "true"
rules:
  # Never podruns/status: an admission is written there.
  - {apiGroups: [podwire.dev], resources: [podruns], verbs: [{{ $verbs }}]}
{{- end }}
{{- end }}
{{- end }}
