{{- /*
What `podwire crd` prints. These are neither in crds/, which Helm never upgrades, nor hooks, which
it creates anew: the launcher fails a PodRun that is older than the policy.
*/}}
{{- if and .Values.consumers.launcher.enabled .Values.crd.create }}
{{- $objects := .Files.Get "files/podruns.crd.yaml" | fromYaml | list }}
{{- if not (dig "launcher" "trust_authors" false .Values.settings) }}
  {{- $objects = concat (.Files.Get "files/podruns.policy.yaml" | fromYamlArray) $objects }}
  {{- $parts := list }}
  {{- range include "podwire.podNamespace" . | fromJsonArray }}{{ $parts = append $parts (quote .) }}{{ end }}
  {{- range (first $objects).spec.variables }}
    {{- if eq .name "target" }}{{ $_ := set . "expression" (join " + request.namespace + " $parts) }}{{ end }}
  {{- end }}
{{- end }}
{{- range $objects }}
{{- $_ := set .metadata "labels" (include "podwire.labels" $ | fromYaml) }}
{{- /* Deleting the CRD would delete every PodRun. */}}
{{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
