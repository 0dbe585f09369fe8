{{- /*
Takes podwire's finalizers off everything once the launcher is gone. By then Helm has removed the
launcher's rights, so one that is still stopping can add no more. It has removed the settings and
the accounts too, so the hook brings its own.
*/}}
{{- $fullname := include "podwire.fullname" . }}
{{- $when := "" }}
{{- if .Values.consumers.launcher.enabled }}
  {{- $when = "post-delete" }}
{{- else if dig "metadata" "annotations" "podwire.dev/launcher" "" (lookup "v1" "ConfigMap" .Release.Namespace (print $fullname "-settings")) }}
  {{- $when = "post-upgrade" }}
{{- end }}
{{- if and $when .Values.releaseHook.enabled }}
{{- $hook := dict "helm.sh/hook" $when "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $before := merge (dict "helm.sh/hook-weight" "-1") $hook }}
{{- $role := include "podwire.role" (list . "release" (omit .Values.consumers.launcher "serviceAccount")) | fromYaml }}
{{- $account := .Values.releaseHook.serviceAccountName }}
{{- if not $account }}
{{- if not (and .Values.rbac.create .Values.serviceAccount.create) }}
  {{- fail "the chart may make no account for the hook that frees finalizers: set releaseHook.serviceAccountName, or turn off releaseHook.enabled" }}
{{- end }}
{{- $account = print $fullname "-release" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podwire.metadata" (list . "release") | nindent 2 }}
  annotations:
    {{- toYaml $before | nindent 4 }}
{{- include "podwire.grant" (dict "root" . "name" "release" "account" $account "rights" (include "podwire.releaseRights" .) "annotations" $before) }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podwire.metadata" (list . "release") | nindent 2 }}
  annotations:
    {{- toYaml $before | nindent 4 }}
data:
  settings.yaml: |
    {{- pick .Values.settings "watcher" "launcher" | toYaml | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "podwire.metadata" (list . "release") | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      {{- include "podwire.podMetadata" (list . "release" $role) | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote $account }}
      automountServiceAccountToken: true
      {{- include "podwire.podSpec" (list . $role) | nindent 6 }}
      containers:
        - name: podwire
          args: [release, --workloads]
          {{- include "podwire.program" . | nindent 10 }}
          env:
            - {name: PODWIRE_CONFIG, value: /etc/podwire/settings/settings.yaml}
            {{- with $role.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/podwire/settings, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with $role.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources:
            {{- toYaml $role.resources | nindent 12 }}
      volumes:
        - name: settings
          configMap: {name: {{ $fullname }}-release}
        - name: tmp
          emptyDir: {}
        {{- with $role.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
