{{- $watched := dig "watcher" "namespaces" list .Values.settings }}
{{- $ofOwners := dig "watcher" "owner_namespaces" list .Values.settings | default list }}
{{- range $name, $role := include "podwire.roles" . | fromYaml }}
  {{- $rights := include "podwire.rights" (list $ $role) | fromYaml }}
  {{- if and $.Values.rbac.create $rights }}
    {{- $grant := dict "root" $ "name" $name "account" $role.account }}
    {{- $owners := $rights.owners | default list }}
    {{- if $watched }}
      {{- range $namespace := concat $watched $ofOwners | uniq }}
        {{- with has $namespace $watched | ternary (concat $rights.pods $owners) $owners }}
          {{- include "podwire.grant" (merge (dict "namespace" $namespace "rules" .) $grant) }}
        {{- end }}
      {{- end }}
      {{- if $.Values.rbac.clusterReads }}
        {{- include "podwire.grant" (merge (dict "rules" $rights.cluster) $grant) }}
      {{- end }}
    {{- else }}
      {{- include "podwire.grant" (merge (dict "rules" (concat $rights.pods $owners $rights.cluster)) $grant) }}
    {{- end }}
  {{- end }}
{{- end }}
