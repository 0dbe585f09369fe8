{{/*
The RBAC rules that a role needs, by where they apply. Takes the root and the role.
  pods     in the namespaces whose pods are watched
  owners   in those, and in watcher.owner_namespaces
  cluster  on objects that have no namespace
It is empty for a role that never calls the API server.
*/}}
{{- define "podwire.rights" -}}
{{- $ := first . }}
{{- $runs := (last .).runs }}
{{- $watches := has "watcher" $runs }}
{{- $deletes := and (has "cleanup" $runs) (eq (dig "cleanup" "delete" false $.Values.settings | toString) "true") }}
{{- $writesBack := has "writeback" $runs }}
{{- if or $watches $deletes $writesBack }}
pods:
  - {apiGroups: [""], resources: [pods], verbs: [get{{ if $watches }}, list, watch{{ end }}{{ if $deletes }}, delete{{ end }}]}
  {{- if $watches }}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  {{- end }}
owners:
  {{- if or $watches $deletes }}
  {{- range $group, $plurals := include "podwire.ownerKinds" (list $ $watches) | fromYaml }}
  - {apiGroups: [{{ quote $group }}], resources: {{ toJson $plurals }}, verbs: [get{{ if $watches }}, list, watch{{ end }}]}
  {{- end }}
  {{- end }}
  {{- if $writesBack }}
  - {apiGroups: [cyclone.dev], resources: [workflowruns], verbs: [get, patch]}
  - {apiGroups: [cyclone.dev], resources: [workflowruns/status], verbs: [patch]}
  {{- end }}
cluster:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  {{- if $watches }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Plurals by API group: those of rbac.ownerKinds, and those of the user's own engines. Takes the
root, and whether to keep the kinds that hold only outputs, which cleanup never reads.
*/}}
{{- define "podwire.ownerKinds" -}}
{{- $ := first . }}
{{- $withOutputs := last . }}
{{- $kinds := $.Values.rbac.ownerKinds | default list }}
{{- if not $withOutputs }}{{ $kinds = without $kinds "workflowtaskresults.argoproj.io" }}{{ end }}
{{- range $.Values.settings.engines }}
  {{- range .owners }}
    {{- if or $withOutputs (ne (toString .scope) "outputs") }}
      {{- $kinds = append $kinds (printf "%s.%s" .plural (regexReplaceAll "/?[^/]*$" .api_version "")) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $groups := dict }}
{{- range $kinds | uniq | sortAlpha }}
  {{- $parts := splitList "." . }}
  {{- $group := rest $parts | join "." }}
  {{- $_ := set $groups $group (append (get $groups $group | default list) (first $parts)) }}
{{- end }}
{{- toYaml $groups }}
{{- end }}

{{/* A role and its binding. Takes root, name, account, rules, and a namespace unless cluster-wide. */}}
{{- define "podwire.grant" }}
{{- $kind := .namespace | empty | ternary "ClusterRole" "Role" }}
{{- /* Releases of one name in two namespaces must not collide. */}}
{{- $name := printf "%s:%s-%s" .root.Release.Namespace (include "podwire.fullname" .root) .name }}
{{- $metadata := dict "name" $name "labels" (include "podwire.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote .account }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
