{{/* Each of these gives entries for podwire.rights, and takes the root. */}}

{{- define "podwire.launcherRights" }}
{{- $places := include "podwire.places" . | fromJson }}
- in: {{ toJson $places.runs }}
  rules:
    - {apiGroups: [podwire.dev], resources: [podruns], verbs: [get, patch, delete]}
    - {apiGroups: [podwire.dev], resources: [podruns/status], verbs: [patch]}
{{- if not (dig "launcher" "trust_authors" false .Values.settings) }}
- in: ["*"]
  rules:
    - apiGroups: [admissionregistration.k8s.io]
      resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
      resourceNames: [podruns.podwire.dev]
      verbs: [get]
{{- end }}
{{- if not (include "podwire.launchesRemotely" .) }}
- in: {{ toJson $places.launched }}
  rules:
    - {apiGroups: [""], resources: [pods], verbs: [get, list, create, patch, delete, deletecollection]}
    {{- if .Values.rbac.services }}
    - {apiGroups: [""], resources: [services], verbs: [get, create, delete, deletecollection]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, create, delete, deletecollection]}
    {{- end }}
{{- range .Values.rbac.impersonate.users }}
{{- $account := hasPrefix "system:serviceaccount:" . | ternary (splitList ":" .) list }}
{{- if eq (len $account) 4 }}
- in: [{{ index $account 2 | quote }}]
  rules: [{apiGroups: [""], resources: [serviceaccounts], resourceNames: [{{ last $account | quote }}], verbs: [impersonate]}]
{{- else }}
- in: ["*"]
  rules: [{apiGroups: [""], resources: [users], resourceNames: [{{ quote . }}], verbs: [impersonate]}]
{{- end }}
{{- end }}
{{- with .Values.rbac.impersonate.groups }}
- in: ["*"]
  rules: [{apiGroups: [""], resources: [groups], resourceNames: {{ toJson . }}, verbs: [impersonate]}]
{{- end }}
{{- end }}
{{- end }}

{{- define "podwire.admissionRights" }}
- in: {{ (include "podwire.places" . | fromJson).runs | toJson }}
  rules:
    - {apiGroups: [podwire.dev], resources: [podruns], verbs: [get]}
    - {apiGroups: [podwire.dev], resources: [podruns/status], verbs: [patch]}
    {{- /* Some clusters ask for it, since a Workload blocks its owner's deletion. */}}
    - {apiGroups: [podwire.dev], resources: [podruns/finalizers], verbs: [update]}
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, create, patch, delete]}
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}
- in: ["*"]
  rules:
    - {apiGroups: [kueue.x-k8s.io], resources: [resourceflavors, workloadpriorityclasses], verbs: [get]}
    - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list]}
{{- end }}

{{/* Workloads too, whether or not admission is on: it may have been before. */}}
{{- define "podwire.releaseRights" }}
{{- $places := include "podwire.places" . | fromJson }}
- in: {{ toJson $places.owners }}
  rules:
    - {apiGroups: [podwire.dev], resources: [podruns], verbs: [get, list, patch]}
    - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, patch]}
{{- if not (include "podwire.launchesRemotely" .) }}
- in: {{ toJson $places.pods }}
  rules: [{apiGroups: [""], resources: [pods], verbs: [list, patch]}]
{{- end }}
{{- end }}
